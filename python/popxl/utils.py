"""Host data as NumPy arrays, and small helpers."""

import importlib
import numbers
import reprlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ipusim import Error
from ipusim._arrays import Array, check_fits
from ipusim._devices import DeviceInfo, DeviceManager
from ipusim._enums import DeviceType
from ipusim._errors import suggestion

from . import dtypes

downcast_np_dtypes = {
    wide.as_numpy(): wide._on_device.as_numpy() for wide in (dtypes.int64, dtypes.uint64, dtypes.float64)
}


def to_numpy(
    x: Any,
    dtype: dtypes.dtype | None = None,
    downcast: bool = True,
    copy: bool = True,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Array:
    """A number, sequence, array or PyTorch tensor as a row-major array.

    Without a `dtype`, `downcast` narrows 64-bit data to 32 bits. The last two arguments are for float8.
    Integers that would wrap are refused.
    An np.memmap must need no conversion, and is returned itself unless `copy` is set.
    """
    dtype = None if dtype is None else dtypes._checked(dtype)
    if isinstance(x, np.memmap):
        _check_usable_in_place(x, dtype)
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor):
        x = x.detach().numpy()
    array: Array = x if isinstance(x, np.memmap) else np.asarray(x)
    if array.dtype.kind in "SU" or (array.dtype.kind == "O" and not all(map(_is_number, array.flat))):
        raise ValueError(f"Expected numbers, or an array of them, not {reprlib.repr(x)}.")
    if dtype in (dtypes.float8_143, dtypes.float8_152):
        array = _to_float8(array, dtype, log2_scale or 0, nan_on_overflow is None or nan_on_overflow)
    else:
        for name, setting in (("log2scale", log2_scale), ("nan_on_overflow", nan_on_overflow)):
            if setting is not None:
                raise RuntimeError(
                    f"Non-default value for '{name}' is not supported for dtypes other than float8"
                )
    wanted = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype is not None:
        wanted = dtype.as_numpy()
    elif downcast:
        wanted = downcast_np_dtypes.get(wanted, wanted)
    check_fits("the data", array, wanted, either_sign=dtype is not None)
    return array.astype(wanted, order="C", copy=copy)


def _is_number(item: object) -> bool:
    return isinstance(item, numbers.Number)


def _check_usable_in_place(mapped: Array, dtype: dtypes.dtype | None) -> None:
    problem = None
    if dtype is not None and dtype.as_numpy() != mapped.dtype:
        problem = "the `dtype` parameter must be None or the same as the array's dtype"
    elif not (mapped.flags.c_contiguous and mapped.flags.aligned and mapped.dtype.isnative):
        problem = "it must already be in C-ordered and aligned form."
    elif mapped.dtype in downcast_np_dtypes:
        problem = f"the dtype {dtype} is not supported, as it requires downcasting the {mapped.dtype} data."
    if problem:
        raise ValueError(f"When passing a memory-mapped NumPy array, {problem}")


def _to_float8(array: Array, dtype: dtypes.dtype, log2_scale: int, nan_on_overflow: bool) -> Array:
    if array.dtype == dtype.as_numpy():
        return array
    if array.dtype.kind != "f":
        raise TypeError(f"Type {array.dtype} is not supported for float8 tensors: pass floats.")
    narrowed: Array = __getattr__("host_pow2scale_cast_to_fp8")(array, dtype, log2_scale, nan_on_overflow)
    return narrowed


def _to_device_info(device_type: str, num_ipus: int = 1) -> DeviceInfo:
    if device_type == "cpu" and num_ipus > 1:
        raise ValueError(f"For a cpu device, multiple devices (provided: {num_ipus}) are not supported.")
    kinds = {"ipu_hw": DeviceType.Ipu, "ipu_model": DeviceType.IpuModel, "cpu": DeviceType.Cpu}
    if device_type in kinds:
        return DeviceInfo(kinds[device_type], num_ipus)
    try:
        return DeviceManager().createOfflineIpuFromSystemString(str(device_type), num_ipus)
    except Error:
        raise ValueError(
            f"Incorrect device type provided: {device_type}, must be one of: `ipu_hw`, `ipu_model`, `cpu`"
            f"{suggestion(device_type, kinds)}"
        ) from None


def table_to_string(rows: Sequence[Sequence[Any]], delimiter: str = " | ", header: bool = True) -> str:
    """Rows as text in aligned columns, with a rule under the first if it is a `header`."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=False)]
    lines = [delimiter.join(map(str.ljust, row, widths)) + "\n" for row in cells]
    if header and len(lines) > 1:
        lines.insert(1, "-" * len(lines[0]) + "\n")
    return "".join(lines)


def __getattr__(name: str) -> Any:
    # Programs import this from here, and its own module imports this one.
    if name == "host_pow2scale_cast_to_fp8":
        return getattr(importlib.import_module("popxl.fp8_utils"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
