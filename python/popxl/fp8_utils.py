"""Converting host arrays to and from float8. NumPy holds a float8 as a record of one byte."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ipusim._arrays import Array, as_tensor, to_c
from ipusim._errors import check
from ipusim._library import ffi, lib

from . import dtypes

max_scaling_bias = 31
min_scaling_bias = -31

_FLOAT8 = (dtypes.float8_143, dtypes.float8_152)
_FLOATS = (dtypes.float16, dtypes.float32, dtypes.float64)


def _operands(
    src: Any, sources: Sequence[dtypes.dtype], dtype: dtypes.dtype | None, targets: Sequence[dtypes.dtype]
) -> tuple[Array, dtypes.dtype]:
    if dtype is None or dtype not in targets:
        raise RuntimeError(f"dtype {dtype} not currently supported.")
    array = np.asarray(src.detach() if hasattr(src, "detach") else src)
    if not any(array.dtype.newbyteorder("=") == source.as_numpy() for source in sources):
        raise RuntimeError(f"src.dtype {array.dtype} not currently supported.")
    return as_tensor("src", array), dtype


def _convert(source: Array, dtype: dtypes.dtype, log2_scale: int, nan_on_overflow: bool) -> Array:
    result = np.empty(source.shape, dtype.as_numpy())
    (given, _, _, data), (wanted, _, _, room) = to_c(source), to_c(result)
    check(lib.ipu_float8_convert(given, data, wanted, room, source.size, log2_scale, bool(nan_on_overflow)))
    return result


def host_pow2scale_cast_to_fp8(
    src: Any, dtype: dtypes.dtype | None = None, log2_scale: int = 0, nan_on_overflow: bool = True
) -> Array:
    """Rounds `src * 2**log2_scale` to a float8 type. What overflows becomes NaN, or else saturates."""
    return _convert(*_operands(src, _FLOATS, dtype, _FLOAT8), log2_scale, nan_on_overflow)


def host_pow2scale_cast_from_fp8(src: Array, dtype: dtypes.dtype | None = None, log2_scale: int = 0) -> Array:
    """Gives the float8 `src` times `2**log2_scale`, as float16, float32 or float64."""
    return _convert(*_operands(src, _FLOAT8, dtype, _FLOATS), log2_scale, False)


def host_fp8_mse_scale(src: Any, dtype: dtypes.dtype | None = None) -> tuple[float, int]:
    """An estimate of the least mean squared error of casting `src`, and the log2 scale that gives it."""
    source, target = _operands(src, _FLOATS, dtype or dtypes.float8_143, _FLOAT8)
    given, _, _, data = to_c(source)
    scale, error = ffi.new("int *"), ffi.new("double *")
    check(lib.ipu_float8_find_scale(given, data, target._code, source.size, scale, error))
    return error[0], scale[0]


def host_fp8_mse_scale_pb(src: Any, dtype: dtypes.dtype | None = None) -> int:
    """Only the scale of `host_fp8_mse_scale`."""
    return host_fp8_mse_scale(src, dtype)[1]
