"""The table in docs/poptorch-options.md says what calling each of the options' methods does."""

import contextlib
import itertools
import operator
import re
import warnings
from pathlib import Path

import pytest
import torch

import ipusim
import poptorch
from ipusim._library import decode, lib
from ipusim._schedule import Schedule

DOCUMENT = (Path(__file__).parents[3] / "docs" / "poptorch-options.md").read_text()
ROWS = re.findall(r"^\| (modelled|no effect|warns|refused) \|([^|]*)\|", DOCUMENT, re.MULTILINE)
TABLE = [(path, status) for status, paths in ROWS for path in re.findall(r"`([\w.]+)`", paths)]
PARTS = ("Distributed", "Jit", "Precision", "TensorLocations", "Training", "_Popart")
OFF_CHIP = poptorch.TensorLocationSettings().useOnChipStorage(False)
ARGUMENTS = {
    **dict.fromkeys(("deviceIterations", "gradientAccumulation", "maxRepeatLogs", "randomSeed"), (2,)),
    **dict.fromkeys(("broadcastBuffers", "showCompilationProgressBar", "traceModel"), (False,)),
    **dict.fromkeys(("appendToLocationExcludes", "enableExecutableCaching", "enableProfiling"), ("name",)),
    **dict.fromkeys(("logDir", "modelName"), ("name",)),
    **dict.fromkeys(("disable", "disableModuleNamescope", "useOfflineIpuTarget"), ()),
    **{f"set{kind}Location": (OFF_CHIP,) for kind in ("Accumulator", "Activation", "Optimizer", "Weight")},
    "accumulationAndReplicationReductionType": (poptorch.ReductionType.Sum,),
    "anchorTensor": ("a", "layer.weight"),
    "configureProcessId": (0, 2),
    "connectionType": (poptorch.ConnectionType.OnDemand,),
    "inputReplicaGrouping": (2, poptorch.CommGroupType.Consecutive),
    "numIOTiles": (32,),
    "outputMode": (poptorch.OutputMode.All,),
    "replicationFactor": (2,),
    "set": ("autoRecomputation", 1),
    "setAvailableMemoryProportion": ({"IPU0": 0.2},),
    "setEngineOptions": ({"debug.nanOverflowMode": "true"},),
    "setEnvVarNames": ("PROCESSES", "PROCESS"),
    "setExecutionStrategy": (poptorch.SerialPhasedExecution("A"),),
    "setMeanAccumulationAndReplicationReductionStrategy": (poptorch.MeanReductionStrategy.Running,),
    "setPartialsType": (torch.half,),
    "setPatterns": ({"InPlace": False},),
    "sourceLocationExcludes": (["name"],),
    "syncPattern": (poptorch.SyncPattern.ReplicaAndLadder,),
    "updatableNamedBuffers": (["count"],),
    "useIpuId": (5,),
}
# What else must be set for an option to be valid, or to matter.
NEEDS = {
    "autoRoundNumIPUs": lambda options: options.replicationFactor(3),
    "broadcastBuffers": lambda options: options.replicationFactor(2).broadcastBuffers(True),
    "inputReplicaGrouping": lambda options: options.replicationFactor(2),
    "modelName": lambda options: options.enableProfiling(),
}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = poptorch.BeginBlock(torch.nn.Linear(2, 2, dtype=torch.half), "A", 0)
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        self.count += 1
        return poptorch.identity_loss(self.layer(x), "sum")


def outcome(action):
    try:
        return repr(action())
    except (ipusim.Error, AssertionError) as error:
        return str(error)


def observe(options, monkeypatch, capsys):
    """All that a model with these options asks of the engine, and what its methods then do."""
    seen, original, model = [], Schedule.set, Model()
    optimizer = poptorch.optim.SGD(model.parameters(), lr=0.1, loss_scaling=2.0)
    trainer, x = poptorch.trainingModel(model, options.clone(), optimizer), torch.ones(6, 2, dtype=torch.half)
    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "set", lambda *a, **named: (seen.append(a[1:]), original(*a, **named)))
        trainer.compile(x)
    optimizer.param_groups[0]["unexpected"] = 1
    trainer.setOptimizer(optimizer)
    program = trainer._program
    names = itertools.takewhile(bool, map(lib.ipu_option_at, itertools.count()))
    seen += [program.options.get(decode(option.name)) for option in names]
    seen += [repr(program.device), program.device.id, trainer.isAttachedToDevice()]
    seen += [trainer._plan.output_kind, "unexpected" in capsys.readouterr().err]
    actions = [
        lambda: trainer(x),
        lambda: trainer.getAnchoredTensor("a"),
        trainer.copyNamedBuffersToDevice,
        trainer.cycleCount,
        lambda: [step.program.name for step in program.session.report().execution.steps],
        trainer.destroy,
    ]
    return seen + [outcome(action) for action in actions]


def test_the_table_has_every_option_once():
    options = poptorch.Options()
    owners = {"": options} | {f"{part}.": getattr(options, part) for part in PARTS}
    others = {"clone", "createOrSet", "defaultOutputMode", "deleteIfExists", "exists", "toDict"}
    methods = {
        prefix + name
        for prefix, owner in owners.items()
        for name, member in vars(type(owner)).items()
        if callable(member) and not name.startswith("_") and name not in others
    }
    assert sorted(path for path, _ in TABLE) == sorted(methods - {"from_json", "loadFromFile"})


BASELINES = {}


@pytest.mark.parametrize(("path", "status"), TABLE)
def test_an_option_does_what_the_table_says(path, status, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROCESSES", "2")
    name, options = path.rpartition(".")[2], poptorch.Options()
    NEEDS.get(name, id)(options.broadcastBuffers(False))
    key = repr(options)
    before = BASELINES[key] = BASELINES.get(key) or outcome(lambda: observe(options, monkeypatch, capsys))
    operator.attrgetter(path)(options)(*ARGUMENTS.get(name, (True,)))
    found = "refused"
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(ipusim.Error):
        warnings.simplefilter("always")
        found = "no effect" if repr(observe(options, monkeypatch, capsys)) == before else "modelled"
    if any(warning.category is ipusim.NotModelledWarning for warning in caught):
        found = "warns"
    assert found == status
