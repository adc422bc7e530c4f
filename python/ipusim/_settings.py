"""The base of the vendor's option classes, which refuse a misspelt name or a value of the wrong type."""

import dataclasses
import numbers
import os
from collections.abc import Mapping

import numpy as np

from ._errors import suggestion

# For each type of default, what may be assigned. It is stored as that type.
_ACCEPTED: dict[type, tuple[type, ...]] = {
    bool: (numbers.Integral, np.bool_),
    int: (numbers.Integral,),
    float: (numbers.Real,),
    dict: (Mapping,),
    list: (list, tuple),
    set: (set, frozenset),
}


def _convert(label: str, kind: type, value: object) -> object:
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, _ACCEPTED.get(kind, kind)):
        raise TypeError(f"{label} takes a value of type {kind.__name__}, but got {value!r}")
    return kind(value) if kind in _ACCEPTED else value


@dataclasses.dataclass
class Settings:
    """Subclasses are dataclasses whose fields all have defaults."""

    def __setattr__(self, name: str, value: object) -> None:
        owner = type(self).__name__
        field = self.__dataclass_fields__.get(name)
        if field is None:
            hint = suggestion(name, self.__dataclass_fields__)
            raise AttributeError(f"{owner} has no option '{name}'{hint}")
        default = field.default_factory() if callable(field.default_factory) else field.default
        if default is not None:
            value = _convert(f"{owner}.{name}", type(default), value)
        super().__setattr__(name, value)
