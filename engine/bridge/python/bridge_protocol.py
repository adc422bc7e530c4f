"""The messages between ipusim and its bridge: a line of JSON, then as many bytes as that announces."""

from __future__ import annotations

import json
from typing import Any, BinaryIO, Dict, Sequence

VERSION = 1
Json = Dict[str, Any]


class Failure(Exception):
    """An error in our own words. `kind` is "invalid", "refused", "does_not_fit" or "unavailable"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Payload:
    """Arrays that lie end to end."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._offset = 0

    def at(self, offset: int, dtype: str, shape: Sequence[int]) -> Any:
        import numpy as np  # as late as this, its absence can be reported

        count = int(np.prod(shape, dtype=np.int64))
        return np.frombuffer(self.data, dtype, count, offset).reshape(shape).copy()

    def take(self, dtype: str, shape: Sequence[int]) -> Any:
        array = self.at(self._offset, dtype, shape)
        self._offset += array.nbytes
        return array


def receive(channel: BinaryIO) -> tuple[Json, Payload] | None:
    """None once ipusim has closed the channel."""
    line = channel.readline()
    if not line.endswith(b"\n"):
        return None
    header = json.loads(line)
    data = channel.read(header["bytes"])
    return (header, Payload(data)) if len(data) == header["bytes"] else None


def send(channel: BinaryIO, header: Json, arrays: Sequence[Any] = ()) -> None:
    channel.write(json.dumps({**header, "bytes": sum(array.nbytes for array in arrays)}).encode() + b"\n")
    for array in arrays:
        channel.write(array.tobytes())
    channel.flush()


def leading_axes(*counts: int) -> tuple[int, ...]:
    """The SDK's arrays have an axis for transfers and one for replicas, unless there is only one."""
    return tuple(count for count in counts if count > 1)
