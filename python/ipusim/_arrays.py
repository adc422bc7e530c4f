"""NumPy arrays to and from the library's row-major tensors."""

import itertools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error
from ._library import Pointer, decode, ffi, lib

Array: TypeAlias = NDArray[Any]

_NAMES = itertools.takewhile(bool, map(lib.ipu_dtype_name, itertools.count()))
# NumPy has no float8, so each format is a record of one byte that bears its name.
DTYPES = [np.dtype([(name, "u1")] if name.startswith("float8") else name) for name in map(decode, _NAMES)]
_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}


def code_of(dtype: np.dtype[Any]) -> int:
    if dtype not in _CODES:
        raise Error(f"an IPU has no dtype {dtype}")
    return _CODES[dtype]


def narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """An IPU has no 64-bit types."""
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 and dtype.kind in "fiu" else dtype


def check_fits(what: str, array: Array, dtype: np.dtype[Any], either_sign: bool = False) -> None:
    """Refuses integers that `dtype` would wrap. With `either_sign`, they need only fit its bits."""
    if array.dtype.kind not in "iu" or dtype.kind not in "iu" or np.can_cast(array.dtype, dtype):
        return
    signed, unsigned = (np.iinfo(f"{kind if either_sign else dtype.kind}{dtype.itemsize}") for kind in "iu")
    for extreme in (int(array.min(initial=0)), int(array.max(initial=0))):
        if not signed.min <= extreme <= unsigned.max:
            reason = ": an IPU has no 64-bit integers" if dtype.itemsize == 4 else ""
            raise Error(f"{what} holds {extreme}, which does not fit {dtype}{reason}")


def as_tensor(name: str, value: ArrayLike) -> Array:
    """`value` as an aligned row-major array in this computer's byte order, copied only if it must be."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"input '{name}' is not an array: {error}") from None
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype not in _CODES:
        names = (known.name for known in DTYPES if not known.fields)  # float8 is ours, and not NumPy's
        raise Error(f"input '{name}' has dtype {dtype}; expected one of {', '.join(names)}")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def to_c(tensor: Array) -> tuple[int, int, Pointer, Pointer]:
    """The arguments dtype, rank, dims and data, for a result of as_tensor."""
    return _CODES[tensor.dtype], tensor.ndim, ffi.new("int64_t[]", tensor.shape), ffi.from_buffer(tensor)


def from_c(dtype: int, rank: int, dims: Pointer, data: Pointer) -> Array:
    """A copy, which outlives the library's bytes."""
    array = np.empty([dims[axis] for axis in range(rank)], DTYPES[dtype])
    if array.size:
        ffi.memmove(array, data, array.nbytes)
    return array
