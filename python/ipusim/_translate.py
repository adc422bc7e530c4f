"""SessionOptions as a schedule's settings and the compiler's options. docs/popart.md has the table."""

import dataclasses
from collections.abc import Collection, Mapping

from . import _compile, _gradient_options, _option_rules
from ._devices import DeviceInfo
from ._enums import (
    CommGroupType,
    ReplicatedTensorSharding,
    SyncPattern,
    SyntheticDataMode,
    TensorStorage,
    VirtualGraphMode,
)
from ._errors import Error
from ._option_types import CommGroup, TensorLocation
from ._options import Options
from ._patterns import Patterns
from ._schedule import Schedule
from ._session_options import SessionOptions

# A field, or a field's field, and the setting that takes its value as it is.
_SETTINGS = {
    "accumulationFactor": "accumulation",
    "autoRecomputation": "recompute",
    "batchSerializationSettings.factor": "batch-slices",
    "enablePipelining": "pipelining",
    "executionPhaseSettings.phases": "phases",
    "virtualGraphMode": "sharding",
}
# A field, and the compiler's option that takes its value as it is.
_OPTIONS = {"aliasZeroCopy": "alias-zero-copy", "enableOutlining": "outline"}
_SYNC = {SyncPattern.Full: "full", SyncPattern.SinglePipeline: "each", SyncPattern.ReplicaAndLadder: "ladder"}
_LOCATIONS = {
    "accumulatorTensorLocationSettings": "accumulators-",
    "activationTensorLocationSettings": "activations-",
    "optimizerStateTensorLocationSettings": "state-",
    "weightTensorLocationSettings": "weights-",
}
# What is not modelled in a program that is written out op by op, but is in a session.
_HANDLED = {
    *(path.partition(".")[0] for path in _SETTINGS),
    *_OPTIONS,
    *_LOCATIONS,
    *_gradient_options.FIELDS,
    "_enableRngStateManagement",
    "disableGradAccumulationTensorStreams",
    "disableOptimizerStateTensorStreams",
    "enableGradientAccumulation",
    "enableLoadAndOffloadRNGState",
    "enableOutliningCopyCostPruning",
    "outlineThreshold",
    "syncPattern",
    "syntheticDataMode",
    "tensorLocationSettingsOverride",
}


def replicas_of(given: SessionOptions) -> int:
    """In this instance."""
    return given.replicatedGraphCount if given.enableReplicatedGraphs else 1


def group_numbers(group: CommGroup, replicas: int) -> list[int]:
    """The number of each replica's group."""
    size = {CommGroupType.All: replicas, CommGroupType.Ungrouped: 1}.get(group.type, group.replicaGroupSize)
    if size < 1 or replicas % size:
        raise Error(f"a CommGroup's replicaGroupSize must divide the {replicas} replicas, but is {size}")
    is_orthogonal = group.type is CommGroupType.Orthogonal
    return [r % (replicas // size) if is_orthogonal else r // size for r in range(replicas)]


def ipus_of_replica(given: SessionOptions, device: DeviceInfo) -> int:
    replicas = replicas_of(given)
    if replicas < 1 or device.numIpus % replicas:
        raise Error(
            "For replicated graphs, the number of IPUs must be divisible by the replication factor. "
            f"The device has {device.numIpus}, and replicatedGraphCount is {replicas}"
        )
    return device.numIpus // replicas


def options_for(
    given: SessionOptions, device: DeviceInfo, ipus: int, patterns: Patterns, handled: Collection[str] = ()
) -> Options:
    """`ipus` are those of a replica. `handled` are the fields that the front end itself acts on."""
    given = dataclasses.replace(given, replicatedGraphCount=replicas_of(given))
    options = _compile.translate(given, SessionOptions(), device, _HANDLED.union(handled))
    options.set("ipus", 1 if given.virtualGraphMode is VirtualGraphMode.Off else ipus)
    for field, option in _OPTIONS.items():
        options.set(option, getattr(given, field), field)
    threshold = (
        given.outlineThreshold if given.enableOutliningCopyCostPruning else min(given.outlineThreshold, 0)
    )
    options.set("outline-threshold", threshold, "outlineThreshold")
    options.set("in-place", patterns.InPlace)
    if device._is_hardware:  # debug.allowOutOfMemory lets the vendor's compiler finish, but nothing can run
        options.set("allow-oom", Options({}).get("allow-oom"))
    options.set("sync", _SYNC[device._pattern])
    for detail in _option_rules.unmodelled(given):
        _compile.note(options, "schedule", detail)
    return options


def _locate(schedule: Schedule, where: TensorLocation, replicas: int, prefix: str, name: str | None) -> None:
    is_sharded = where.replicatedTensorSharding is ReplicatedTensorSharding.On
    schedule.set(f"{prefix}off-chip", where.storage is TensorStorage.OffChip, name)
    schedule.set(f"{prefix}sharded", is_sharded, name)
    if is_sharded and where.shardingDomain.type is not CommGroupType.All:
        schedule.set(f"{prefix}shard-groups", group_numbers(where.shardingDomain, replicas), name)


def _joins_slices_before_copies(given: SessionOptions) -> bool:
    slices = given.batchSerializationSettings
    has_phases = given.virtualGraphMode is VirtualGraphMode.ExecutionPhases
    return (
        slices.concatOnVirtualGraphChange
        or (slices.concatOnPipelineStageChange and given.enablePipelining)
        or (slices.concatOnExecutionPhaseChange and has_phases)
    )


def set_up(
    schedule: Schedule, given: SessionOptions, ipus: int, locations: Mapping[str, TensorLocation]
) -> None:
    """`locations` are those that the model itself states."""
    schedule.set("synthetic-data", given.syntheticDataMode is not SyntheticDataMode.Off)
    for path, setting in _SETTINGS.items():
        field, _, inner = path.partition(".")
        value = getattr(getattr(given, field), inner) if inner else getattr(given, field)
        schedule.set(setting, value if isinstance(value, float) else int(value), source=path)
    schedule.set("batch-whole-copies", _joins_slices_before_copies(given))
    stages = min(given.executionPhaseSettings.stages, ipus)
    schedule.set("phase-ipus", stages, source="executionPhaseSettings.stages")
    for field, prefix in _LOCATIONS.items():
        settings = getattr(given, field)
        _locate(schedule, settings.location, given.getGlobalReplicationFactor(), prefix, None)
        schedule.set(f"{prefix}off-chip-elems", settings.minElementsForOffChip, source=field)
        schedule.set(f"{prefix}sharded-elems", settings.minElementsForReplicatedTensorSharding, source=field)
    for name, location in {**locations, **given.tensorLocationSettingsOverride}.items():
        _locate(schedule, location, given.getGlobalReplicationFactor(), "", name)
