"""Making a stream and using it, in one step."""

from __future__ import annotations

from typing import Any

import numpy.typing as npt

import popxl
from popxl.utils import to_numpy


def host_load(
    t: Any, dtype: popxl.dtype, name: str
) -> tuple[npt.NDArray[Any], popxl.HostToDeviceStream, popxl.Tensor]:
    """Returns `t` as an array of `dtype`, a new stream for such arrays, and a tensor loaded from it."""
    data = to_numpy(t, dtype)
    stream = popxl.h2d_stream(data.shape, dtype, name + "_stream")
    return data, stream, popxl.ops.host_load(stream, name)


def host_store(t: popxl.Tensor) -> popxl.DeviceToHostStream:
    """Sends `t` to the host on a new stream."""
    stream = popxl.d2h_stream(t.shape, t.dtype, t.name + "_stream")
    popxl.ops.host_store(stream, t)
    return stream
