import re

import numpy as np
import pytest
import torch
from numerics_support import run, train, transformer
from onnx import helper

import popart
import poptorch
import popxl
from command_support import ipusim, refusal, save_model, tensor
from ipusim import Error
from popxl import ops

HALF = np.float16


@pytest.fixture(autouse=True)
def compared(default_options, monkeypatch):
    monkeypatch.setenv("IPUSIM_CHECK_AGAINST", "float32")


def test_half_partials_are_found_and_float_ones_are_quiet(tmp_path, monkeypatch):
    monkeypatch.delenv("IPUSIM_CHECK_AGAINST")
    random = np.random.default_rng(0)
    widths = [16, 16, 65536, 16, 16]
    weights = {
        f"w{i}": (random.random(widths[i : i + 2]) / widths[i] * 2).astype(np.float32) for i in range(4)
    }
    names = ["x", "a", "b", "c", "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]], f"layer{i}") for i in range(4)]
    save_model(tmp_path / "m.onnx", nodes, [tensor("x", [64, 16])], [tensor("y", [64, 16])], weights)
    np.save(tmp_path / "x.npy", random.random((64, 16), np.float32))
    words = ["run", "m.onnx", "--input", "x.npy", "--half", "--check-against", "float32", "--partials"]
    words[2:2] = ["--tiles", 2, "--allow-oom"]  # a tile's share of the sum must be long
    text = refusal(tmp_path, *words, "half")
    assert re.search(r"an activation drifts in MatMul 'layer2'.*\n  Tensor  'c', f16\[64,16\]", text)
    assert "no drift past the tolerance in 4 tensors" in ipusim(tmp_path, *words, "float").stdout
    assert "no drift" in ipusim(tmp_path, *words, "half", "--check-tolerance", 0.9).stdout


def test_half_partials_that_cancel_are_found_on_a_whole_chip():
    random = np.random.default_rng(0)
    x = random.normal(100, 1, (16, 4096)).astype(HALF)
    weights = np.repeat([[1], [-1]], 2048, axis=0) * np.ones((1, 16))
    arrays = x, weights.astype(HALF)
    with pytest.raises(Error, match="drifts in matmul"):
        run(lambda a, b: ops.tanh(a @ b), *arrays, partialsTypeMatMuls="half")
    (y,) = run(lambda a, b: a @ b, *arrays)
    np.testing.assert_allclose(y, x.astype(float) @ weights, rtol=1e-3)


def test_a_pipelined_transformer_with_adam_is_quiet_until_its_gradients_underflow():
    assert train(transformer(2), ipus=2, steps=2, optimizer=poptorch.optim.AdamW).isfinite().all()
    with pytest.raises(poptorch.Error, match=r"a gradient drifts in linear gradient 'head' \(.*check_cost"):
        train(transformer(2), loss_scaling=1e-3)


def test_the_kinks_of_relu_are_allowed_for():
    model = transformer(4)
    for layer in model.layers:
        layer.activation = torch.nn.ReLU()
    assert train(model, steps=3).isfinite()


def test_the_first_op_is_named_with_its_error():
    x = np.linspace(0.1, 0.9, 1000).astype(HALF)
    with pytest.raises(Error, match=r"drifts in sub.*test_comparison\.py") as caught:
        run(lambda t: ops.exp(((t + 1024) - 1024) * 3), x)
    error = np.linalg.norm((x + HALF(1024) - HALF(1024)).astype(float) - x) / np.linalg.norm(x.astype(float))
    assert f"Error   {error:.3g} of its size" in str(caught.value)


def test_a_sum_that_cancels_is_no_drift():
    x = np.random.default_rng(0).standard_normal((8, 256)).astype(HALF)
    (mean,) = run(lambda t: ops.mean(t - ops.mean(t, 1, keepdims=True), 1), x)
    np.testing.assert_allclose(mean, 0, atol=1e-3)


def test_each_run_starts_from_the_programs_own_state():
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        buffer = popxl.remote_buffer((4,), popxl.float16, 1)
        remote, local = popxl.remote_variable(np.ones(4, HALF), buffer, 0), popxl.variable(np.ones(4, HALF))
        step = ops.host_load(source := popxl.h2d_stream((4,), popxl.float16))
        ops.remote_store(buffer, 0, total := ops.remote_load(buffer, 0) + step)
        local += step
        ops.host_store(sink := popxl.d2h_stream((4,), popxl.float16), total * local)
    with popxl.Session(ir, "ipu_hw") as session:
        session.run({source: np.ones(4, HALF)})
        session.write_variables_data({remote: np.full(4, 9, HALF), local: np.full(4, 4, HALF)})
        results = [session.run({source: np.ones(4, HALF)})[sink][0] for _ in range(2)]
    assert results == [50, 66]


def test_a_callback_is_asked_once_for_each_item():
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT16", [4]))
    y = builder.aiOnnx.mul([x, x])
    device = popart.DeviceManager().createIpuModelDevice({})
    session = popart.InferenceSession(builder.getModelProto(), popart.DataFlow(3, [y]), device)
    session.prepareDevice()
    items, results = iter(np.arange(12, dtype=HALF).reshape(3, 4)), []
    session.run(
        popart.PyStepIOCallback(
            lambda name, prefetch: next(items),
            lambda name: None,
            lambda name: (results.append(np.zeros(4, HALF)), results[-1])[1],
            lambda name: None,
        )
    )
    np.testing.assert_array_equal(np.concatenate(results), np.arange(12) ** 2)


def test_a_host_function_is_called_once():
    class Counter(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x + self.calls

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.on_host = poptorch.CPU(counter, "count")

        def forward(self, x):
            return self.on_host(x * 2) * 2

    counter, x = Counter(), torch.ones(3).half()
    program = poptorch.inferenceModel(Model(), poptorch.Options().deviceIterations(3))
    program.compile(x)
    counter.calls = 0
    assert program(x).tolist() == [6, 8, 10]
    assert counter.calls == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--check-against", "half"], "expected float32"), (["--check-tolerance", "0"], "a number above 0")],
)
def test_bad_values_are_refused(tmp_path, words, message):
    assert message in refusal(tmp_path, "run", "m.onnx", *words, status=2)
