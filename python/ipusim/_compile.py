"""The vendor's SessionOptions and device as the library's options, and compiling with them."""

import dataclasses
import json
import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from . import _fit, _stop, _unmodelled
from ._devices import DeviceInfo
from ._enums import SyncPattern
from ._errors import DoesNotFitError, Error, OutOfMemoryException, check, create
from ._library import Pointer, lib
from ._options import Options
from ._report import FILE_NAME
from ._session import Session
from ._session_options import NotModelled, SessionOptions

# For each of the vendor's dictionaries, the keys that are options of ours. None marks a key that is
# harmless, or that ops read as they are built.
_PRODUCT_KEYS = {"availableMemoryProportion": "memory-proportion", "partialsType": "partials"}
_KEYS: dict[str, Mapping[str, str | None]] = {
    "engineOptions": {
        "autoReport.all": None,
        "autoReport.directory": None,
        "autoReport.outputDebugInfo": None,
        "autoReport.outputExecutionProfile": None,
        "autoReport.outputGraphProfile": None,
        "debug.allowOutOfMemory": None,  # it only lets a profile be written, which we always do
        "debug.instrument": None,
        "debug.nanOverflowMode": "nan-on-overflow",
        "debug.retainDebugInformation": None,
        "prng.enableStochasticRounding": "stochastic-rounding",
        "target.deterministicWorkers": None,
        "target.extendedMemory": None,
        "target.hostSyncTimeout": None,
    },
    "matmulOptions": _PRODUCT_KEYS,
    "convolutionOptions": dict.fromkeys(_PRODUCT_KEYS),
}


def _options_in_environment(variable: str) -> dict[str, object]:
    try:
        found = json.loads(os.environ.get(variable) or "{}")
    except ValueError as error:
        raise Error(f"{variable} is not JSON: {error}") from None
    if not isinstance(found, dict):
        raise Error(f"{variable} must be a JSON object")
    return found


def _engine_options_in_environment() -> dict[str, object]:
    return _options_in_environment("POPLAR_ENGINE_OPTIONS")


def _keyed_settings(given: SessionOptions) -> Iterator[tuple[str, str, object]]:
    for group in _KEYS:
        overrides = _engine_options_in_environment() if group == "engineOptions" else {}
        for key, value in (getattr(given, group) | overrides).items():
            yield group, key, value


def _set_replicas(options: Options, given: SessionOptions) -> None:
    local = given.replicatedGraphCount
    options.set("replicas", local, "replicatedGraphCount")
    domain_ipus = _options_in_environment("POPLAR_TARGET_OPTIONS").get("ipuLinkDomainSize")
    options.set("link-domain", domain_ipus, "ipuLinkDomainSize in POPLAR_TARGET_OPTIONS")
    if not given.enableDistributedReplicatedGraphs:
        return
    total, offset = given.globalReplicationFactor, given.globalReplicaOffset
    if total % local or offset not in range(0, total, local):
        raise Error(
            f"instances have equal shares of the replicas, so replicatedGraphCount ({local}) must divide "
            f"globalReplicationFactor ({total}), and globalReplicaOffset ({offset}) must start such a share"
        )
    options.set("replicas", total, "globalReplicationFactor")
    options.set("instances", total // local)
    options.set("instance", offset // local)


def note(options: Options, row: str, name: str | None = None) -> None:
    _unmodelled.warn(row, name)
    options.note_unmodelled(name or row)


def _apply_keys(options: Options, given: SessionOptions) -> None:
    for group, key, value in _keyed_settings(given):
        label, ours = f'{group}["{key}"]', _KEYS[group].get(key, "")
        if ours:
            options.set(ours, value, label)
        elif ours is not None:
            note(options, "autoReport" if key.startswith("autoReport.") else group, label)


def request_report(options: Options, given: SessionOptions, session_name: str) -> None:
    keys = given.engineOptions | _engine_options_in_environment()
    switches = ("all", "outputGraphProfile", "outputExecutionProfile")
    if any(str(keys.get(f"autoReport.{name}")).lower() == "true" for name in switches):
        options.report_to(Path(str(keys.get("autoReport.directory", ".")), session_name))


def translate(
    given: SessionOptions, defaults: SessionOptions, device: DeviceInfo, handled: Container[str] = ()
) -> Options:
    """Warns of what is not modelled, unless it has the front end's default or the front end `handled` it."""
    options = Options(device._options())
    _set_replicas(options, given)
    for name, ours, value in (
        ("numIOTiles", "io-tiles", given.numIOTiles or None),
        ("partialsTypeMatMuls", "partials", given.partialsTypeMatMuls or None),
        ("enableStochasticRounding", "stochastic-rounding", given.enableStochasticRounding or None),
        ("enableFloatingPointChecks", "nan-on-overflow", given.enableFloatingPointChecks or None),
        ("throwIfLog2ScaleTensorNotInRange", "check-float8-scale", given.throwIfLog2ScaleTensorNotInRange),
    ):
        options.set(ours, value, name)
    if given.enableFloatingPointChecks and device._is_hardware:  # the IPU Model has no traps
        options.set("float-exceptions", True)
    _apply_keys(options, given)
    names = [field.name for field in dataclasses.fields(NotModelled)]
    changed = [name for name in names if getattr(given, name) != getattr(defaults, name)]
    if device._pattern is not SyncPattern.Full:
        changed.append("syncPattern")
    for name in (*changed, *sorted(given._unmodelled_uses)):
        if name not in handled:
            note(options, name)
    return options


def compile_for(
    device: DeviceInfo, module: Pointer, given: SessionOptions, defaults: SessionOptions
) -> Session:
    options = translate(given, defaults, device)
    request_report(options, given, "fromIr")  # the vendor's name for a PopXL session
    if given.enableInplaceAmbiguityChecking:
        check(lib.ipu_module_check_order(module))
    return load(module, options, _fit.Source(lib.IPU_FRONT_END_POPXL, module))


def load(module: Pointer, options: Options, source: _fit.Source) -> Session:
    _stop.before_compiling(module, options, source)
    try:
        return Session(module, options)
    except DoesNotFitError as error:
        misfit = OutOfMemoryException(_fit.with_advice(error, source, options))
    if options.profile_folder:  # which is where users look for what took the memory
        with options.for_new_session() as handle, create("ipu_profile", lib.ipu_estimate, module, handle):
            misfit._profile_path = str(Path(options.get("profile"), FILE_NAME))
        misfit.args = (f"{misfit}\nProfile saved to: {misfit._profile_path}",)
    raise misfit
