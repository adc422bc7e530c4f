"""A session that knows its streams and variables by name, and keeps checkpoints."""

from __future__ import annotations

import json
import logging
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np

import popxl
from ipusim._arrays import Array
from popxl_addons import _checkpoint
from popxl_addons._files import copy_raw, map_raw, write_raw
from popxl_addons.named_tensors import NamedTensorData, NamedTensors
from popxl_addons.streams import InputStreams, OutputStreams
from popxl_addons.utils import timer

ReportMissingMethods = Literal["none", "warn", "error"]
_Folder = str | os.PathLike[str]
_WANDB_SCHEME = "wandb://"
_log = logging.getLogger(__name__)


def _wandb() -> ModuleType:
    try:
        return __import__("wandb")
    except ImportError as error:
        raise ImportError("This needs the package `wandb`, which is not installed") from error


def _compare_keys(loaded: Iterable[str], own: Iterable[str], report: ReportMissingMethods) -> None:
    if report not in ("none", "warn", "error"):
        raise ValueError(f"`report_missing` must be 'none', 'warn' or 'error', not {report!r}")
    differences = {
        "Checkpoint keys not in state": set(loaded) - set(own),
        "state keys not in checkpoint": set(own) - set(loaded),
    }
    message = "\n".join(f"{what}: {sorted(keys)}" for what, keys in differences.items() if keys)
    if message and report == "error":
        raise ValueError(message)
    if message and report == "warn":
        _log.warning("%s", message)


def _mapped_file(variable: Any) -> Path | None:
    filename = getattr(variable._memmap_arr, "filename", None)
    return Path(filename) if filename else None


def _read_session_info(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {"steps": 0}
    try:
        return {"steps": 0} | json.loads(path.read_bytes())  # type: ignore[no-any-return]
    except (TypeError, ValueError) as error:
        raise ValueError(f"'{path}' does not hold a JSON object: {error}") from error


class TaskSession(popxl.Session):
    """A `popxl.Session`, which takes the remaining arguments, with `inputs`, `outputs` and `state`.

    Of the checkpoints that it saves, it keeps the latest `max_checkpoints`.
    """

    def __init__(
        self,
        inputs: Iterable[Any],
        outputs: Iterable[Any],
        state: NamedTensors,
        max_checkpoints: int = 1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if not isinstance(max_checkpoints, int) or max_checkpoints < 1:
            raise ValueError(f"`max_checkpoints` must be 1 or more, not {max_checkpoints!r}")
        self.inputs = inputs if isinstance(inputs, InputStreams) else InputStreams.from_streams(inputs)
        self.outputs = outputs if isinstance(outputs, OutputStreams) else OutputStreams.from_streams(outputs)
        self.state = state
        self.session_state: dict[str, Any] = {"steps": 0}
        self._dataloader: Any = None
        self._max_checkpoints = max_checkpoints
        self._saved_files: dict[Path, list[Path]] = {}  # by folder, oldest first
        with timer("PopXL compilation"):
            super().__init__(*args, **kwargs)

    @property
    def dataloader(self) -> Any:
        """None, or an object with `save(filename)` and `resume(filename)`, which checkpoints then include."""
        return self._dataloader

    @dataloader.setter
    def dataloader(self, dl: Any) -> None:
        if not all(hasattr(dl, method) for method in ("save", "resume")):
            raise ValueError("Dataloader must implement save and resume methods")
        self._dataloader = dl

    def run(self, inputs: Any = None, downcast_inputs: bool = True) -> Any:
        """Runs the program, and counts that in `session_state["steps"]`."""
        outputs = super().run(inputs, downcast_inputs)
        self.session_state["steps"] += 1
        return outputs

    def add_session_state_info(self, info: Mapping[str, Any]) -> None:
        """Adds to what checkpoints keep as JSON."""
        self.session_state |= info

    def get_named_tensors_data(self) -> NamedTensorData:
        """The current values of `state`."""
        variables: list[Any] = self.state.values_flat()
        data = self.get_tensors_data(variables)
        return NamedTensorData.pack(self.state.keys_flat(), [data[variable] for variable in variables])

    def load_from_session(self, src: TaskSession, report_missing: ReportMissingMethods = "none") -> None:
        """Takes the values of the variables that have the same key in `src.state`."""
        _compare_keys(src.state.keys_flat(), self.state.keys_flat(), report_missing)
        write_variables_pb(self, self.state.to_mapping(src.get_named_tensors_data()))

    def save_checkpoint(self, checkpoint_dir: _Folder) -> None:
        """Saves `state`, `session_state` and the data loader, in a folder or as `wandb://NAME`.

        A save that fails, or is killed, leaves the checkpoint that was there.
        """
        place = os.fspath(checkpoint_dir)
        if place.startswith(_WANDB_SCHEME):
            artifact = _wandb().Artifact(name=place.removeprefix(_WANDB_SCHEME), type="checkpoints")
            with tempfile.TemporaryDirectory() as scratch:
                self._save(Path(scratch))
                artifact.add_dir(scratch)
            _wandb().log_artifact(artifact)
            return
        folder = Path(place).expanduser().resolve()
        written = self._save(folder)
        self._saved_files.pop(folder, None)
        self._saved_files[folder] = written
        for old in list(self._saved_files)[: -self._max_checkpoints]:
            try:
                _checkpoint.remove(old, self._saved_files.pop(old))
            except OSError as error:
                _log.warning("Could not remove the old checkpoint in '%s': %s", old, error)

    def load_checkpoint(
        self,
        checkpoint_dir: _Folder,
        report_missing: ReportMissingMethods = "warn",
        skip_memmap: bool = False,
    ) -> None:
        """Undoes `save_checkpoint`. `skip_memmap` leaves out what was saved from memory-mapped variables."""
        place = os.fspath(checkpoint_dir)
        if place.startswith(_WANDB_SCHEME):
            place = _wandb().use_artifact(place.removeprefix(_WANDB_SCHEME), type="checkpoints").download()
        folder = Path(place).expanduser()
        if not _checkpoint.locate(folder, _checkpoint.MODEL).is_dir():
            raise FileNotFoundError(f"'{folder}' is not a checkpoint: it has no folder '{_checkpoint.MODEL}'")
        data = self._read_variables(folder, report_missing, skip_memmap)
        info = _read_session_info(_checkpoint.locate(folder, _checkpoint.SESSION_INFO))
        _compare_keys(info, self.session_state, report_missing)
        self.write_variables_data(data)
        self.session_state = info
        if self._dataloader is not None:
            self._dataloader.resume(filename=str(_checkpoint.locate(folder, _checkpoint.DATALOADER)))

    def wandb_histogram(self, name: str, step: int, data: Array) -> None:
        """Logs a histogram of the finite elements, and a count of the others, to Weights & Biases."""
        values = np.ravel(data).astype(np.float32)
        finite = values[np.isfinite(values)]
        report = {"histogram": _wandb().Histogram(finite), "not_finite": values.size - finite.size}
        _wandb().log({f"{name}:{key}": value for key, value in report.items()}, step=step)

    def wandb_variable_histograms(self, step: int = 0) -> None:
        """`wandb_histogram` of every variable in the program."""
        for variable in self.ir.main_graph.variables:
            self.wandb_histogram(variable.name, step, self.get_tensor_data(variable))

    def _raw_names(self) -> dict[str, str]:
        """By key, the name of the file that a variable has if it is saved as raw bytes."""
        names: dict[str, str] = {}
        for key, variable in self.state.to_dict().items():
            mapped = _mapped_file(variable)
            name = mapped.name if mapped else f"{variable.name}.npy"
            if name.endswith(".npy") and name not in names:
                names[name] = key
        return {key: name for name, key in names.items()}

    def _save(self, folder: Path) -> list[Path]:
        written: list[Path] = []
        raw_names = self._raw_names()
        outdated = []
        with _checkpoint.writing(folder, written) as draft:
            for key, array in self.get_named_tensors_data().to_dict().items():
                mapped = _mapped_file(self.state[key])
                if mapped is None or key not in raw_names:
                    _checkpoint.write_npz(draft / _checkpoint.MODEL / f"{key}.npz", key, array)
                    continue
                outdated.append(folder / _checkpoint.MODEL / f"{key}.npz")
                if mapped.resolve().parent != folder / _checkpoint.MODEL:  # replacing it would orphan the map
                    with (draft / _checkpoint.MODEL / raw_names[key]).open("wb") as file:
                        write_raw(file, array)
            if self._dataloader is not None:
                self._dataloader.save(str(draft / _checkpoint.DATALOADER))
            (draft / _checkpoint.SESSION_INFO).write_text(json.dumps(self.session_state))
        for path in outdated:  # loading would prefer them
            path.unlink(missing_ok=True)
        return written

    def _read_variables(self, folder: Path, report: ReportMissingMethods, skip_raw: bool) -> dict[Any, Array]:
        files = _checkpoint.model_files(folder)
        raw_names = self._raw_names()
        variables: dict[str, Any] = self.state.to_dict()
        found = []
        data = {}
        for key, variable in variables.items():
            packed, raw = files.pop(f"{key}.npz", None), files.pop(raw_names.get(key, ""), None)
            found += [key] if packed or raw else []
            if packed:
                data[variable] = _checkpoint.read_npz(packed, key)
            elif raw and not skip_raw:
                data[variable] = map_raw(
                    raw, variable.dtype.as_numpy(), variable.shape_on_host, writable=False
                )
        _compare_keys(found + [path.stem for path in files.values()], variables, report)
        return data


def write_variables_pb(session: popxl.Session, weights: Mapping[Any, Array]) -> None:
    """Another name for `session.write_variables_data(weights)`."""
    session.write_variables_data(dict(weights))


def initialise_memmap_dir_from_checkpoint(checkpoint_dir: _Folder, memmap_dir: _Folder) -> None:
    """Copies the memory-mapped variables of a checkpoint to where `init(memmap_dir=...)` will find them."""
    Path(memmap_dir).mkdir(parents=True, exist_ok=True)
    for name, path in _checkpoint.model_files(Path(checkpoint_dir)).items():
        if path.suffix == ".npy":
            copy_raw(path, Path(memmap_dir) / name)
