"""The bundled C library."""

import os
import sys
from pathlib import Path
from typing import Any, TypeAlias

from ._ffi import ffi

__all__ = ["PATH", "Pointer", "decode", "encode", "ffi", "lib"]

Pointer: TypeAlias = Any

PATH = Path(__file__).with_name("libipusim.dylib" if sys.platform == "darwin" else "libipusim.so")

# cffi releases the GIL around every call.
lib: Any = ffi.dlopen(os.fspath(PATH))


def encode(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} holds a null character")
    return text.encode("utf-8", "surrogateescape")


def decode(chars: Pointer) -> str:
    """Keeps bytes that are not UTF-8, so that a name from a file can be passed back."""
    raw: bytes = ffi.string(chars)
    return raw.decode("utf-8", "surrogateescape")
