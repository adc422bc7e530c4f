"""Transforms of graphs."""

from .autodiff import ExpectedConnection, ExpectedConnectionType, GradGraphInfo, autodiff, decompose_sum
from .merge_exchange import io_tile_exchange, merge_exchange

__all__ = [
    "ExpectedConnection",
    "ExpectedConnectionType",
    "GradGraphInfo",
    "autodiff",
    "decompose_sum",
    "io_tile_exchange",
    "merge_exchange",
]
