"""Options.toDict() as PopART's SessionOptions, which the front ends translate in one way."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from typing import Any

from ipusim import _enums
from ipusim._errors import suggestion
from ipusim._option_types import TensorLocationSettings
from ipusim._patterns import Patterns, PatternsLevel
from ipusim._session_options import SessionOptions
from ipusim._settings import Settings

from ._errors import Error, as_poptorch_errors
from ._logging import logger
from .enums import MeanReductionStrategy
from .options import Options

LOCATIONS = {
    "location_accumulator": "accumulatorTensorLocationSettings",
    "location_activation": "activationTensorLocationSettings",
    "location_optimizer": "optimizerStateTensorLocationSettings",
    "location_weight": "weightTensorLocationSettings",
}
_FIELDS = {
    "accumulation_and_replication_reduction_type": "accumulationAndReplicationReductionType",
    "gradient_accumulation": "accumulationFactor",
    "replication_factor": "replicatedGraphCount",
}
# What PopTorch itself reads, and what only steers the workings of the vendor's compiler.
_NOT_FIELDS = {
    *Options._types(),
    *"""distributed_process_id execution_mode num_distributed_processes patterns patterns_level
    separate_backward_phase serial_phases_execution tensors_liveness autodiffSettings.stitchStrategy
    compilationProgressTotal enableSerializedMatmuls looseThresholdAtPeak
    saveInitializersToFile""".split(),  # noqa: SIM905
} - _FIELDS.keys()
_ELEMENTS: dict[str, Any] = {
    "accumulateOuterFragmentSettings.excludedVirtualGraphs": int,
    "hardwareInstrumentations": lambda value: _enums.Instrumentation(int(value)),
}


def _spell(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else getattr(value, "value", value)


def _log(name: str, value: object) -> None:
    if isinstance(value, Mapping):
        for key, entry in value.items():
            logger.debug("poptorch.Options set %s[%s] to %s", name, key, _spell(entry))
    elif isinstance(value, list | tuple | set):
        for entry in value:
            logger.debug("poptorch.Options added %s to %s", _spell(entry), name)
    else:
        logger.debug("poptorch.Options set %s to value %s", name, _spell(value))


def _paths(settings: Settings) -> list[str]:
    names = [field.name for field in dataclasses.fields(settings) if field.repr]
    groups = [name for name in names if isinstance(getattr(settings, name), Settings)]
    return names + [f"{name}.{inner}" for name in groups for inner in _paths(getattr(settings, name))]


def _convert(path: str, current: object, value: Any) -> object:
    if isinstance(current, enum.Enum):
        is_legacy = path.startswith("meanAccumulation") and int(value) == MeanReductionStrategy.PostAndLoss
        return _enums.MeanReductionStrategy.Post if is_legacy else type(current)(int(value))
    if isinstance(current, list | set) and isinstance(value, list | tuple | set):
        return type(current)(map(_ELEMENTS.get(path, lambda element: element), value))
    return value


def _assign(given: SessionOptions, path: str, value: object) -> None:
    *groups, name = path.split(".")
    owner = functools.reduce(lambda part, inner: getattr(part, inner, None), groups, given)  # type: ignore[arg-type,return-value]
    if not isinstance(owner, Settings) or callable(getattr(owner, name, callable)):
        raise Error(f"Unknown PopART option '{path}' in _Popart.set{suggestion(path, _paths(given))}")
    try:
        setattr(owner, name, _convert(path, getattr(owner, name), value))
    except TypeError as error:
        raise Error(f"Unknown value type {type(value).__name__} for option {path}: {error}") from None
    except ValueError as error:
        raise Error(f"Value for {path} out of range: {error}") from None


def _locate(settings: TensorLocationSettings, chosen: Mapping[str, int]) -> None:
    where = settings.location
    where.storage = _enums.TensorStorage(int(not chosen.get("onChip", True)))
    where.replicatedTensorSharding = _enums.ReplicatedTensorSharding(
        chosen.get("useReplicatedTensorSharding", 0)
    )
    where.loadTileSet = _enums.TileSet(chosen.get("useIOTilesToLoad", 0))
    where.storageTileSet = _enums.TileSet(chosen.get("useIOTilesToStore", 0))
    for name in ("minElementsForOffChip", "minElementsForReplicatedTensorSharding"):
        setattr(settings, name, chosen.get(name, getattr(settings, name)))


def session_options(values: Mapping[str, Any]) -> SessionOptions:
    """Raises an Error for a wrong name or value. Later entries win."""
    given = SessionOptions(constantWeights=False)
    for name, value in values.items():
        _log(name, value)
        if name in LOCATIONS:
            _locate(getattr(given, LOCATIONS[name]), value)
        elif name == "enableExplicitIR":
            given.enableExplicitIR(bool(value))
        elif name not in _NOT_FIELDS:
            _assign(given, _FIELDS.get(name, name), value)
    return given


def patterns(values: Mapping[str, Any]) -> Patterns:
    level = values.get("patterns_level", PatternsLevel.Default.value)
    if level not in range(len(PatternsLevel)):
        raise Error(f"setPatterns takes a level from 0 to {len(PatternsLevel) - 1}, not {level}")
    chosen = Patterns(PatternsLevel(level))
    for name, is_on in values.get("patterns", {}).items():
        chosen.enablePattern(name, is_on)
    return chosen


def validate(values: Mapping[str, Any]) -> None:
    """Of Options.toDict()."""
    with as_poptorch_errors():
        session_options(values)
        patterns(values)
