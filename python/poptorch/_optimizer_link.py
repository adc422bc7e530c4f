"""Keeps a training model's schedule in step with the user's optimizer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

from ipusim._schedule import Schedule
from ipusim._session import Session

from . import optim
from ._errors import Error
from ._optimizer_checks import Warnings, kind_of
from ._optimizer_log import log_update
from ._optimizer_settings import Settings, read_settings
from ._optimizer_state import DeviceState
from .enums import MeanReductionStrategy
from .options import Options

_HOW_TO_VARY = (
    "Only a value that was variable when the model was compiled can change: pass it to the constructor of a "
    "poptorch.optim class, or call optimizer.variable_attrs.markAsVariable(name). For any other change, "
    "call destroy() first, so that the model is compiled again."
)


@contextmanager
def _explaining_constants() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if not str(error).startswith(("New optimizer is not a valid replacement", "Constant, zero")):
            raise
        raise Error(f"{str(error).rstrip('.')}. {_HOW_TO_VARY}") from None


class OptimizerLink:
    """The optimizer's values are read when it is given, and when a state dict has been loaded into it."""

    def __init__(
        self, optimizer: torch.optim.Optimizer | None, model: torch.nn.Module, options: Options
    ) -> None:
        self.optimizer = optim.SGD(model.parameters(), lr=0.01) if optimizer is None else optimizer
        self._model = model
        self._options = options
        self._names: dict[int, str] = {}  # of the parameters that could be trained
        self._groups: list[list[str]] = []
        self._device: DeviceState | None = None
        self._is_in_use = False  # a program for an offline target never is
        self._settings = self._read(self.optimizer)
        self._warnings = Warnings(self.optimizer, options._relax_optimizer_checks)
        self._warnings.check(self.optimizer)
        self._seen_groups = self.optimizer.param_groups

    def _read(self, optimizer: torch.optim.Optimizer) -> Settings:
        is_automatic = self._options._Popart.options.get("automaticLossScalingSettings.enabled", False)
        settings = read_settings(optimizer, kind_of(optimizer), is_automatic)
        if settings.defaults["accumulator-bits"].number == 16:
            self._keep_running_mean()
        return settings

    def _keep_running_mean(self) -> None:
        """A sum of gradients could overflow float16."""
        training = self._options.Training
        running = MeanReductionStrategy.Running
        if training.meanAccumulationAndReplicationReductionStrategy == running:
            return
        if self._device is not None:
            raise ValueError(
                "Invalid optimizer: an accum_type of float16 needs MeanReductionStrategy.Running, "
                "but the executable is already compiled."
            )
        was_frozen = self._options._is_frozen
        self._options._unfreeze()
        training.setMeanAccumulationAndReplicationReductionStrategy(running)
        self._options._freeze(was_frozen)

    def _groups_of(self, optimizer: torch.optim.Optimizer) -> list[list[str]]:
        return [
            [self._names[id(parameter)] for parameter in group["params"] if id(parameter) in self._names]
            for group in optimizer.param_groups
        ]

    def configure(self, schedule: Schedule, names: Mapping[int, str]) -> None:
        """Before the schedule is built. `names` has, by id, the name of each parameter and buffer in use."""
        self.disconnect()
        self._notice_load()
        if len(self.optimizer.param_groups) != len(self._settings.groups):
            self.replace(self.optimizer)
        own = {id(parameter): parameter for parameter in self._model.parameters()}
        given = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        if strangers := sum(id(parameter) not in own for parameter in given):
            problem = (
                f"{strangers} of the optimizer's {len(given)} parameters are not the model's, so they cannot "
                "be trained. Create the optimizer after copying the model or replacing its parameters."
            )
            if strangers == len(given):
                raise Error(problem)
            self._warnings.say(problem)
        self._names = {key: name for key, name in names.items() if key in own and own[key].requires_grad}
        self._groups = self._groups_of(self.optimizer)
        trained = set[str]().union(*self._groups)
        for name in names.values():
            schedule.set("trained", int(name in trained), name)
        with _explaining_constants():
            self._settings.give_to(schedule, self._groups)

    def connect(self, schedule: Schedule, session: Session, is_attached: Callable[[], bool]) -> None:
        """After the schedule is attached to the session."""
        self._release_state()
        self._device = DeviceState(schedule, session)
        self._is_in_use = False
        if is_attached():
            self._bring_up_to_date(self._device)

    def before_run(self) -> None:
        if self._device is not None:
            self._bring_up_to_date(self._device)
        # Or a scheduler would warn that it was stepped before the optimizer.
        vars(self.optimizer)["_opt_called"] = True

    def _notice_load(self) -> None:
        """load_state_dict makes a new list of groups."""
        if self.optimizer.param_groups is not self._seen_groups:
            self.replace(self.optimizer)

    def _bring_up_to_date(self, device: DeviceState) -> None:
        self._notice_load()
        if device.settings is None:
            self._update(device, self._settings, self._groups_of(self.optimizer))
        self._is_in_use = True
        self._take_state(device)

    def _take_state(self, device: DeviceState) -> None:
        """Makes this program the one that has the optimizer's newest state."""
        optimizer = self.optimizer
        if not isinstance(optimizer, optim.Optimizer):
            return
        if optimizer._holder is not device:
            optimizer._release()
            if optimizer.has_state():
                device.write(optimizer._saved)
            optimizer._holder = device
        optimizer.host_state_is_dirty = True

    def _release_state(self) -> bool:
        """Whether this program had it."""
        optimizer = self.optimizer
        if self._device and isinstance(optimizer, optim.Optimizer) and optimizer._holder is self._device:
            optimizer._release()
            return True
        return False

    def replace(self, optimizer: torch.optim.Optimizer) -> None:
        """One that has no state of its own goes on from the IPU's. A refusal leaves the old one in force."""
        settings = self._read(optimizer)
        if settings.kind != self._settings.kind and self._device is None:
            self._warnings = Warnings(optimizer, self._options._relax_optimizer_checks)
        self._warnings.check(optimizer)
        if optimizer is not self.optimizer:
            self._release_state()
        try:
            if self._device is not None:
                self._update(self._device, settings, self._groups_of(optimizer))
            self.optimizer, self._settings, self._seen_groups = optimizer, settings, optimizer.param_groups
        finally:
            if self._device is not None and self._is_in_use:
                self._take_state(self._device)

    def _update(self, device: DeviceState, settings: Settings, groups: list[list[str]]) -> None:
        if not any(groups) and len(groups) == len(self._groups):
            groups = self._groups  # a deep copy has parameters of its own
        if (settings, groups) == (device.settings, self._groups):
            return
        if changed := set().union(*groups) ^ set().union(*self._groups):
            raise Error(
                "New optimizer is not a valid replacement. It must train the parameters that the model was "
                f"compiled to train, but it differs in {min(changed)}. Call destroy() first, so that the "
                "model is compiled again."
            )
        log_update(settings)
        with _explaining_constants():
            device.update(settings, groups)
        self._groups = groups

    def disconnect(self) -> None:
        """Before the session goes. The same schedule resumes, and so does a poptorch.optim optimizer."""
        if self._device is not None and self._is_in_use and not self._release_state():
            self._device.download()
        self._device = None
