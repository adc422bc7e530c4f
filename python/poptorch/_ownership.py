"""While a trainingModel holds a model, it has two more methods, and no other may take it."""

import copyreg
import functools
import weakref
from typing import Any

import torch

_trainers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by the id of the model


class _InTraining:
    def destroy(self) -> None:
        if trainer := _trainers.get(id(self)):
            trainer.destroy()

    def copyWeightsToHostIfNeeded(self) -> bool:
        trainer = _trainers.get(id(self))
        return bool(trainer and trainer.copyWeightsToHostIfNeeded())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Copies and pickles have the user's own class."""
        state = super().__reduce_ex__(max(protocol, 2))[2:]
        return vars(copyreg)["_reconstructor"], (type(self).__bases__[1], object, None), *state


@functools.cache
def _in_training(base: type) -> type:
    return type(
        base.__name__, (_InTraining, base), {"__module__": base.__module__, "__qualname__": base.__qualname__}
    )


def own_class(model: torch.nn.Module) -> type[Any]:
    return type(model).__bases__[1] if isinstance(model, _InTraining) else type(model)


def claim(model: torch.nn.Module, trainer: object) -> None:
    if id(model) in _trainers:
        raise RuntimeError(
            "Model has already been wrapped in 'poptorch.trainingModel'. Call model.destroy() on the model "
            "to unwrap before wrapping again."
        )
    _trainers[id(model)] = trainer
    if not isinstance(model, _InTraining):
        base: type = type(model)
        model.__class__ = _in_training(base)


def release(model: torch.nn.Module, trainer: object) -> None:
    if _trainers.get(id(model), trainer) is trainer and isinstance(model, _InTraining):
        _trainers.pop(id(model), None)
        model.__class__ = own_class(model)
