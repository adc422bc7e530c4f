"""Reading a PyTorch or PopTorch optimizer into the engine's settings, which docs/schedules.md lists."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ipusim._errors import check, create
from ipusim._library import encode, ffi, lib
from ipusim._schedule import Schedule

from ._errors import as_poptorch_errors


class Value(NamedTuple):
    number: float
    is_constant: bool = True


# The engine's names for what each group may have a value of its own for.
_SHARED = {"lr": "learning-rate", "weight_decay": "weight-decay"}
_ADAM = _SHARED | {"eps": "epsilon"}
_RMSPROP = _ADAM | {"alpha": "alpha", "momentum": "momentum"}
_GROUP_SETTINGS = {
    "sgd": _SHARED | {"momentum": "momentum", "dampening": "dampening", "nesterov": "nesterov"},
    "adam": _ADAM,
    "lamb": _ADAM | {"max_weight_norm": "max-weight-norm"},
    "rmsprop": _RMSPROP,
    "centered-rmsprop": _RMSPROP,
}
# In a torch.optim class these are constant while they have these values, and the others always are.
_USUAL = {
    "weight_decay": 0,
    "momentum": 0,
    "dampening": 0,
    "eps": 1e-8,
    "velocity_scaling": 1,
    "loss_scaling": 1,
}


class Settings(NamedTuple):
    """An optimizer's values at one moment."""

    kind: str
    defaults: dict[str, Value]
    groups: list[dict[str, Value]]
    max_grad_norm: float

    def give_to(self, schedule: Schedule, weights: list[list[str]]) -> None:
        """`weights` has the names in each group."""
        rows = [([ffi.NULL], self.defaults)]
        rows += [([encode(x) for x in names], own) for names, own in zip(weights, self.groups, strict=True)]
        with as_poptorch_errors():
            handle = create("ipu_optimizer", lib.ipu_optimizer_create, encode(self.kind))
            for names, values in rows:
                for setting, value in values.items():
                    label = encode(setting)
                    for name in names:
                        check(lib.ipu_optimizer_set(handle, name, label, *value))
            if self.max_grad_norm != math.inf:
                check(lib.ipu_optimizer_clip(handle, 0, ffi.NULL, self.max_grad_norm))
            check(lib.ipu_schedule_set_optimizer(schedule.handle, handle))


def _number(given: object, name: str) -> float:
    if isinstance(given, numbers.Real) or (isinstance(given, torch.Tensor) and given.numel() == 1):
        return float(given)
    raise AssertionError(f"Expected a number for {name} but got {given} instead")


class _Reader:
    def __init__(self, optimizer: torch.optim.Optimizer, kind: str) -> None:
        self._optimizer = optimizer
        self._kind = kind
        self._is_combined = kind == "sgd" and bool(getattr(optimizer, "use_combined_accum", False))
        self._usual = _USUAL | ({"weight_decay": 1e-2} if isinstance(optimizer, torch.optim.AdamW) else {})

    def value(self, name: str, given: object) -> Value:
        number = _number(given, name)
        if marks := getattr(self._optimizer, "variable_attrs", None):
            return Value(number, marks.isConstant(name))
        return Value(number, name != "lr" and number == self._usual.get(name, number))

    def _bits(self, name: str) -> Value:
        dtype = getattr(self._optimizer, name, torch.float32)
        if dtype not in (torch.float16, torch.float32):
            raise ValueError(f"{name} must be set to either torch.float16 or torch.float32, not {dtype}")
        return Value(0 if self._is_combined else 8 * dtype.itemsize)

    def _switch(self, name: str, default: bool) -> Value:
        return Value(bool(getattr(self._optimizer, name, default)))

    def whole(self, loss_scale: Value) -> dict[str, Value]:
        values = {"loss-scaling": loss_scale, "accumulator-bits": self._bits("accum_type")}
        if self._kind == "sgd":
            values["combined"] = Value(self._is_combined)
            values["state1-bits"] = self._bits("velocity_accum_type")
            if values["state1-bits"].number == 16:
                # Only float16 needs the scale, and without it a new loss scale cannot disturb the velocity.
                values["velocity-scaling"] = Value(abs(loss_scale.number), loss_scale.is_constant)
            return values | {"pytorch": Value(True)}
        values["state1-bits"] = self._bits("first_order_momentum_accum_type")
        values["state2-bits"] = self._bits("second_order_momentum_accum_type")
        if self._kind in ("adam", "lamb"):
            return values | {"bias-correction": self._switch("bias_correction", True)}
        return values | {"l2": Value(True), "tensorflow": self._switch("use_tf_variant", False)}

    def group(self, group: Mapping[str, Any]) -> dict[str, Value]:
        if group.get("amsgrad"):
            raise ValueError("Only non-amsgrad Adam/AdamW optimizers are supported.")
        if group.get("differentiable"):
            raise ValueError("An optimizer's step on the IPU cannot be differentiated: differentiable=True.")
        values = {own: self.value(name, group.get(name)) for name, own in _GROUP_SETTINGS[self._kind].items()}
        values["maximize"] = Value(bool(group.get("maximize")))
        if self._is_combined:
            values["velocity-scaling"] = self.value("velocity_scaling", group.get("velocity_scaling", 1))
        if self._kind in ("adam", "lamb"):
            betas = group.get("betas")
            if not isinstance(betas, tuple | list) or len(betas) != 2:
                raise AssertionError(f"Expected a pair for betas but got {betas} instead")
            values["beta1"], values["beta2"] = (self.value("betas", beta) for beta in betas)
        if self._kind == "adam":
            values["l2"] = Value(not group.get("decoupled_weight_decay"))
        return values


def read_settings(optimizer: torch.optim.Optimizer, kind: str, scales_automatically: bool) -> Settings:
    reader = _Reader(optimizer, kind)
    loss_scale = reader.value("loss_scaling", getattr(optimizer, "loss_scaling", 1))
    if scales_automatically:
        loss_scale = loss_scale._replace(is_constant=False)
    return Settings(
        kind,
        reader.group(optimizer.defaults) | reader.whole(loss_scale),
        [reader.group(group) for group in optimizer.param_groups],
        _number(getattr(optimizer, "max_grad_norm", math.inf), "max_grad_norm"),
    )
