"""PopART's optimizers against PyTorch's."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch
from popart_training import WEIGHTS, Lamb, Trainer, initial, inputs, options_with, parameters, reference
from torch import optim

import popart

L2 = {"weight_decay_mode": popart.WeightDecayMode.L2Regularization}
SEPARATE = {"accumulatorAndMomentum": popart.SGDAccumulatorAndMomentum.Separate}
MOMENTUM = {"defaultMomentum": 0.8}
NESTEROV = {"defaultMomentum": 0.8, "nesterov": True, "defaultVelocityScaling": 4}
adam, adaptive = partial(popart.Adam, **L2), partial(popart.Adaptive, **L2)
modes, kinds = popart.AdamMode, popart.AdaptiveMode

# Ours, its further values, and PyTorch's.
CASES = {
    "sgd": (popart.SGD, {}, optim.SGD),
    "combined": (popart.SGD, MOMENTUM | {"defaultVelocityScaling": 4}, partial(optim.SGD, momentum=0.8)),
    "separate": (partial(popart.SGD, **SEPARATE), MOMENTUM, partial(optim.SGD, momentum=0.8)),
    "nesterov": (popart.SGD, NESTEROV, partial(optim.SGD, momentum=0.8, nesterov=True)),
    "separate nesterov": (
        partial(popart.SGD, **SEPARATE),
        NESTEROV,
        partial(optim.SGD, momentum=0.8, nesterov=True),
    ),
    "adam": (adam, {}, partial(optim.Adam, eps=1e-6)),
    "scaled adam": (partial(adam, scaled_optimizer_state=True), {}, partial(optim.Adam, eps=1e-6)),
    "adamw": (popart.Adam, {}, partial(optim.AdamW, eps=1e-6)),
    "adamax": (
        partial(adam, mode=modes.AdaMax, scaled_optimizer_state=True),
        {"defaultEps": 1e-9},
        partial(optim.Adamax, eps=1e-9),
    ),
    "lamb": (partial(popart.Adam, mode=modes.Lamb), {"defaultMaxWeightNorm": 2}, partial(Lamb, max_norm=2)),
    "lamb no bias": (partial(popart.Adam, mode=modes.LambNoBias), {}, partial(Lamb, corrects=False)),
    "adagrad": (partial(adaptive, mode=kinds.AdaGrad), {}, partial(optim.Adagrad, eps=1e-6)),
    "rmsprop": (adaptive, MOMENTUM, partial(optim.RMSprop, eps=1e-6, momentum=0.8)),
    "centered": (
        partial(adaptive, mode=kinds.CenteredRMSProp),
        {},
        partial(optim.RMSprop, eps=1e-6, centered=True),
    ),
    "adadelta": (partial(adaptive, mode=kinds.AdaDelta), {}, partial(optim.Adadelta, rho=0.99)),
}


def ours(case, is_constant=False, rate=0.02, loss_scale=8, **arguments):
    kind, values, _ = CASES[case]
    values = {"defaultLearningRate": rate, "defaultWeightDecay": 0.1, "lossScaling": loss_scale} | values
    return kind({key: (value, is_constant) for key, value in values.items()}, **arguments)


def theirs(case):
    return CASES[case][2](parameters(), lr=0.02, weight_decay=0.1)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("case", CASES)
def test_follows_pytorch_through_a_change_of_rate_and_loss_scale(case):
    x = inputs(4)
    trainer = Trainer(ours(case), batches=2)
    trainer.run(x[:2])
    trainer.session.updateOptimizerFromHost(ours(case, rate=0.05, loss_scale=100))
    trainer.run(x[2:])
    optimizer = theirs(case)

    def change_rate(index, _weights):
        optimizer.param_groups[0]["lr"] = 0.02 if index < 2 else 0.05

    assert_close(trainer.weights(), reference(optimizer, x[:, None], before_step=change_rate))


@pytest.mark.parametrize("case", ["nesterov", "scaled adam", "lamb", "rmsprop"])
def test_constants_give_the_same_float16_weights(case):
    trainers = [Trainer(ours(case, constant), batches=3, dtype=np.float16) for constant in (False, True)]
    for trainer in trainers:
        trainer.run(inputs(3, np.float16))
    np.testing.assert_array_equal(trainers[0].weights(), trainers[1].weights())
    np.testing.assert_allclose(trainers[0].weights(), reference(theirs(case), inputs(3)[:, None]), atol=0.02)


@pytest.mark.parametrize("strategy", [None, *popart.MeanReductionStrategy])
@pytest.mark.parametrize("case", ["combined", "separate"])
def test_accumulates_and_reduces_in_a_replicated_pipeline(case, strategy):
    options = options_with(4, 2, virtualGraphMode=popart.VirtualGraphMode.Manual, enablePipelining=True)
    if strategy:
        options.accumulationAndReplicationReductionType = popart.ReductionType.Mean
        options.meanAccumulationAndReplicationReductionStrategy = strategy
    x = inputs(16)
    trainer = Trainer(ours(case), options, batches=2)
    trainer.run(x)
    assert_close(trainer.weights(), reference(theirs(case), np.split(x, 2), 1 / 8 if strategy else 1))


def test_a_pipeline_without_accumulation_updates_after_each_micro_batch():
    options = options_with(virtualGraphMode=popart.VirtualGraphMode.Manual, enablePipelining=True)
    trainer = Trainer(ours("adam"), options, batches=4, anchors=[f"Gradient___{name}" for name in WEIGHTS])
    gradients = trainer.run(inputs(4))

    def use_stale_gradients(index, weights):
        for name, weight in zip(WEIGHTS, weights, strict=True):
            weight.grad = torch.tensor(gradients[f"Gradient___{name}"][index] / 8)

    assert_close(trainer.weights(), reference(theirs("adam"), [[]] * 4, before_step=use_stale_gradients))


@pytest.mark.parametrize("accumulation", [1, 2])
@pytest.mark.parametrize("case", ["combined", "lamb"])
def test_clips_across_ipus_and_shards(case, accumulation):
    sharded = popart.TensorLocation(popart.TensorStorage.OffChip, popart.ReplicatedTensorSharding.On)
    options = options_with(accumulation, 2, virtualGraphMode=popart.VirtualGraphMode.Manual)
    options.optimizerStateTensorLocationSettings = popart.TensorLocationSettings(sharded, 2, 2)
    options.accumulatorTensorLocationSettings = popart.TensorLocationSettings(popart.TensorStorage.OffChip)
    x = inputs(6 * accumulation)
    clips = [popart.ClipNormSettings.clipAllWeights(0.1)]
    trainer = Trainer(ours(case, clip_norm_settings=clips), options, batches=3)
    trainer.run(x)
    expected = reference(theirs(case), np.split(x, 3), 1, lambda _, w: torch.nn.utils.clip_grad_norm_(w, 0.1))
    assert_close(trainer.weights(), expected)


def test_a_weight_has_values_of_its_own():
    optimizer = popart.SGD({"defaultLearningRate": (0.1, True), "defaultWeightDecay": (0.2, True)})
    optimizer.insertSpecific("w1", {"learningRate": (0.5, False), "momentum": (0.5, True)})
    trainer = Trainer(optimizer, batches=3, anchors=["UpdatedVar___w1"])
    updated = trainer.run(inputs(3))["UpdatedVar___w1"]
    first, second = parameters()
    groups = [{"params": [first]}, {"params": [second], "lr": 0.5, "momentum": 0.5}]
    assert_close(
        trainer.weights(), reference(optim.SGD(groups, lr=0.1, weight_decay=0.2), inputs(3)[:, None])
    )
    np.testing.assert_array_equal(updated[-1], trainer.weights()[1])


def test_the_combined_velocity_is_saved_a_step_ahead(tmp_path):
    values = {
        "defaultMomentum": 0.5,
        "defaultDampening": 0.25,
        "defaultWeightDecay": 0.1,
        "defaultVelocityScaling": 4,
    }
    trainer = Trainer(
        popart.SGD({key: (value, True) for key, value in values.items()}), anchors=["Gradient___w0"]
    )
    velocity = 0.75 * (trainer.run(inputs(1))["Gradient___w0"] + 0.1 * initial()[0])
    trainer.session.modelToHost(str(tmp_path / "saved.onnx"))
    saved = {
        t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(tmp_path / "saved.onnx").graph.initializer
    }
    assert_close(saved["w0"], initial()[0] - 0.1 * velocity)
    assert_close(saved["Accl___w0"], 4 * (0.5 * velocity + 0.75 * 0.1 * saved["w0"]))


def test_scaled_state_resumes_under_another_loss_scale(tmp_path):
    x, path = inputs(4), str(tmp_path / "saved.onnx")
    first = Trainer(ours("scaled adam"), batches=2)
    first.run(x[:2])
    first.session.modelToHost(path)
    second = Trainer(ours("scaled adam", loss_scale=512), batches=2, saved=path)
    second.run(x[2:])
    assert_close(second.weights(), reference(theirs("scaled adam"), x[:, None]))


def test_an_incompatible_optimizer_is_refused_and_changes_nothing():
    trainer = Trainer(popart.SGD({"defaultLearningRate": (0.1, False)}))
    rate = {"defaultLearningRate": (9, False)}
    specific = popart.SGD(rate)
    specific.insertSpecific("w0", {})
    for reason, optimizer in {
        "It is 'adam'": popart.Adam(rate),
        "'learning-rate' must not be constant": popart.ConstSGD(0.1),
        "'momentum' is the constant 0": popart.SGD(rate | {"defaultMomentum": (0.5, True)}),
        "Clip norm settings": popart.SGD(rate, [popart.ClipNormSettings.clipAllWeights(1)]),
        "1 particular weights": specific,
    }.items():
        with pytest.raises(popart.popart_exception, match=f"not a valid replacement.*{reason}"):
            trainer.session.updateOptimizerFromHost(optimizer)
    trainer.run(inputs(1))
    assert_close(trainer.weights(), reference(optim.SGD(parameters(), lr=0.1), [inputs(1)]))


@pytest.mark.parametrize(
    ("values", "clipped", "reason"),
    [
        ({"learningRate": (1, True)}, [], "Invalid SGD key, learningRate"),
        ({"defaultLearningRate": 1}, [], "must be a tuple"),
        ({"defaultLearningRate": (0, True)}, [], "Constant, zero learning rate in SGD"),
        ({"defaultMomentum": (-1, True)}, [], "Negative momentum"),
        ({"defaultMomentum": (np.nan, True)}, [], "must be a finite"),
        ({"lossScaling": (0, False)}, [], "Loss scaling cannot be 0"),
        ({"nesterov": (True, True), "defaultDampening": (0.5, True)}, [], "dampening of 0"),
        ({}, [["x"]], "'x' cannot be clipped"),
        ({}, [["w0"], ["w0", "w1"]], "'w0' is in two groups"),
    ],
)
def test_bad_values_are_refused(values, clipped, reason):
    with pytest.raises(popart.popart_exception, match=reason):
        Trainer(popart.SGD(values, [popart.ClipNormSettings.clipWeights(names, 1) for names in clipped]))


def test_each_group_of_replicas_trains_its_own_weight():
    start, x = np.float32([[1, 2], [5, 7]]), np.arange(8, dtype=np.float32).reshape(4, 2)
    builder = popart.Builder()
    pairs = popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Consecutive, 2))
    factors = [
        builder.addInputTensor("FLOAT", [2], "x"),
        builder.addInitializedInputTensor(start, pairs, "w"),
    ]
    loss = builder.aiGraphcore.identityloss([builder.aiOnnx.mul(factors)], popart.ReductionType.Sum)
    session = popart.TrainingSession(
        fnModel=builder.getModelProto(),
        dataFlow=popart.DataFlow(1, {"w": popart.AnchorReturnType("All")}),
        loss=loss,
        optimizer=ours("combined"),
        deviceInfo=popart.DeviceManager().createIpuModelDevice({"numIPUs": 4, "tilesPerIPU": 4}),
        userOptions=options_with(replicas=4),
    )
    session.prepareDevice()
    session.weightsFromHost()
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO({"x": x}, anchors))
    assert_close(anchors["w"][::2], start - 0.02 * (x[::2] + x[1::2] + 0.1 * start))


def test_a_weight_among_the_inputs_is_not_read():
    trainer = Trainer(ours("sgd"))
    trainer.session.run(popart.PyStepIO({"x": inputs(1), "w0": np.zeros_like(initial()[0])}, {}))
    assert_close(trainer.weights(), reference(theirs("sgd"), [inputs(1)]))


@pytest.mark.parametrize(("case", "steps"), [("sgd", 1), ("combined", 2), ("rmsprop", 3), ("adamw", 6)])
def test_an_update_is_one_step_for_each_tensor_that_it_changes(case, steps):
    """Adam's two corrections of bias are scalar steps of their own."""
    programs = Trainer(ours(case), dtype=np.float16).session.getReport().compilation.programs
    assert sum("update" in program.name and "w0" in program.name for program in programs) == steps
