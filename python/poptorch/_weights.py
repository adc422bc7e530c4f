"""Copying a model's parameters and buffers to and from the tensors that its program keeps."""

from collections.abc import Callable, Iterable

import torch

from ipusim._schedule import Role, Schedule
from ipusim._session import Session

from . import _staleness
from ._capture import dtypes
from ._capture.tensors import unrecorded
from ._errors import Error
from ._logging import logger


def state_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(
        [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    )


def _overwrite(tensor: torch.Tensor, values: torch.Tensor) -> None:
    if tensor.dtype != values.dtype and torch.equal(tensor.to(values.dtype), values):
        return  # it has not changed, so it keeps its 64 bits
    if dtypes.is_expanded(tensor):
        tensor.data = values.to(tensor.dtype, copy=True)
        return
    with torch.inference_mode(tensor.is_inference()):
        tensor.data.copy_(values)


def _edit_count(tensor: torch.Tensor) -> int:
    """PyTorch counts writes in place, except those through `.data`."""
    with torch._C.DisableTorchFunctionSubclass():
        return 0 if tensor.is_inference() else tensor._version


class Weights:
    """It finds the tensors by name each time, since the user may have put others in their places."""

    def __init__(self, model: torch.nn.Module, schedule: Schedule, is_training: bool) -> None:
        self._model, self._is_training = model, is_training
        self._kept = {kept.name: kept for kept in schedule.with_roles(Role.WEIGHT)}
        self._sent: list[tuple[torch.Tensor, int]] = []  # with its generation then
        self._stale: list[torch.Tensor] = []
        self._edits: dict[str, tuple[torch.Tensor, int]] = {}  # when each was last copied, either way

    def _tensors(self, names: Iterable[str] | None = None) -> dict[str, torch.Tensor]:
        state = state_of(self._model)
        found = {name: state.get(name) for name in self._kept if names is None or name in names}
        for name, tensor in found.items():
            if tensor is None or tensor.numel() != self._kept[name].size:
                raise Error(f"{name} has been removed or resized since the model was compiled")
        return {name: state[name] for name in found}

    @property
    def is_host_stale(self) -> bool:
        return bool(self._stale)

    def held_elsewhere(self) -> str | None:
        """A weight whose newest value another program has, unless this one is in the midst of training."""
        tensors = {} if self._stale else self._tensors()
        return next((name for name, x in tensors.items() if x.requires_grad and _staleness.is_stale(x)), None)

    def mark_host_stale(self, fetch: Callable[[], object]) -> None:
        if not self._stale:
            self._stale = list(self._tensors().values())
            _staleness.mark(self._stale, fetch)

    def forget_staleness(self) -> None:
        _staleness.unmark(self._stale)
        self._stale = []

    def ready(self, names: Iterable[str] | None = None) -> dict[str, torch.Tensor]:
        """The host's tensors, up to date and with data."""
        tensors = self._tensors(names)
        _staleness.refresh(tensors.values())
        for name, tensor in tensors.items():
            if tensor.is_meta:
                raise Error(f"{name} is on the meta device, so the model can be compiled but not run")
        return tensors

    def to_device(self, session: Session, names: Iterable[str] | None = None) -> None:
        if names is None:
            self.forget_staleness()  # the host's values win, even over training that it has not fetched
        tensors = self.ready(names)
        for name, tensor in tensors.items():
            if extreme := dtypes.too_wide(tensor):
                logger.warning("%s holds %d, which does not fit an IPU's int32", name, extreme)
            kept = self._kept[name]
            kept.host[...] = dtypes.to_array(tensor).reshape(kept.host.shape)
            kept.upload(session)
            kept.forget_host()  # the model itself is the host's copy
            self._edits[name] = (tensor, _edit_count(tensor))
        if names is None:
            self._sent = [(tensor, _staleness.generation(tensor)) for tensor in tensors.values()]

    def to_host(self, session: Session) -> None:
        self.forget_staleness()
        with unrecorded():
            for name, tensor in self._tensors().items():
                self._kept[name].download(session)
                _overwrite(tensor, torch.from_numpy(self._kept[name].host).reshape(tensor.shape))
                self._kept[name].forget_host()
                self._edits[name] = (tensor, _edit_count(tensor))
                if self._is_training:
                    _staleness.note_trained(tensor)

    def edited_on_host(self) -> str | None:
        return next((name for name, (x, then) in self._edits.items() if _edit_count(x) != then), None)

    def were_trained_elsewhere(self) -> bool:
        _staleness.refresh(tensor for tensor, _ in self._sent)
        return any(_staleness.generation(tensor) != then for tensor, then in self._sent)
