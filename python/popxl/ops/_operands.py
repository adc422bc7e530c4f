"""Reading the arguments that several families of ops share."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from ipusim._errors import suggestion
from popxl._build import as_tensor
from popxl.context import gcg
from popxl.dtypes import float32
from popxl.tensor import Tensor

_Choice = TypeVar("_Choice")


def checked(t: Tensor) -> Tensor:
    """For a wrapper that looks at a tensor before it applies an op: raises what that op would."""
    gcg()._value_of(t)
    return t


def listed(value: Any) -> list[Any]:
    """One integer as a list of one, and None as an empty list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) else [value]


def choose(choices: Mapping[str, _Choice], key: str, what: str) -> _Choice:
    if key not in choices:
        hint = suggestion(key, choices)
        raise ValueError(f"{what} {key} is not valid, must be one of: {', '.join(choices)}.{hint}")
    return choices[key]


def factor(value: float | Tensor) -> Tensor:
    """A number becomes a float32 constant, whatever it will scale."""
    return as_tensor(float(value) if isinstance(value, numbers.Real) else value, float32)


def proportion(value: float | None) -> float | None:
    """A share of a tile's memory for the engine, which needs it above 0: the vendor's 0 means the least."""
    return 1e-9 if value == 0 else value
