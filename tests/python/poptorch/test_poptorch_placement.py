"""Blocks, strategies and tensor locations keep a model's results, and change its memory."""

import copy
import pickle
import sys

import pytest
import torch
from poptorch_oracle import Calls

import poptorch
from poptorch import AutoStage, BeginBlock, Block, Liveness, Options, Stage, TensorLocationSettings

NAMES = "ABCD"
ACCUMULATION = 7


class Net(torch.nn.Module):
    def __init__(self, ipus=(), width=8, depth=1):
        super().__init__()
        torch.manual_seed(0)
        layers = [(torch.nn.Linear(width, width), torch.nn.Tanh()) for _ in range(len(NAMES) * depth)]
        self.parts = torch.nn.Sequential(
            *(torch.nn.Sequential(*sum(layers[n :: len(NAMES)], ())) for n in range(len(NAMES)))
        )
        for part, name, ipu in zip(self.parts, NAMES, ipus, strict=False):
            BeginBlock(part, name, ipu)

    def forward(self, x):
        return poptorch.identity_loss((self.parts(x) * x).sum(1), "mean")


def using(strategy=None, popart=None, **locations):
    options = Options().setExecutionStrategy(strategy or poptorch.PipelinedExecution())
    options.Training.gradientAccumulation(ACCUMULATION)
    for name, value in (popart or {}).items():
        options._Popart.set(name, value)
    for kind, location in locations.items():
        getattr(options.TensorLocations, f"set{kind}Location")(location)
    return options


def off_chip():
    return TensorLocationSettings().useOnChipStorage(False)


def sharded():
    return TensorLocationSettings().useReplicatedTensorSharding().minElementsForReplicatedTensorSharding(2)


def serial(liveness=Liveness.AlwaysLive):
    return poptorch.SerialPhasedExecution(*NAMES).setTensorsLiveness(liveness)


def in_pairs():
    strategy = poptorch.SerialPhasedExecution(
        [Stage("A"), Stage("B")], poptorch.Phase(Stage("C"), Stage("D"))
    )
    strategy.phase(0).ipus(0, 1)
    strategy.phase(1).ipus(0, 1)
    return strategy


ONE, ALTERNATE, FOUR, UNSTATED = (0, 0, 0, 0), (0, 1, 0, 1), (0, 1, 2, 3), (None,) * 4
PLACEMENTS = {
    "pipelined": (FOUR, using()),
    "stashed": (FOUR, using(popart={"autoRecomputation": 0})),
    "an IPU skipped": ((0, 0, 3, 3), using()),
    "auto increment": (ALTERNATE, using(poptorch.PipelinedExecution(AutoStage.AutoIncrement))),
    "listed": (UNSTATED, using(poptorch.PipelinedExecution(["A", "B"], Stage("C", "D")))),
    "sharded": (ALTERNATE, using(poptorch.ShardedExecution())),
    "recomputed": ((), using(popart={"autoRecomputation": 1})),
    "sliced": ((), using(popart={"batchSerializationSettings.factor": 2})),
    "off the chip": ((), using(Weight=off_chip(), Optimizer=off_chip(), Accumulator=off_chip())),
    "pipelined off the chip": (FOUR, using(Optimizer=off_chip())),
    "shards": ((0, 0, 1, 1), using(Weight=sharded(), Optimizer=sharded()).replicationFactor(2)),
    **{liveness.name: (ONE, using(serial(liveness))) for liveness in Liveness},
    "separate backward": (ONE, using(serial().useSeparateBackwardPhase())),
    "phases of two stages": (UNSTATED, using(in_pairs())),
    "parallel phases": (ALTERNATE, using(poptorch.ParallelPhasedExecution(*NAMES))),
    "parallel, off the chip": (
        ALTERNATE,
        using(poptorch.ParallelPhasedExecution(*NAMES).sendTensorsOffChipAfterFwd()),
    ),
}


def with_momentum(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)


@pytest.mark.parametrize("name", PLACEMENTS)
def test_training_follows_the_cpu(name):
    ipus, options = PLACEMENTS[name]
    model, reference = Net(ipus), Net(ipus)
    trainer, optimizer = (
        poptorch.trainingModel(model, options, with_momentum(model)),
        with_momentum(reference),
    )
    for x in torch.randn(2, 2 * ACCUMULATION * options.replication_factor, 8):
        trainer(x)
        optimizer.zero_grad()
        reference(x).backward()
        optimizer.step()
    trainer.destroy()
    torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["pipelined", "auto increment", "OffChipAfterEachPhase", "parallel phases"])
def test_inference_follows_the_cpu(name):
    ipus, options = PLACEMENTS[name]
    options = options.clone().deviceIterations(4)
    options.Training.gradientAccumulation(1)
    model, x = Net(ipus).parts, torch.randn(8, 8)
    torch.testing.assert_close(poptorch.inferenceModel(model, options)(x), model(x))


def peak_bytes(ipus, options, width, rows):
    """Of each IPU, without code. Four tiles make the figures large and the compilation short."""
    model = Net(ipus, width, depth=2)
    trainer = poptorch.trainingModel(model, options, with_momentum(model))
    trainer.compile(torch.ones(rows * ACCUMULATION * options.replication_factor, width))
    return [ipu["total_bytes"] - ipu["code_bytes"] for ipu in trainer._program.session.profile()["memory"]]


WEIGHTS, ACTIVATIONS = (128, 2), (16, 1024)


@pytest.mark.parametrize(
    ("ipus", "size", "plain", "saving", "share"),
    [
        (ONE, WEIGHTS, using(), using(serial()), 0.6),
        (ONE, WEIGHTS, using(), using(Optimizer=off_chip()), 0.85),
        (ONE, WEIGHTS, using().replicationFactor(2), using(Optimizer=sharded()).replicationFactor(2), 0.95),
        (ONE, ACTIVATIONS, using(), using(popart={"autoRecomputation": 1}), 0.9),
        (
            ONE,
            ACTIVATIONS,
            using(serial(), Activation=TensorLocationSettings()),
            using(serial(Liveness(3))),
            0.9,
        ),
        (FOUR, ACTIVATIONS, using(popart={"autoRecomputation": 0}), using(), 0.7),
    ],
)
def test_memory_falls(ipus, size, plain, saving, share, monkeypatch):
    monkeypatch.setenv("POPTORCH_SMALL_IPU_MODEL", "1")
    assert peak_bytes(ipus, saving, *size)[0] < share * peak_bytes(ipus, plain, *size)[0]


def test_a_memory_proportion_holds_for_its_own_ipu(monkeypatch):
    monkeypatch.setenv("POPTORCH_SMALL_IPU_MODEL", "1")
    usual, tuned = (
        peak_bytes((0, 0, 1, 1), using().setAvailableMemoryProportion(shares), 256, 256)
        for shares in ({}, {"IPU1": 0.05})
    )
    assert tuned[0] == usual[0]
    assert tuned[1] < usual[1]


def test_a_pipeline_that_is_too_shallow_lists_its_stages():
    options = Options().deviceIterations(3)
    with pytest.raises(
        poptorch.Error, match=r"(?s)deviceIterations must .* \(4\).*It is 3.*IPU 3: Block 'D'"
    ):
        poptorch.inferenceModel(Net(FOUR), options).compile(torch.ones(3, 8))
    with pytest.raises(poptorch.Error, match=r"gradientAccumulation must .* \(7\)"):
        poptorch.trainingModel(Net(FOUR), options).compile(torch.ones(3, 8))


def test_a_return_to_an_earlier_stage_is_refused_with_the_remedy(capsys):
    with pytest.raises(poptorch.Error, match="consumed in an earlier pipeline stage"):
        poptorch.trainingModel(Net(ALTERNATE), using()).compile(torch.ones(ACCUMULATION, 8))
    assert "AutoIncrement" in capsys.readouterr().err


def test_stages_without_ops_need_no_iterations():
    model, x = Net((0, 0, 3, 3)).parts, torch.randn(2, 8)
    torch.testing.assert_close(poptorch.inferenceModel(model, Options().deviceIterations(2))(x), model(x))


@pytest.mark.parametrize(
    ("ipu", "options", "message"),
    [
        (-1, Options(), "not there"),
        (64, Options(), "not there"),
        (2, Options(), "must reserve a minimum of 4"),
        (3, Options().useIpuId(64), r"useIpuId\(64\) has 2"),
        (1, Options().replicationFactor(64), r"Too many IPUs requested \(128\)"),
        (1, Options().setExecutionStrategy(poptorch.ParallelPhasedExecution("far")), "even phases"),
        (None, Options().setExecutionStrategy(poptorch.SerialPhasedExecution("far")), "has no IPU"),
    ],
)
def test_a_block_that_cannot_be_placed_is_named_with_its_line(ipu, options, message):
    model, line = BeginBlock(torch.nn.Tanh(), "far", ipu), sys._getframe().f_lineno
    with pytest.raises(poptorch.Error, match=message) as caught:
        poptorch.inferenceModel(model, options).compile(torch.ones(64))
    assert f"Block 'far' (test_poptorch_placement.py:{line})" in str(caught.value)


def test_an_op_after_a_block_is_refused_and_the_next_capture_is_clean():
    def forward(x):
        with Block(ipu_id=0):
            x = x + 1
        return x * 2

    assert forward(1) == 4
    with pytest.raises(poptorch.Error, match=r"(?s)No active Block.*The op is .*mul"):
        poptorch.inferenceModel(Calls(forward))(torch.ones(1))
    assert poptorch.inferenceModel(Calls(lambda x: x * 2))(torch.ones(1)) == 2


def test_automatic_ids_count_the_blocks_without_one_in_each_capture():
    hooked = BeginBlock(torch.nn.Tanh())

    @poptorch.BlockFunction()
    def double(x):
        return x * 2

    def forward(x):
        Block.start("named")
        return double(hooked(hooked(x + 1)))

    strategy = poptorch.ShardedExecution(["named", "0"], "1")
    for _ in range(2):
        model = poptorch.inferenceModel(Calls(forward), Options().setExecutionStrategy(strategy))
        torch.testing.assert_close(model(torch.ones(1)), forward(torch.ones(1)))
        assert model._program.device.numIpus == 2


def test_blocks_survive_copies_until_they_are_removed():
    model = Net(FOUR)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert "(3): BeginBlock(user_id=D, ipu_id=3) Sequential(" in poptorch.module_repr(other)
    with pytest.raises(poptorch.Error, match="already been assigned to a block"):
        BeginBlock(model.parts[0])
    poptorch.removeBlocks(model)
    assert poptorch.module_repr(model) == repr(model)
