"""Stand-ins for custom ops, in ONNX models and PopART."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from onnx.helper import make_node

import ipusim
import popart
from ipusim import Error, _library, onnx_backend
from onnx_oracle import model_of, noise

ROOT = Path(__file__).parents[2]
X = noise(3, 4)
_serials = itertools.count()


def manual(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/custom-ops.md").read_text(), re.DOTALL)[1]


def registered(build):
    name = f"Op{next(_serials)}"
    ipusim.stand_in("local", name)(build)
    return name


def prepare(build, inputs, outputs=("y",), options=None, **attributes):
    node = make_node(registered(build), list(inputs), outputs, "mine", domain="local", **attributes)
    given = {name: value for name, value in inputs.items() if name}
    return onnx_backend.prepare(model_of([node], given, outputs), **(options or {})), given


def run(*arguments, **named):
    model, inputs = prepare(*arguments, **named)
    return model.run(inputs)


def test_engine_ops_operators_and_constants():
    def build(ops, x):
        top, where = ops.top_k(x, k=1)
        mixed = ops.where(ops.and_(x > 0, x != top), 2 / (1 + x**2), -x) @ np.eye(4)[::-1]
        return ops.reduce_sum(1 - mixed, axes=[0]), ops.cast(where + 1, to=np.float16), x

    y, position, same = run(build, {"x": X}, ["y", "position", "same"])
    mixed = np.where((X > 0) & (X.max(1, keepdims=True) != X), 2 / (1 + X**2), -X)[:, ::-1]
    np.testing.assert_allclose(y, (1 - mixed).sum(0), rtol=1e-5)
    assert position.dtype == np.float16 and position.ravel().tolist() == (X.argmax(1) + 1).tolist()
    np.testing.assert_array_equal(same, X)


def test_attributes_and_absent_inputs():
    attributes = {"i": 2**40, "f": 0.5, "s": "é", "ints": [1], "reals": [1.5, 2.5], "words": ["a", ""]}
    seen = []

    def build(ops, absent, x, **given):
        seen.append((absent, x.shape, x.dtype, given))
        return x

    run(build, {"": None, "x": X}, **attributes, __ipu_number=0)
    assert seen == [(None, (3, 4), np.float32, attributes)]
    with pytest.raises(Error, match="attribute 't' is not a number"):
        run(build, {"x": X}, t=helper.make_tensor("t", 1, [], [1]))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int64, np.bool_])
def test_a_host_function_with_several_results(dtype):
    def build(ops, x):
        results = [x, ([], np.int64), ([0], "float32")]
        return ops.call(lambda x: (x[::-1], np.count_nonzero(x), []), x, results=results, cycles=1)

    x = noise(50, 70, dtype=dtype)
    y, count, empty = run(build, {"x": x}, ["y", "count", "empty"], {"strict": True})
    np.testing.assert_array_equal(y, x[::-1], strict=True)
    assert (count, empty.shape) == (np.count_nonzero(x), (0,))


def test_a_host_function_without_inputs_runs_each_iteration():
    counter = itertools.count()
    source = registered(lambda ops: ops.call(lambda: next(counter), results=[([], "float32")], cycles=1))
    nodes = [make_node(source, [], ["n"], domain="local"), make_node("Add", ["x", "n"], ["y"])]
    (y,) = onnx_backend.run_model(model_of(nodes, {"x": X}), [X], iterations=3)
    np.testing.assert_array_equal(y, [X, X + 1, X + 2])


def test_stated_cycles_decide_where_a_model_is_split():
    name = registered(lambda ops, x, cost: ops.call(np.sin, x, cycles=cost * 10**8))
    costs = zip("xabc", "abcy", [3, 1, 1, 1], strict=True)
    nodes = [make_node(name, [x], [y], domain="local", cost=cost) for x, y, cost in costs]
    model = onnx_backend.prepare(model_of(nodes, {"x": X}), ipus=2, iterations=4)
    np.testing.assert_array_equal(model.run([X])[0][3], np.sin(np.sin(np.sin(np.sin(X)))))
    assert model.profile["cycles"] // 10**8 == 3 * 5


def test_an_exception_fails_one_run():
    failures = [KeyboardInterrupt(), KeyError("lost")]

    def compute(x):
        if failures:
            raise failures.pop()
        return x

    model, inputs = prepare(lambda ops, x: ops.call(compute, x, cycles=1), {"x": X})
    with pytest.raises(
        Error, match=r"'mine', on IPU 0: .* KeyError: 'lost' \(.*test_stand_ins.py:\d+\)"
    ) as caught:
        model.run(inputs)
    assert isinstance(caught.value.__cause__, KeyError)
    with pytest.raises(KeyboardInterrupt):
        model.run(inputs)
    np.testing.assert_array_equal(model.run(inputs)[0], X)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ops: 0, "takes 1 positional argument but 2"),
        (lambda ops, x: None, "result 0 is None, not a tensor"),
        (lambda ops, x: (), "returned 0 of the op's 1 results"),
        (lambda ops, x: ops.frobnicate(x), "no op named 'frobnicate'"),
        (lambda ops, x: x + np.ones(7), "broadcast"),
        (lambda ops, x: ops.cast(x, to="int32") * 0.5, "0.5 is not a value of int32"),
        (lambda ops, x: x if x > 0 else -x, "no data while the program is built"),
        (lambda ops, x: ops.call(np.sin, x), "'cycles'"),
        (lambda ops, x: ops.call(np.sin, x, cycles=None), "needs 'cycles'"),
        (lambda ops, x: ops.call(np.sin, x, cycles=1, results=x.shape), "a pair"),
        (
            lambda ops, x: ops.call(np.sum, x, cycles=1),
            r"is float32 \[\], but was declared as float32 \[3, 4\]",
        ),
        (lambda ops, x: ops.call(lambda x: None, x, cycles=1), "result 0 is None"),
        (lambda ops, x: ops.call(np.modf, x, cycles=1), "returned 2 arrays, not 1"),
        (lambda ops, x: ops.call(np.sin, x, cycles=1, results=[(x.shape, int)]), "declared as int32"),
        (lambda ops, x: ops.call(lambda _: x * 2, x, cycles=1), "only until their stand-in returns"),
    ],
)
def test_mistakes_name_the_op(build, message):
    with pytest.raises(Error, match=f"'mine'.*{message}"):
        run(build, {"x": X})


def test_the_error_for_a_missing_one_can_be_pasted():
    node = make_node("Absent", ["x", "x"], ["y", "z"], domain="local", factor=2)
    model = onnx_backend.prepare(model_of([node], {"x": X}, ["y", "z"]))
    with pytest.raises(Error, match=r"local\.Absent \(1 node\)") as caught:
        model.run([X])
    exec(str(caught.value).partition("\n\n")[2].replace("...", "x0 + x1, x0 * attributes['factor']"), {})
    np.testing.assert_array_equal(model.run([X]), [2 * X, 2 * X])


def test_popart_finds_the_version_that_it_asks_for():
    ipusim.stand_in("versioned", "Op", 1)(lambda ops, x: ops.reduce_sum(x, axes=[0]))
    ipusim.stand_in("versioned", "Op", 3)(lambda ops, x: ops.reduce_sum(x, axes=[1]))
    for version, shape in [(2, [4]), (3, [3])]:
        builder = popart.Builder()
        x = builder.addInputTensor(popart.TensorInfo(X))
        assert builder.getTensorShape(builder.customOp("Op", version, "versioned", [x], {})[0]) == shape


def looped(builder, name, x, passes):
    body = builder.createSubgraphBuilder()
    body.addInputTensor(popart.TensorInfo("INT64", []))
    body.addOutputTensor(body.addInputTensor(popart.TensorInfo("BOOL", [])))
    carried = body.addInputTensor(popart.TensorInfo("FLOAT", builder.getTensorShape(x)))
    body.addOutputTensor(body.customOp(name, 1, "local", [carried], {})[0])
    limits = [builder.aiOnnx.constant(np.array(limit)) for limit in (passes, True)]
    return builder.aiOnnx.loop([*limits, x], 1, body)


def train(name, x, weights, passes=None, **fields):
    """One step on loss = sum(|op(op(x a) b)|), with a layer on each of two IPUs if the options ask."""
    builder = popart.Builder()
    y = builder.addInputTensor(popart.TensorInfo("FLOAT", x.shape[-2:]), "x")
    for ipu, weight in enumerate("ab"):
        with builder.virtualGraph(ipu):
            y = builder.aiOnnx.matmul([y, builder.addInitializedInputTensor(weights[ipu], weight)])
            (y,) = looped(builder, name, y, passes) if passes else builder.customOp(name, 1, "local", [y], {})
    with builder.virtualGraph(1):
        loss = builder.aiGraphcore.l1loss([y], 1.0, popart.ReductionType.Sum)
    options = popart.SessionOptions(**fields)
    ipus = options.replicatedGraphCount * (2 if options.enablePipelining else 1)
    session = popart.TrainingSession(
        builder.getModelProto(),
        popart.DataFlow(1, [loss]),
        loss,
        popart.ConstSGD(0.1),
        popart.DeviceManager().acquireAvailableDevice(ipus, 4),
        userOptions=options,
    )
    session.prepareDevice()
    session.weightsFromHost()
    session.run(popart.PyStepIO({"x": x}, session.initAnchorArrays()))
    session.weightsToHost()
    trained = np.empty_like(weights)
    session.readWeights(popart.PyWeightsIO(dict(zip("ab", trained, strict=True))))
    return trained


PIPELINED = {
    "enablePipelining": True,
    "virtualGraphMode": popart.VirtualGraphMode.Manual,
    "enableGradientAccumulation": True,
    "accumulationFactor": 4,
    "enableReplicatedGraphs": True,
    "replicatedGraphCount": 2,
}


@pytest.mark.parametrize("is_host", [False, True])
@pytest.mark.parametrize(
    ("batches", "fields", "calls"),
    [
        ((), {}, 2),
        ((4, 2), PIPELINED, 16),
        ((4, 2), {**PIPELINED, "autoRecomputation": popart.RecomputationType.Pipeline}, 16),
    ],
)
def test_training_follows_numpy(is_host, batches, fields, calls):
    seen = []

    def on_host(ops, x):
        return ops.call(
            lambda x: seen.append(x) or np.sin(x), x, cycles=9, gradient=lambda x, dy: np.cos(x) * dy
        )

    x, (a, b) = noise(*batches, 3, 4), noise(2, 4, 4)
    trained = train(
        registered(on_host if is_host else lambda ops, x: ops.sin(x)), x, np.stack([a, b]), **fields
    )
    x = x.reshape(-1, 4)
    hidden = np.sin(x @ a)
    slope = np.sign(np.sin(hidden @ b)) * np.cos(hidden @ b)
    expected = [a - 0.1 * x.T @ (slope @ b.T * np.cos(x @ a)), b - 0.1 * hidden.T @ slope]
    np.testing.assert_allclose(trained, expected, rtol=1e-4, atol=1e-5)
    assert len(seen) == calls * is_host


def test_a_host_function_is_recomputed():
    def count_calls(**fields):
        seen = []

        def build(ops, x):
            y = ops.call(lambda x: seen.append(x) or x, x, cycles=9, gradient=lambda x, dy: dy)
            return y * y

        return train(registered(build), noise(4, 2, 3, 4), noise(2, 4, 4), **PIPELINED, **fields), len(seen)

    kept, recomputed = count_calls(), count_calls(autoRecomputation=popart.RecomputationType.Pipeline)
    np.testing.assert_array_equal(kept[0], recomputed[0])
    assert (kept[1], recomputed[1]) == (16, 24)


def test_training_through_a_loop():
    on_host = registered(lambda ops, x: ops.call(np.sin, x, cycles=9, gradient=lambda x, dy: np.cos(x) * dy))
    unrolled = registered(lambda ops, x: ops.sin(ops.sin(ops.sin(x))))
    weights = noise(2, 4, 4)
    np.testing.assert_allclose(train(on_host, X, weights, passes=3), train(unrolled, X, weights), atol=1e-5)


def test_training_without_a_gradient_is_refused():
    name = registered(lambda ops, x: ops.call(np.sin, x, cycles=9))
    with pytest.raises(Error, match=rf"{name} gradient .*test_stand_ins.py:\d+.*give it a gradient function"):
        train(name, X, noise(2, 4, 4))


SCRIPT = """
import ctypes, numpy as np, popart
ctypes.cdll.LoadLibrary("build/libcustom_ops.so")
builder = popart.Builder()
y = x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2]))
for name, attributes in [("LeakyRelu", {"alpha": 0.5}), ("Cube", {}), ("Reverse", {})]:
    (y,) = builder.customOp(name, 1, "com.acme", [y], attributes)
device = popart.DeviceManager().createIpuModelDevice({})
session = popart.InferenceSession(builder.getModelProto(), popart.DataFlow(1, [y]), device)
session.prepareDevice()
anchors = session.initAnchorArrays()
session.run(popart.PyStepIO({x: np.float32([-4, 3])}, anchors))
print(anchors[y].tolist())
try:
    ctypes.CDLL("libanother.so")
except OSError:
    print("others still fail")
"""


def python(folder, code):
    environment = {**os.environ, "IPUSIM_STAND_INS": "stand_ins.py"}
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )


def test_an_unchanged_script_gets_the_manuals_stand_ins(tmp_path):
    (tmp_path / "reverse.c").write_text(manual("c"))
    compiler = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "-o", "reverse.so", "reverse.c", _library.PATH]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    loader = "import ctypes\nassert not ctypes.CDLL('./reverse.so').register_reverse()\n"
    (tmp_path / "stand_ins.py").write_text(manual("python") + loader)
    done = python(tmp_path, SCRIPT)
    assert done.stdout == "[27.0, -8.0]\nothers still fail\n", done.stderr


def test_a_missing_file_is_named(tmp_path):
    assert f"IPUSIM_STAND_INS names '{tmp_path}/stand_ins.py'" in python(tmp_path, "import ipusim").stderr


def test_preflight_names_a_stand_in():
    with pytest.raises(Error, match=r"'mine'.*local\.Op\d+ is a stand-in"):
        model, given = prepare(lambda ops, x: -x, {"x": X}, options={"preflight": True})
        model.run(given)
