"""What all of poptorch.optim's classes have: variable attributes, and state that lives on the IPU."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ._logging import logger
from ._optimizer_state import DeviceState, SavedState


class VariableAttributes:
    """Which of an optimizer's values may change after compiling. The rest are compiled in."""

    __module__ = "poptorch.optim"

    def __init__(self, variable_attributes: Iterable[str], allowed_attributes: Iterable[str]) -> None:
        self._variable_attributes = list(variable_attributes)
        self._allowed_attributes = list(allowed_attributes)

    def isConstant(self, attr: str) -> bool:
        return attr not in self._variable_attributes

    def markAsConstant(self, attr: str) -> None:
        if attr not in self._allowed_attributes:
            raise AssertionError(f"Unknown attribute {attr}, allowed values: {self._allowed_attributes}")
        self._variable_attributes = [name for name in self._variable_attributes if name != attr]

    def markAsVariable(self, attr: str) -> None:
        self.markAsConstant(attr)
        self._variable_attributes.append(attr)


class Optimizer(torch.optim.Optimizer):
    """The base of PopTorch's optimizers, whose `state_dict` includes the state on the IPU."""

    __module__ = "poptorch.optim"

    variable_attrs: VariableAttributes
    loss_scaling: float
    host_state_is_dirty = False  # the IPU has a newer state than `_saved`
    _saved = SavedState()
    _holder: DeviceState | None = None  # the program that has this optimizer's state, if any has

    def _set_up(self, arguments: Mapping[str, object], **attributes: object) -> None:
        """`attributes` are the defaults of those `arguments` that hold for all the groups."""
        for name, default in {"loss_scaling": 1.0, **attributes}.items():
            value = default if arguments[name] is None else arguments[name]
            if isinstance(default, torch.dtype) and value not in (torch.float16, torch.float32):
                raise AssertionError(
                    f"Accumulation types must be either torch.float32 or torch.float16, but {name} is {value}"
                )
            setattr(self, name, value)
        allowed = [*self.defaults, "loss_scaling"]
        self.variable_attrs = VariableAttributes(
            [name for name in allowed if arguments.get(name) is not None], allowed
        )

    def _fetch(self) -> None:
        if self._holder is not None and self.host_state_is_dirty:
            self._saved = self._holder.read()
            self.host_state_is_dirty = False

    def _release(self) -> None:
        self._fetch()
        self._holder = None

    @property
    def ipu_state_is_dirty(self) -> bool:
        """Whether there is a state that has yet to be sent to the IPU."""
        return self.has_state() and self._holder is None

    def has_state(self) -> bool:
        return self._saved.ipu_state is not None and self._saved.ipu_param is not None

    def state_dict(self) -> dict[str, Any]:
        """PyTorch's entries, and `ipu_state` and `ipu_param`, which are None until a model is compiled."""
        if not self.host_state_is_dirty:
            logger.debug("Using cached optimiser state dict")
        self._fetch()
        return self.get_state_dict()

    def get_state_dict(self) -> dict[str, Any]:
        """As `state_dict`, with what was last read from the IPU."""
        return self._saved.to_dict() | super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The state and the groups' values take effect at the model's next call."""
        saved = SavedState.from_dict(state)
        super().load_state_dict(state)
        self._replace_state(saved)

    def set_state_dict(self, state: dict[str, Any]) -> None:
        """As `load_state_dict`, but the parameter groups stay as they are."""
        self._replace_state(SavedState.from_dict(state))

    def _replace_state(self, saved: SavedState) -> None:
        self._saved, self._holder, self.host_state_is_dirty = saved, None, False

    def __getstate__(self) -> dict[str, Any]:
        self._fetch()
        # A scheduler leaves a wrapper of `step` here, which belongs to this object alone.
        own = {name: value for name, value in vars(self).items() if name[0] != "_" and not callable(value)}
        return own | {"variable_attrs": copy.deepcopy(self.variable_attrs), "_saved": self._saved}
