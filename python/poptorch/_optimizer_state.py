"""An optimizer's tensors: in a compiled program, and as a state dict holds them."""

import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ipusim._schedule import Kept, Role, Schedule
from ipusim._session import Session

from ._errors import Error, as_poptorch_errors
from ._logging import logger
from ._optimizer_settings import Settings

_VERSION = 1


def _copied(tensors: object, key: str) -> dict[str, torch.Tensor] | None:
    if tensors is None:
        return None
    if not isinstance(tensors, Mapping) or not all(isinstance(x, torch.Tensor) for x in tensors.values()):
        raise RuntimeError(f"An optimizer's '{key}' must be a dictionary of tensors, or None.")
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


class SavedState(NamedTuple):
    ipu_state: dict[str, torch.Tensor] | None = None
    ipu_param: dict[str, torch.Tensor] | None = None
    # Of the factors that the settings gave. They mix in the loss scale and the batch size, so those of a
    # program with another checksum would be wrong.
    checksum: int | None = None

    @staticmethod
    def from_dict(state: Mapping[str, Any]) -> "SavedState":
        if not state:
            raise RuntimeError("Cannot load optimizer state dictionary because it is empty.")
        if "ipu_state" not in state or "ipu_param" not in state:
            raise RuntimeError("Only IPU optimizer states can be loaded onto the IPU.")
        version, checksum = state.get("ipu_format", (_VERSION, None))[:2]
        if version > _VERSION:
            raise RuntimeError(
                f"The optimizer's state is version {version} of its format: it needs a later ipusim"
            )
        return SavedState(
            _copied(state["ipu_state"], "ipu_state"), _copied(state["ipu_param"], "ipu_param"), checksum
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "ipu_state": None if self.ipu_state is None else dict(self.ipu_state),
            "ipu_param": None if self.ipu_param is None else dict(self.ipu_param),
            "ipu_format": (_VERSION, self.checksum),
        }


def _shape_of(kept: Kept) -> tuple[int, ...]:
    """Only a tensor that differs between groups of replicas has an axis for them."""
    return kept.host.shape if len(kept.host) > 1 else kept.type.shape


def _tensors_of(group: Mapping[str, Kept]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(kept.host.copy()).reshape(_shape_of(kept)) for name, kept in group.items()}


class DeviceState:
    """The optimizer's part of a built schedule. The host's factors are always the same as the IPU's."""

    def __init__(self, schedule: Schedule, session: Session) -> None:
        self.settings: Settings | None = None
        self._schedule = schedule
        self._session = session
        self._state = {kept.name: kept for kept in schedule.with_roles(Role.OPTIMIZER_STATE)}
        self._factors = {kept.name: kept for kept in schedule.with_roles(Role.HYPERPARAMETER)}
        self._checksum = 0

    def _factor_bytes(self) -> list[bytes]:
        return [kept.host.tobytes() for kept in self._factors.values()]

    def _upload(self, kept: Kept) -> None:
        with as_poptorch_errors():
            kept.upload(self._session)

    def update(self, settings: Settings, groups: list[list[str]]) -> None:
        before = self._factor_bytes()
        settings.give_to(self._schedule, groups)
        after = self._factor_bytes()
        self.settings, self._checksum = settings, zlib.crc32(b"".join(after))
        for kept, old, new in zip(self._factors.values(), before, after, strict=True):
            if new != old:
                self._upload(kept)

    def download(self) -> None:
        with as_poptorch_errors():
            for kept in self._state.values():
                kept.download(self._session)

    def read(self) -> SavedState:
        logger.info("Writing optimiser state tensors from IPU to host.")
        self.download()
        return SavedState(_tensors_of(self._state), _tensors_of(self._factors), self._checksum)

    def write(self, saved: SavedState) -> None:
        """What `saved` lacks stays as it is. A failure changes nothing."""
        given = dict(saved.ipu_state or {})
        if saved.checksum == self._checksum:
            given |= saved.ipu_param or {}
        known = self._state | self._factors
        pairs = [(known[name], tensor) for name, tensor in given.items() if name in known]
        for kept, tensor in pairs:
            if tuple(tensor.shape) not in (kept.type.shape, kept.host.shape):
                raise Error(
                    f"The optimizer's state {kept.name} has shape {list(tensor.shape)}, "
                    f"but the model needs {list(_shape_of(kept))}."
                )
        if unknown := [name for name in given if name not in known]:
            logger.warning(
                "%d of the optimizer's %d saved tensors, such as %s, have no place in this model "
                "and were not loaded.",
                len(unknown),
                len(given),
                unknown[0],
            )
        logger.info("Writing optimiser state tensors from host to IPU memory.")
        for kept, tensor in pairs:
            kept.host[...] = (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy()
            self._upload(kept)
