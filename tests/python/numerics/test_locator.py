import re
import textwrap

import numpy as np
import pytest
import torch
from numerics_support import run, train, transformer
from onnx import helper

import poptorch
import popxl
from command_support import ipusim, profile, refusal, save_model, save_network, tensor
from ipusim import Error
from popxl import ops

HALF = np.float16


@pytest.fixture(autouse=True)
def checked(default_options, monkeypatch):
    monkeypatch.setenv("IPUSIM_CHECK_NUMERICS", "true")


def test_an_overflow_in_the_forward_pass_of_layer_7():
    model = transformer()
    with torch.no_grad():
        model.layers[7].up.weight *= 60000
    with pytest.raises(poptorch.Error) as caught:
        train(model, ipus=2)
    text = str(caught.value)
    assert re.search(r"float16 overflow in linear 'layers\.7\.up' \(.*check_cost\.py:\d+\)", text)
    assert "'layers.7.up/linear'" in text
    assert "IPU 1, step 1 of this op in run 1" in text
    weight = model.layers[7].up.weight
    assert f"'layers.7.up.weight', f16[32,128]: from {weight.min():.5g} to {weight.max():.5g}" in text


def test_an_overflow_in_the_backward_pass_of_layer_7():
    model = transformer()
    layer = model.layers[7]
    with torch.no_grad():
        layer.up.weight *= 1e-4
        layer.up.bias.zero_()
        layer.down.weight *= 60000
    with pytest.raises(poptorch.Error, match=r"float16 overflow in linear gradient 'layers\.7\.down'"):
        train(model, loss_scaling=60000)


def ending_in(value, dtype=np.float32):
    """Of a size that leaves the last tile a short block."""
    x = np.ones((131, 67), dtype)
    x[-1, -1] = value
    return x


@pytest.mark.parametrize(
    ("build", "x", "fault"),
    [
        (lambda x: x * x, ending_in(300, HALF), "float16 overflow in mul"),
        (lambda x: x * x * -1, ending_in(-300, HALF), "float16 overflow in mul"),
        (lambda x: x * 2, ending_in(65504, HALF), "float16 overflow in mul"),
        (lambda x: x @ x.T, ending_in(300, HALF), "float16 overflow in matmul"),
        (lambda x: ops.sum(x + 9), ending_in(1, HALF), "float16 overflow in sum"),
        (lambda x: ops.cast(x, popxl.float16), ending_in(-1e6), "float16 overflow in cast"),
        (
            lambda x: ops.pow2scale_cast_to_fp8(x, popxl.constant(0), popxl.float8_143),
            ending_in(300),
            "float8 overflow",
        ),
        (lambda x: 1 / x, ending_in(0), "division by zero gave infinity in div"),
        (lambda x: ops.sqrt(x), ending_in(-1), "invalid operation gave NaN in sqrt"),
        (lambda x: x + 1, ending_in(np.nan), "an input holds NaN in add"),
    ],
)
def test_one_bad_element_is_found(build, x, fault):
    with pytest.raises(Error, match=fault) as caught:
        run(build, x)
    assert "test_locator.py" in str(caught.value)


def test_masks_and_limits_that_are_passed_on_are_no_fault():
    scores, mask = np.full((4, 4), -100, HALF), np.triu(np.full((4, 4), -65504, HALF), 1)
    soft, _, _ = run(
        lambda x, low, lowest: (ops.softmax(x + low + low, 1), x + lowest, ops.abs(low)),
        *(scores, mask, np.where(mask, -np.inf, 0).astype(HALF)),
    )
    np.testing.assert_array_equal(soft[1], [0.5, 0.5, 0, 0])


def test_half_partials_that_overflow_and_come_back_are_found():
    left = np.repeat(np.array([[200, -200]], HALF), 2048, axis=1)
    right = np.full((4096, 1), 200, HALF)
    assert run(lambda a, b: a @ b, left, right)[0] == 0
    with pytest.raises(Error, match="float16 overflow in matmul"):
        run(lambda a, b: a @ b, left, right, partialsTypeMatMuls="half")


@pytest.mark.parametrize("seed", range(6))
def test_the_range_of_a_view_is_that_of_its_elements(seed):
    random = np.random.default_rng(seed)
    x = random.standard_normal(random.integers(20, 70, 3)).astype(np.float32)
    steps = random.choice([-3, -1, 1, 2, 7], 3)
    index = tuple(slice(*(3, -2)[:: np.sign(step)], int(step)) for step in steps)
    with pytest.raises(Error) as caught:
        run(lambda t: ops.log(t[index].transpose((2, 0, 1))), x)
    assert f"from {x[index].min():.5g} to {x[index].max():.5g}" in str(caught.value)
    assert f", {(x[index] < 0).sum():,} NaN" in str(caught.value)


def test_a_loop_names_its_step_its_call_and_what_it_overwrote():
    def square(x: popxl.TensorByRef):
        ops.var_updates.copy_var_update_(x, x * x)

    def build(x):
        graph = popxl.gcg().ir.create_graph(square, x)
        ops.call(graph, x)
        return ops.repeat(popxl.gcg().ir.create_graph(lambda y: (ops.call(graph, y), y)[1], x), 9, x)

    with pytest.raises(Error, match=r"(?s)step 4 of this op.*Within  call.*test_locator.*from 256 to 256"):
        run(build, np.full(3, 2, HALF))


def test_the_command_names_the_batch_and_the_ipu(tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["a"]), helper.make_node("Exp", ["a"], ["y"], name="grow")]
    save_model(tmp_path / "m.onnx", nodes, [tensor("x", [512])], [tensor("y", [512])])
    x = np.zeros((8, 512), np.float32)
    x[5, 7] = 12
    np.save(tmp_path / "x.npy", x)
    words = ["run", "m.onnx", "--input", "x.npy", "--iterations", 8, "--ipus", 2, "--check-numerics"]
    assert "no overflow or NaN" in ipusim(tmp_path, *words).stdout
    text = refusal(tmp_path, *words, "--half")
    for part in ("float16 overflow in Exp 'grow'", "'y', f16[512]", "IPU 1, step 6 ", "from 0 to 12"):
        assert part in text
    x[2, 0] = np.nan
    np.save(tmp_path / "x.npy", x)
    assert "NaN came from the host" in refusal(tmp_path, *words)


def test_checks_change_no_bit_cycle_or_byte(tmp_path, monkeypatch):
    monkeypatch.delenv("IPUSIM_CHECK_NUMERICS")
    save_network(tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((12, 5, 48), np.float32))
    words = ["run", "m.onnx", "--input", "x.npy", "--shape", "5x48", "--half", "--stochastic-rounding"]
    words += ["--ipus", 3, "--replicas", 2, "--iterations", 6, "--in-place", "--strict", "--output"]
    plain = profile(tmp_path, *words, "plain.npy")
    assert profile(tmp_path, *words, "checked.npy", "--check-numerics", "--check-against", "float32") == plain
    np.testing.assert_array_equal(np.load(tmp_path / "checked.npy"), np.load(tmp_path / "plain.npy"))


def test_a_clean_script_lists_its_extremes(tmp_path, monkeypatch):
    monkeypatch.delenv("IPUSIM_CHECK_NUMERICS")
    script = """
        import numpy as np, popxl
        ir = popxl.Ir()
        with ir.main_graph:
            x = popxl.variable(np.array([1, 1e-2, 1e-5, 0], np.float16))
            large = x * 32752
            small = x * 1e-3
            for y in (large, small):
                popxl.ops.host_store(popxl.d2h_stream(y.shape, y.dtype), y)
        with popxl.Session(ir, "ipu_hw") as session:
            session.run()
    """
    (tmp_path / "s.py").write_text(textwrap.dedent(script))
    text = ipusim(tmp_path, "run", "--check-numerics", "s.py").stderr
    assert re.search(r"Nearest to overflow:\n +3.275e\+04 +50% of float16 .*s.py:6\)", text)
    assert re.search(r"Most underflow:\n +25.0% subnormal +25.0% lost .*s.py:7\)", text)
