"""Which optimizers the IPU can run, and warnings about the parts of them that it will not."""

import logging
from collections.abc import Iterable

import torch

from . import optim
from ._logging import WarnOnce

_KINDS: dict[type, str] = {
    optim.SGD: "sgd",
    optim.Adam: "adam",
    optim.AdamW: "adam",
    optim.RMSprop: "rmsprop",
    optim.LAMB: "lamb",
    torch.optim.SGD: "sgd",
    torch.optim.Adam: "adam",
    torch.optim.AdamW: "adam",
    torch.optim.RMSprop: "rmsprop",
}


def kind_of(optimizer: torch.optim.Optimizer) -> str:
    """The engine's name for it."""
    kind = next((_KINDS[base] for base in type(optimizer).__mro__ if base in _KINDS), None)
    if kind is None:
        raise AssertionError(
            f"Unsupported optimizer type {type(optimizer).__name__}. The IPU runs SGD, Adam, AdamW and "
            "RMSprop, from torch.optim or poptorch.optim, and poptorch.optim.LAMB."
        )
    if kind != "rmsprop":
        return kind
    centered = [bool(group["centered"]) for group in optimizer.param_groups]
    if len(set(centered)) > 1:
        raise AssertionError(
            f"All parameter groups must have the same value for the 'centered' attribute, not {centered}"
        )
    return "centered-rmsprop" if centered[0] else kind


def _attributes_of(optimizer: torch.optim.Optimizer) -> list[str]:
    bookkeeping = ("variable_attrs", "host_state_is_dirty")
    return [
        name
        for name, value in vars(optimizer).items()
        if name[0] != "_" and name not in bookkeeping and not callable(value)
    ]


class Warnings:
    """Says each thing once. An attribute that the first optimizer lacked is probably a mistake."""

    _READ = frozenset(
        [
            "loss_scaling",
            "max_grad_norm",
            "accum_type",
            "velocity_accum_type",
            "first_order_momentum_accum_type",
            "second_order_momentum_accum_type",
            "use_combined_accum",
            "use_tf_variant",
            "bias_correction",
        ]
    )

    def __init__(self, first: torch.optim.Optimizer, is_relaxed: bool) -> None:
        self._level = logging.DEBUG if is_relaxed else logging.WARNING
        self._attributes = self._READ.union(_attributes_of(first))
        self._keys = frozenset(first.defaults).union(
            *first.param_groups,
            ["differentiable"],  # which loading a state dict adds
        )
        self.say = WarnOnce()

    def check(self, optimizer: torch.optim.Optimizer) -> None:
        name = type(optimizer).__name__
        if type(optimizer) not in _KINDS:
            self.say(
                f"Optimizer `{name}` is a subclass, whose own methods play no part in training. "
                "Poptorch does not run Python optimizer code directly: the IPU runs its base class's update."
            )
        if any(optimizer.state.values()):
            self.say(
                f"The state that this {name} optimizer has from steps on the CPU is not sent to the IPU. "
                "To resume training, load the state_dict of a poptorch.optim optimizer that ran there."
            )

        def compare(place: str, given: Iterable[str], expected: frozenset[str]) -> None:
            if extra := [key for key in given if key not in expected]:
                self.say(f"Ignoring unexpected {place} in {name} optimizer: {extra}", self._level)

        compare("optimizer attribute", _attributes_of(optimizer), self._attributes)
        compare("default group variable", optimizer.defaults, self._keys)
        for index, group in enumerate(optimizer.param_groups):
            compare(f"group {index} attribute", group, self._keys)
