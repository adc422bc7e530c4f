"""A model's parameters and buffers, as the engine's variables."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from ipusim._library import encode, ffi, lib

from .._errors import Error
from . import dtypes
from .builder import active
from .tensors import tensors, unrecorded
from .values import Value


@dataclass
class State:
    name: str
    real: torch.Tensor
    is_parameter: bool
    shape: tuple[int, ...]  # on one replica
    variable: Value | None = None  # until forward uses it

    def declare(self) -> Value:
        name, code, shape = encode(self.name), dtypes.code_of(self.real.dtype), self.shape
        self.variable = Value(lib.ipu_variable(active().main, name, code, len(shape), shape, ffi.NULL))
        return self.variable

    @property
    def is_written(self) -> bool:
        return self.variable is not None and self.variable.storage.is_written


@dataclass
class _Slot:
    """One place where a layer holds a tensor. Tied weights have several."""

    table: dict[str, Any]
    key: str
    name: str
    state: State
    fake: torch.Tensor
    storage: int

    def check_unchanged(self) -> None:
        kind = "Parameter" if self.state.is_parameter else "Buffer"
        now = self.table.get(self.key)
        if now is None:
            raise Error(f"{kind} {self.name} is removed from the model when calling the forward method.")
        if now is not self.fake or now.untyped_storage()._cdata != self.storage:
            raise Error(
                f"{kind} {self.name} is reassigned within the model when calling the forward method. This is "
                f"not supported. Consider using self.{self.name}.copy_(src) to copy data from a source "
                "tensor, where src is the name of the source tensor."
            )


def _stand_in(state: State) -> torch.Tensor:
    fake = tensors().blank(state.shape, state.real.dtype)
    if state.is_parameter:
        fake.requires_grad_(state.real.requires_grad)
        fake._is_param = True
    tensors().stand_for(state.real, fake)
    return tensors().bind(fake, state.declare)


def _slots(model: torch.nn.Module, grouped: Container[str]) -> Iterator[_Slot]:
    seen: dict[int, tuple[State, torch.Tensor]] = {}
    for prefix, layer in model.named_modules():
        table: dict[str, Any]
        for table in (layer._parameters, layer._buffers):
            for key, real in table.items():
                if real is None:
                    continue
                name = f"{prefix}.{key}" if prefix else key
                if torch.nn.parameter.is_lazy(real):
                    raise Error(f"{name} has no shape yet. Call the model once on the CPU to give it one.")
                if id(real) not in seen:
                    state = State(name, real, table is layer._parameters, real.shape[name in grouped :])
                    seen[id(real)] = (state, _stand_in(state))
                state, fake = seen[id(real)]
                yield _Slot(table, key, name, state, fake, fake.untyped_storage()._cdata)


def _holds_fakes(item: object, depth: int = 4) -> bool:
    """The depth bounds the search of containers that hold themselves."""
    parts = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    is_fake = isinstance(item, torch._subclasses.FakeTensor)
    return is_fake or (depth > 0 and any(_holds_fakes(part, depth - 1) for part in parts))


def _containers(layer: torch.nn.Module) -> list[Any]:
    return [vars(layer), *(item for item in vars(layer).values() if type(item) in (dict, list, set))]


@contextmanager
def _attributes_restored(model: torch.nn.Module) -> Iterator[None]:
    """Tensors without data must not stay in the model, as they would in an LSTM's cache of its weights.

    A layer that kept any goes back to how it was, since its other attributes may say that a cache is full.
    """
    saved = [(layer, [(item, item.copy()) for item in _containers(layer)]) for layer in model.modules()]
    tables: list[Any] = [table for layer in model.modules() for table in (layer._parameters, layer._buffers)]
    copies = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, before in zip(tables, copies, strict=True):
            table.update(before)
        for pairs in [pairs for layer, pairs in saved if _holds_fakes(vars(layer))]:
            for container, before in pairs:
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(before)


def _plain_tensors(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        f"{prefix}.{key}".lstrip("."): item
        for prefix, layer in model.named_modules()
        for key, item in vars(layer).items()
        if isinstance(item, torch.Tensor)
    }


@contextmanager
def _warning_of_lost_state(model: torch.nn.Module) -> Iterator[None]:
    """As in `self.total = self.total + x`."""
    before = _plain_tensors(model)
    yield
    for name, now in _plain_tensors(model).items():
        if _holds_fakes(now) and name in before and id(before[name]) in tensors().adopted:
            active().warn_once(
                f"forward reads and then replaces {name}, but every call will read its first value. To keep "
                "it from call to call, register it as a buffer, and write to it with copy_()."
            )


@contextmanager
def swapped_out(model: torch.nn.Module, grouped: Container[str]) -> Iterator[list[State]]:
    """The model's tensors have no data inside, and are its own again afterwards."""
    with _attributes_restored(model), _warning_of_lost_state(model):
        with unrecorded():
            slots = list(_slots(model, grouped))
        for slot in slots:
            slot.table[slot.key] = slot.fake
        yield list({id(slot.state): slot.state for slot in slots}.values())
        for slot in slots:
            slot.check_unchanged()
