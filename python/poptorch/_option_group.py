"""The base of Options and its parts, which refuse a wrong name or type and can be frozen."""

import copy
import inspect
import typing
from typing import Any

import numpy as np
from typing_extensions import Self

from ipusim._errors import suggestion


def require(condition: object, message: str) -> None:
    """For what the vendor asserts, since programs catch that type. It holds under `python -O` too."""
    if not condition:
        raise AssertionError(message)


class OptionGroup:
    """Each annotated public attribute of a subclass is an option. One without a value is not set."""

    _is_frozen = False

    @classmethod
    def _types(cls) -> dict[str, Any]:
        hints = (hint for base in reversed(cls.__mro__) for hint in inspect.get_annotations(base).items())
        return {name: typing.get_origin(kind) or kind for name, kind in hints if not name.startswith("_")}

    def _check_unfrozen(self) -> None:
        if self._is_frozen:
            raise AttributeError(
                "Can't modify frozen Options: a model or a DataLoader already uses them. Change a clone()"
            )

    def __setattr__(self, name: str, value: object) -> None:
        self._check_unfrozen()
        if not name.startswith("_"):
            types = self._types()
            if name not in types:
                raise AssertionError(f"Invalid option {name}{suggestion(name, types)}")
            value = value.item() if isinstance(value, np.generic) else value
            require(
                isinstance(value, types[name]),
                f"Unexpected type {type(value)} for option {name}. Expected {types[name]}",
            )
        super().__setattr__(name, value)

    def set(self, **values: object) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    createOrSet = set

    def _with(self, **values: object) -> Self:
        OptionGroup.set(self, **values)
        return self

    def exists(self, option: str) -> bool:
        return option in self._types() and hasattr(self, option)

    def deleteIfExists(self, option: str) -> None:
        self._check_unfrozen()
        vars(self).pop(option, None)

    @property
    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._types() if hasattr(self, name)}

    def toDict(self) -> dict[str, Any]:
        return self._values

    def __call__(self, option: str) -> Any:
        return getattr(self, option)

    def _freeze(self, is_frozen: bool = True) -> None:
        vars(self)["_is_frozen"] = is_frozen
        for part in vars(self).values():
            if isinstance(part, OptionGroup):
                part._freeze(is_frozen)

    def _unfreeze(self) -> None:
        self._freeze(False)

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self), memo), _is_frozen=False)
        return other

    def _shown(self) -> dict[str, Any]:
        return self._values

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._shown().items())})"
