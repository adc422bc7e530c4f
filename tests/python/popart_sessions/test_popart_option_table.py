"""The table of SessionOptions in docs/popart.md says what changing each field does."""

import contextlib
import dataclasses
import enum
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from sessions_support import Model, batches, run

import ipusim
import popart
from ipusim._library import decode, lib
from ipusim._schedule import Schedule

DOCUMENT = (Path(__file__).parents[3] / "docs" / "popart.md").read_text()
ROWS = re.findall(r"^\| (modelled|no effect|warns|refused) \|([^|]*)\|", DOCUMENT, re.MULTILINE)
TABLE = [(field, status) for status, fields in ROWS for field in re.findall(r"`([\w.]+)`", fields)]

MANUAL = {"virtualGraphMode": popart.VirtualGraphMode.Manual}
ACCUMULATED = {"enableGradientAccumulation": True, "accumulationFactor": 4}
PHASES = {"virtualGraphMode": popart.VirtualGraphMode.ExecutionPhases}
MEAN = {**ACCUMULATED, "accumulationAndReplicationReductionType": popart.ReductionType.Mean}
# What else must be set for a field to be valid, or to matter.
NEEDS = {
    "accumulationFactor": {"enableGradientAccumulation": True},
    "aliasZeroCopy": {"explicitRecomputation": True},
    "createImplicitPipeliningFwdOnlyProgram": {**MANUAL, **ACCUMULATED, "enablePipelining": True},
    "disableGradAccumulationTensorStreams": ACCUMULATED,
    "enableExplicitMainLoops": {"useHostCopyOps": True},
    "enablePipelining": {**MANUAL, **ACCUMULATED},
    "enableReplicatedGraphs": {"replicatedGraphCount": 2},
    "executionPhaseSettings": PHASES,
    "globalReplicaOffset": {"enableDistributedReplicatedGraphs": True, "globalReplicationFactor": 2},
    "globalReplicationFactor": {"enableDistributedReplicatedGraphs": True},
    "hardwareInstrumentations": {"instrumentWithHardwareCycleCounter": True},
    "meanAccumulationAndReplicationReductionStrategy": MEAN,
    "replicatedGraphCount": {"enableReplicatedGraphs": True},
}
VALUES = {
    "engineOptions": {"debug.nanOverflowMode": "true"},
    "hardwareInstrumentations": {popart.Instrumentation.Inner},
    "matmulOptions": {"partialsType": "half"},
    "numIOTiles": 32,
    "partialsTypeMatMuls": "half",
    "tensorLocationSettingsOverride": {"a": popart.TensorLocation(popart.TensorStorage.OffChip)},
}


def another(value):
    if dataclasses.is_dataclass(value):
        name = dataclasses.fields(value)[0].name
        changed = type(value)()
        setattr(changed, name, another(getattr(value, name)))
        return changed
    if isinstance(value, enum.Enum):
        return next(other for other in type(value) if other is not value)
    others = {bool: not value, str: "other", list: [1], set: {"other"}, dict: {"key": "other"}}
    return others[type(value)] if type(value) in others else value + 1


def outcome(action):
    try:
        return repr(action())
    except ipusim.Error as error:
        return str(error)


def normalised(options):
    """The result of a group norm, on which one field alone bears."""
    builder = popart.Builder()
    x, ones = (builder.aiOnnx.constant(array) for array in (batches(), np.ones(4, np.float32)))
    y = builder.aiGraphcore.groupnormalization([x, ones, ones], 2)[0]
    given = popart.SessionOptions(groupNormStridedChannelGrouping=options.groupNormStridedChannelGrouping)
    device = popart.DeviceManager().createCpuDevice()
    session = popart.InferenceSession(
        builder.getModelProto(), popart.DataFlow(1, [y]), device, userOptions=given
    )
    session.prepareDevice()
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({}, anchors))
    return anchors[y].tolist()


def observe(options, monkeypatch):
    """All that sessions with these options ask of the engine, and what their methods then do."""
    seen, original = [], Schedule.set
    model, device = (
        Model(half=True),
        popart.DeviceManager().createIpuModelDevice({"numIPUs": 2, "tilesPerIPU": 36}),
    )
    start = (model.builder.getModelProto(), popart.DataFlow(1, [model.y]))
    optimizer = popart.Adam({"lossScaling": (2.0, False)})
    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "set", lambda *a, **named: (seen.append(a[1:]), original(*a, **named)))
        session = popart.TrainingSession(*start, model.loss, optimizer, device, userOptions=options)
    seen.append(normalised(options))
    names = itertools.takewhile(bool, map(lib.ipu_option_at, itertools.count()))
    seen += [session._program.options.get(decode(option.name)) for option in names]
    session.prepareDevice()
    session.weightsFromHost()
    if options.getGlobalReplicationFactor() > session.replicationFactor:
        return seen  # it runs only with other instances
    x = batches(session.accumulationFactor, session.replicationFactor)
    run(session, x)
    step = popart.PyStepIO({"x": x}, session.initAnchorArrays())
    actions = [
        lambda: list(session._saved_values()),
        lambda: session.getCycleCount() >= 0,
        session.getRNGState,
        lambda: session.run("implicitPipeliningFwdOnly", step),
        lambda: popart.InferenceSession(*start, device, userOptions=options).writeWeights(
            popart.PyWeightsIO({})
        ),
    ]
    return seen + [outcome(action) for action in actions]


def test_the_table_has_every_field_once():
    fields = [field.name for field in dataclasses.fields(popart.SessionOptions) if field.repr]
    assert sorted(path for path, _ in TABLE if "." not in path) == sorted(fields)


BASELINES = {}


@pytest.mark.parametrize(("path", "status"), TABLE)
def test_a_field_does_what_the_table_says(path, status, monkeypatch):
    for name in ("POPLAR_ENGINE_OPTIONS", "POPART_CACHE_DIR", "POPXL_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    field, _, inner = path.partition(".")
    options = popart.SessionOptions(**NEEDS.get(field, {}))
    key = repr(NEEDS.get(field))
    before = BASELINES[key] = BASELINES.get(key) or observe(options, monkeypatch)
    owner, name = (getattr(options, field), inner) if inner else (options, field)
    setattr(owner, name, VALUES.get(path) or another(getattr(owner, name)))
    found = "refused"
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(ipusim.Error):
        warnings.simplefilter("always")
        found = "no effect" if observe(options, monkeypatch) == before else "modelled"
    if any(path in str(warning.message) for warning in caught):
        found = "warns"
    assert found == status


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"accumulationFactor": 2}, "only available when training"),
        ({"aliasZeroCopy": True}, "implicit recomputation"),
        ({"enableExplicitMainLoops": True}, "requires useHostCopyOps"),
        ({"replicatedGraphCount": 2, "ipus": 1}, "divisible by the replication factor"),
        ({"enablePipelining": True, "ipus": 2, **MANUAL}, r"depth \(batchesPerStep\)"),
        ({"batchSerializationSettings": popart.BatchSerializationSettings(-1)}, "Settings.factor"),
    ],
)
def test_invalid_combinations_are_refused_with_the_reason(fields, reason):
    with pytest.raises(popart.popart_exception, match=reason):
        Model().session(**fields)


def test_an_old_name_sets_the_field_that_replaced_it(capsys):
    options = popart.SessionOptions()
    options.defaultPrefetchBufferingDepth = 3
    assert options.defaultBufferingDepth == options.defaultPrefetchBufferingDepth == 3
    assert "deprecated" in capsys.readouterr().err
