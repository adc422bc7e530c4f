"""Variables as raw bytes in files."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import numpy.typing as npt

from ipusim._arrays import Array
from ipusim._files import is_link_into_store, written_whole


def write_raw(file: BinaryIO, array: Array) -> None:
    file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def copy_raw(source: Path, destination: Path) -> None:
    with source.open("rb") as file, written_whole(destination) as copy:
        shutil.copyfileobj(file, copy)


def map_raw(path: Path, dtype: npt.DTypeLike, shape: tuple[int, ...], writable: bool) -> Array:
    """Maps a file with no header. NumPy alone would lengthen a short file, and read part of a long one."""
    needed_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    found_bytes = path.stat().st_size
    if found_bytes != needed_bytes:
        raise ValueError(
            f"'{path}' has {found_bytes} bytes, but a {np.dtype(dtype)} variable of shape {shape} "
            f"needs {needed_bytes} bytes. The file was left as it is"
        )
    if needed_bytes == 0:  # an empty file cannot be mapped
        return np.empty(shape, dtype)
    if writable and is_link_into_store(path):
        copy_raw(path, path)
    return np.memmap(path, dtype, "r+" if writable else "r", shape=shape)


def create_raw(path: Path, size_bytes: int, parts: Iterable[Array]) -> None:
    """Writes the parts end to end, then zeros up to the size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        for part in parts:
            write_raw(file, part)
        file.truncate(size_bytes)
