"""Recurrent layers, control flow, batch statistics, dropout and CTC in PopART sessions, against PyTorch."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import torch
from torch.nn import functional

import popart

RNG = np.random.default_rng(0)
GRADIENT = popart.reservedGradientPrefix()


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def start(builder, anchors, loss=None, batches=1):
    common = {
        "fnModel": builder.getModelProto(),
        "dataFlow": popart.DataFlow(batches, anchors),
        "deviceInfo": popart.DeviceManager().createIpuModelDevice({"numIPUs": 1, "tilesPerIPU": 16}),
    }
    if loss:
        session = popart.TrainingSession(loss=loss, optimizer=popart.ConstSGD(0.1), **common)
    else:
        session = popart.InferenceSession(**common)
    session.prepareDevice()
    session.weightsFromHost()
    return session


def step(session, inputs):
    anchors = session.initAnchorArrays()
    session.run(popart.PyStepIO(inputs, anchors))
    return anchors


def add_inputs(builder, arrays):
    return [builder.addInputTensor(popart.TensorInfo(array)) for array in arrays]


def check_gradients(build, reference, *arrays):
    """Compares the result, and the gradient of a weighted sum of it with respect to each float array."""
    tensors = [torch.tensor(x, requires_grad=x.dtype == np.float32) for x in arrays]
    expected = reference(*tensors)
    weights = noise(*expected.shape)
    (expected * torch.tensor(weights)).sum().backward()
    builder = popart.Builder()
    names = add_inputs(builder, arrays)
    y = build(builder, *names)
    weighted = builder.aiOnnx.mul([y, builder.aiOnnx.constant(weights)])
    loss = builder.aiGraphcore.identityloss([weighted], popart.ReductionType.Sum)
    wanted = {GRADIENT + name: x.grad for name, x in zip(names, tensors, strict=True) if x.requires_grad}
    wanted[y] = expected.detach()
    actual = step(start(builder, list(wanted), loss), dict(zip(names, arrays, strict=True)))
    for name, value in wanted.items():
        np.testing.assert_allclose(actual[name], value.numpy(), rtol=1e-4, atol=2e-5, err_msg=name)


def test_lstm():
    def reference(x, w, b, state):
        (h, c), outputs = state, []
        for row in x:
            forget, admit, candidate, output = torch.cat([row, h], 1) @ w + b[:, None]
            c = forget.sigmoid() * c + admit.sigmoid() * candidate.tanh()
            h = output.sigmoid() * c.tanh()
            outputs.append(h)
        return torch.stack(outputs) + c

    arrays = noise(6, 3, 2), noise(4, 7, 5), noise(4, 5), noise(2, 3, 5)
    check_gradients(lambda b, *x: b.aiOnnx.add(b.aiGraphcore.lstm(list(x))), reference, *arrays)


def test_rnn_with_sequence_lengths():
    def reference(x, w, r, b, lengths, h):
        outputs = []
        for t, row in enumerate(x):
            runs = (t < lengths)[:, None]
            h = torch.where(runs, (row @ w[0].T + h @ r[0].T + sum(b[0].chunk(2))).tanh(), h)
            outputs.append(h * runs)
        return torch.stack(outputs) + h

    arrays = noise(5, 2, 3), noise(1, 4, 3), noise(1, 4, 4), noise(1, 8), np.int32([2, 5]), noise(1, 2, 4)
    check_gradients(lambda b, *x: b.aiOnnx.add(b.aiOnnx.rnn(list(x), 2)), reference, *arrays)


def test_gru():
    def reference(x, w, r, b, _, h):
        def reordered(gates):
            update, reset, candidate = gates.chunk(3)
            return torch.cat([reset, update, candidate])

        weights = [reordered(part) for part in (w[0], r[0], *b[0].chunk(2))]
        return torch.gru(x, h, weights, True, 1, 0.0, False, False, False)[0][:, None]

    arrays = noise(5, 2, 3), noise(1, 12, 3), noise(1, 12, 4), noise(1, 24), np.int32([5, 5]), noise(1, 2, 4)
    check_gradients(lambda b, *x: b.aiOnnx.gru(list(x), 2, linear_before_reset=1)[0], reference, *arrays)


def loop_of(builder, count, carried, shape, write_pass, outputs=1):
    """`write_pass` gives the body's outputs, from its builder, the condition and the carried tensor."""
    body = builder.createSubgraphBuilder()
    body.addInputTensor(popart.TensorInfo("INT64", []))
    holds = body.addInputTensor(popart.TensorInfo("BOOL", []))
    for output in write_pass(body, holds, body.addInputTensor(popart.TensorInfo("FLOAT", shape))):
        body.addOutputTensor(output)
    limits = [builder.aiOnnx.constant(np.array(value)) for value in (count, True)]
    return builder.aiOnnx.loop([*limits, carried], outputs, body)


@pytest.mark.parametrize("limit", [5, 1e9])
def test_loop_that_may_stop_early(limit):
    def build(builder, x, w):
        def write_pass(body, _, v):
            v = body.aiOnnx.add([v, body.aiOnnx.sigmoid([body.aiOnnx.matmul([v, w])])])
            total = body.aiOnnx.reducesum([v], keepdims=0)
            return body.aiOnnx.less([total, body.aiOnnx.constant(np.array(limit, np.float32))]), v, v

        return builder.aiOnnx.add(loop_of(builder, 6, x, [2, 3], write_pass, 2))

    def reference(v, w):
        rows = []
        while len(rows) < 6 and (not rows or v.sum() < limit):
            v = v + (v @ w).sigmoid()
            rows.append(v)
        return v + torch.stack(rows + [torch.zeros(2, 3)] * (6 - len(rows)))

    check_gradients(build, reference, noise(2, 3) / 10, noise(3, 3))


@pytest.mark.parametrize("condition", [True, False])
def test_branch_and_call(condition):
    def build(builder, x, w, flag):
        callee, taken, other = (builder.createSubgraphBuilder() for _ in range(3))
        callee.addOutputTensor(callee.aiOnnx.matmul([callee.addUntypedInputTensor(), w]))
        taken.addOutputTensor(taken.aiGraphcore.call([x], 1, callee)[0])
        other.addInputTensorFromParentGraph(x)
        other.addOutputTensor(other.aiOnnx.sin([x]))
        return builder.aiGraphcore.call(builder.aiOnnx.logical_if([flag], 1, other, taken), 1, callee)[0]

    check_gradients(
        build,
        lambda x, w, flag: (x @ w if flag else x.sin()) @ w,
        noise(2, 3),
        noise(3, 3),
        np.array(condition),
    )


def test_dropout_in_a_loop_has_a_mask_for_each_pass_and_its_gradient_the_same():
    builder = popart.Builder()
    ones = np.ones(4000, np.float32)
    (x,) = add_inputs(builder, [ones])
    (y,) = loop_of(builder, 2, x, [4000], lambda body, holds, v: (holds, body.aiOnnx.dropout([v], 1, 0.5)[0]))
    session = start(
        builder, [y, GRADIENT + x], builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum)
    )
    first, second = step(session, {x: ones}), step(session, {x: ones})
    assert abs((first[y] == 4).mean() - 0.25) < 0.03
    np.testing.assert_array_equal(first[GRADIENT + x], first[y])
    assert not np.array_equal(first[y], second[y])


def test_batch_norm_gradients():
    def build(builder, *inputs):
        statistics = [builder.addInitializedInputTensor(np.ones(3, np.float32)) for _ in range(2)]
        return builder.aiOnnx.batchnormalization([*inputs, *statistics], 5)[0]

    check_gradients(
        build,
        lambda x, *weights: functional.batch_norm(x, None, None, *weights, training=True),
        noise(4, 3, 5),
        noise(3),
        noise(3),
    )


def test_the_statistics_of_a_frozen_batch_norm_are_not_trained():
    builder, batch = popart.Builder(), noise(4, 3, 2)
    (x,) = add_inputs(builder, [batch])
    weights = [builder.addInitializedInputTensor(np.ones(3, np.float32)) for _ in range(4)]
    y = builder.aiOnnx.batchnormalization([x, *weights], 1)[0]
    session = start(builder, [y], builder.aiGraphcore.l1loss([y], 1))
    step(session, {x: batch})
    actual = {name: np.empty(3, np.float32) for name in weights}
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO(actual))
    assert [(value == 1).all() for value in actual.values()] == [False, False, True, True]


@pytest.mark.parametrize(("domain", "lost_freedom"), [("aiOnnx", 0), ("aiGraphcore", 1)])
def test_running_statistics(domain, lost_freedom):
    builder = popart.Builder()
    batches = noise(2, 4, 3, 2)
    (x,) = add_inputs(builder, batches[:1])
    weights = [builder.addInitializedInputTensor(np.ones(3, np.float32)) for _ in range(4)]
    y = getattr(builder, domain).batchnormalization([x, *weights], 5, momentum=0.75)[0]
    session = start(builder, [y], builder.aiGraphcore.l1loss([y], 1), batches=2)
    step(session, {x: batches})
    actual = {name: np.empty(3, np.float32) for name in weights[2:]}
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO(actual))
    expected = np.ones((2, 3))
    for batch in batches:
        expected = 0.75 * expected + 0.25 * np.stack(
            [batch.mean((0, 2)), batch.var((0, 2), ddof=lost_freedom)]
        )
    np.testing.assert_allclose(list(actual.values()), expected, rtol=1e-5)


@pytest.mark.parametrize(("reduction", "name"), [("Mean", "mean"), ("NoReduction", "none")])
def test_ctc_loss(reduction, name):
    def build(builder, x, *rest):
        inputs = [builder.aiOnnx.logsoftmax([x], axis=2), *rest]
        return builder.aiGraphcore.ctcloss(
            inputs, getattr(popart.ReductionType, reduction), blank=1, zeroInfinity=True
        )

    def reference(x, *rest):
        return functional.ctc_loss(x.log_softmax(2), *rest, blank=1, reduction=name, zero_infinity=True)

    labels = np.int32([[2, 2, 3], [0, 3, 0], [0, 0, 0], [3, 0, 0]])
    lengths = np.int32([7, 5, 4, 3]), np.int32([3, 2, 3, 0])  # no path gives the third
    check_gradients(build, reference, noise(7, 4, 4), labels, *lengths)


def test_a_wide_beam_finds_the_likeliest_labels():
    log_probabilities = torch.tensor(noise(4, 2, 3)).log_softmax(2).numpy()
    lengths = np.uint32([4, 3])
    builder = popart.Builder()
    names = add_inputs(builder, [log_probabilities, lengths])
    outputs = builder.aiGraphcore.ctcbeamsearchdecoder(names, 0, 32, 3)
    anchors = step(start(builder, outputs), dict(zip(names, [log_probabilities, lengths], strict=True)))
    for b, length in enumerate(lengths):
        chances = defaultdict(float)
        for path in itertools.product(range(3), repeat=length):
            labels = tuple(label for label, _ in itertools.groupby(path) if label)
            chances[labels] += np.exp(log_probabilities[range(length), b, path].sum())
        best = sorted(chances, key=chances.get, reverse=True)[:3]
        scores, counts, rows = (anchors[name][b] for name in outputs)
        assert [tuple(row[:count]) for row, count in zip(rows, counts, strict=True)] == best
        np.testing.assert_allclose(np.exp(scores), [chances[labels] for labels in best], rtol=1e-5)


def test_packed_sequences():
    def build(builder, data, offsets, lengths):
        callback = builder.createSubgraphBuilder()
        padded = callback.addUntypedInputTensor()
        callback.addOutputTensor(callback.aiOnnx.mul([padded, callback.aiOnnx.reducesum([padded], axes=[1])]))
        return builder.aiGraphcore.packedDataBlock(
            [data, offsets, lengths, offsets, lengths], [4], 10, 2, callback
        )

    def reference(data, _, lengths):
        return torch.cat([sequence * sequence.sum(0) for sequence in data.split(lengths.tolist())])

    check_gradients(build, reference, noise(10, 3), np.int32([0, 4, 5, 8]), np.int32([4, 1, 3, 2]))
