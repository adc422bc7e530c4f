"""Python's numbers and lists as the attributes of ops."""

import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._library import Pointer, encode, ffi


def attribute_fields(name: str, value: object, keep: list[Pointer]) -> dict[str, Any]:
    """The fields of an ipu_attr, which point into `keep`."""
    keep.append(ffi.new("char[]", encode(name)))
    fields = {"name": keep[-1]}
    item: Any = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(item, numbers.Real) and not isinstance(item, numbers.Integral):
        return {**fields, "real": float(item)}
    try:
        ints = list(map(operator.index, item if isinstance(item, Iterable) else [item]))
        keep.append(ffi.new("int64_t[]", [*ints, 0]))  # never NULL, which would mean a real
    except (TypeError, OverflowError):
        raise TypeError(f"`{name}` must be a number or 64-bit integers, not {value!r}.") from None
    return {**fields, "ints": keep[-1], "count": len(ints)}


def attribute_list(attributes: Mapping[str, object], keep: list[Pointer]) -> list[dict[str, Any]]:
    """Those that are None are left out."""
    return [attribute_fields(name, value, keep) for name, value in attributes.items() if value is not None]
