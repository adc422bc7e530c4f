"""Streams between the host and the IPUs. Any graph of the Ir can use them."""

from collections.abc import Iterable
from typing import TypeVar

from . import dtypes
from .context import gir
from .tensor import Tensor, TensorSpec, _as_shape

_Kind = TypeVar("_Kind", bound="Stream")


class Stream:
    """`shape` and `dtype` are those of one item."""

    _stream_tensor: Tensor

    def __init__(self) -> None:
        raise NotImplementedError(
            "Cannot construct a popxl.Stream directly. Use `h2d_stream` or `d2h_stream`."
        )

    @classmethod
    def _new(cls: type[_Kind], shape: Iterable[int], dtype: dtypes.dtype, name: str) -> _Kind:
        new = object.__new__(cls)
        new._stream_tensor = Tensor._off_device(gir(), name, _as_shape(shape), dtypes._checked(dtype))
        return new

    @property
    def dtype(self) -> dtypes.dtype:
        return self._stream_tensor.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stream_tensor.shape

    @property
    def spec(self) -> TensorSpec:
        return self._stream_tensor.spec

    @property
    def tensor_id(self) -> str:
        """Also the stream's name in the engine."""
        return self._stream_tensor.id

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self._stream_tensor}"


class HostToDeviceStream(Stream):
    """Each `ops.host_load` takes its next item."""


class DeviceToHostStream(Stream):
    """Each `ops.host_store` appends an item."""


def h2d_stream(shape: Iterable[int], dtype: dtypes.dtype, name: str | None = None) -> HostToDeviceStream:
    return HostToDeviceStream._new(shape, dtype, name or "h2d_stream")


def d2h_stream(shape: Iterable[int], dtype: dtypes.dtype, name: str | None = None) -> DeviceToHostStream:
    return DeviceToHostStream._new(shape, dtype, name or "d2h_stream")
