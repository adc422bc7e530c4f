"""Checking the arrays that a run is given against the program's streams."""

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

from ipusim._arrays import Array
from ipusim._errors import suggestion

from .streams import HostToDeviceStream, Stream

_Kind = TypeVar("_Kind", bound=Stream)
_Data = TypeVar("_Data")


def leading_dims(transfers: int, replicas: int) -> tuple[int, ...]:
    return tuple(count for count in (transfers, replicas) if count > 1)


def by_stream(kind: str, given: Mapping[_Kind, _Data] | None) -> Mapping[_Kind, _Data]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"The {kind} must be a dict from streams to arrays, not {type(given).__name__}.")
    return given


def check_streams(kind: str, given: Mapping[_Kind, object], expected: Collection[_Kind]) -> None:
    if given.keys() != set(expected):
        unexpected = {str(stream) for stream in given if stream not in expected}
        missing = {str(stream) for stream in expected if stream not in given}
        message = f"Unexpected/Missing {kind}.\n  Unexpected: {unexpected}\n  Missing: {missing}"
        names = sorted(stream.tensor_id for stream in expected)
        for name in (str(key) for key in given if isinstance(key, str)):
            hint = "" if name in names else suggestion(name, names)
            message += f"\n  The keys are stream objects, not names such as '{name}'{hint}"
        raise ValueError(message)


def check_shape(stream: Stream, array: Array, transfers: int, replicas: int) -> None:
    """An array may hold more transfers than a run makes, and an item of one element may have any rank."""
    label = f"{'input' if isinstance(stream, HostToDeviceStream) else 'output'} stream {stream.tensor_id}"
    leading = leading_dims(transfers, replicas)
    if array.ndim >= len(leading):
        if transfers > 1 and array.shape[0] < transfers:
            raise ValueError(
                f"Dimension 0 ({array.shape[0]}) for the array provided for {label} is not large enough.\n"
                f"It should be at least of size num_host_transfers = {transfers}"
            )
        axis = len(leading) - 1
        if replicas > 1 and array.shape[axis] != replicas:
            raise ValueError(
                f"Dimension {axis} ({array.shape[axis]}) for the array provided for {label} is the wrong "
                f"size.\nIt should be of size replication_factor = {replicas}"
            )
        item = array.shape[len(leading) :]
        if item == stream.shape or math.prod(item) == math.prod(stream.shape) == 1:
            return
    raise ValueError(
        f"Shape mismatch for {label}:\nStream shape = {stream.shape}, so the array should have shape "
        f"{leading + stream.shape}. Got array shape = {array.shape}"
    )
