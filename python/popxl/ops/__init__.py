"""The ops that graphs are built from."""

from . import collectives
from ._transfers import (
    host_load,
    host_store,
    io_tile_copy,
    ipu_copy,
    remote_code_load,
    remote_load,
    remote_load_,
    remote_store,
)
from .call import CallSiteInfo, call, call_with_info
from .conditional import conditional, conditional_with_info
from .print_tensor import print_tensor
from .repeat import repeat, repeat_with_info

__all__ = [
    "CallSiteInfo",
    "call",
    "call_with_info",
    "collectives",
    "conditional",
    "conditional_with_info",
    "host_load",
    "host_store",
    "io_tile_copy",
    "ipu_copy",
    "print_tensor",
    "remote_code_load",
    "remote_load",
    "remote_load_",
    "remote_store",
    "repeat",
    "repeat_with_info",
]
