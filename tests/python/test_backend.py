"""The Python side of ipusim.onnx_backend. The ops have tests of their own."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper

import ipusim
import models
from ipusim import _session
from ipusim import onnx_backend as backend

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.float32([[5, 3, 1], [-2, 0, 7]])


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')


PAIR = parse("g (float[N,3] a, float[N,3] b) => (float[N,3] d, float[N,3] p) { d = Sub(a, b) p = Mul(a, b) }")
NEGATE = parse("g (float[N,3] x) => (float[N,3] y) { y = Neg(x) }")
RESHAPE = parse("g (float[2,3] x, int64[2] shape) => (float[R,C] y) { y = Reshape(x, shape) }")


@pytest.fixture
def compilations(monkeypatch):
    seen = []
    create = _session.Session.__init__
    monkeypatch.setattr(_session.Session, "__init__", lambda *args: seen.append(create(*args)))
    return seen


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}])
def test_outputs_have_positions_and_names(inputs):
    outputs = backend.run_model(PAIR, inputs)
    assert len(outputs) == 2
    for key, expected in (0, A - B), ("d", A - B), (1, A * B), ("p", A * B):
        np.testing.assert_array_equal(outputs[key], expected, strict=True)


@pytest.mark.parametrize(
    "array",
    [
        A,
        np.asfortranarray(A),
        A[::-1, ::-1],
        np.broadcast_to(A[0], (4, 3)),
        A.astype(">f4"),
        np.frombuffer(A.tobytes(), np.float32).reshape(2, 3),
        np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(2, 3),
        A[:0],
    ],
    ids=["plain", "fortran", "reversed", "broadcast", "big-endian", "read-only", "unaligned", "empty"],
)
def test_one_array_in_any_layout(array):
    np.testing.assert_array_equal(backend.run_model(NEGATE, array)[0], -array, strict=True)


def test_scalars_and_no_inputs():
    (negated,) = backend.run_model(parse("g (float x) => (float y) { y = Neg(x) }"), np.float32(2))
    np.testing.assert_array_equal(negated, np.float32(-2), strict=True)
    constant = parse("g () => (int64[2] y) { y = Constant <value = int64[2] {3, 4}> () }")
    np.testing.assert_array_equal(backend.run_model(constant, [])[0], np.int64([3, 4]), strict=True)


def test_bytes_and_paths_with_external_data(tmp_path, monkeypatch):
    model, feed = models.ten_op_model()
    (expected,) = backend.run_model(model.SerializeToString(), feed)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    monkeypatch.chdir(tmp_path)
    reps = [backend.prepare("model.onnx"), backend.prepare(tmp_path / "model.onnx")]
    monkeypatch.chdir("/")
    for rep in reps:
        np.testing.assert_array_equal(rep.run(feed)[0], expected)


def test_it_compiles_again_only_for_new_shapes(compilations):
    rep = backend.prepare(NEGATE)
    arrays = [A, B, A[:1], B[:1], A]
    results = [rep.run(array)[0] for array in arrays]
    assert len(compilations) == 3
    del rep  # the results are the caller's own
    for result, array in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(result, -array, strict=True)


def test_it_compiles_again_when_values_change_a_shape(compilations):
    rep = backend.prepare(RESHAPE)
    shape = np.int64([3, 2])
    for array, dims in (A, [3, 2]), (B, [3, 2]), (B, [1, 6]):
        shape[:] = dims
        np.testing.assert_array_equal(rep.run([array, shape])[0], array.reshape(dims), strict=True)
    assert len(compilations) == 2


def test_options_reach_the_profile_of_the_last_run():
    model, feed = models.ten_op_model()
    rep = backend.prepare(model, "IPU", ipus=np.int64(2), target="bow", threads=None, rtol=1, atol=1)
    assert rep.profile is None
    rep.run(feed)
    assert (rep.profile["device"], rep.profile["target"], rep.profile["ipus"]) == ("sim", "bow", 2)
    assert rep.profile["cycles"] > 0


@pytest.mark.parametrize(("options", "device"), [({}, "sim"), ({"ipusim_device": "cpu"}, "cpu")])
def test_only_ipusim_device_chooses_the_device(options, device):
    rep = backend.prepare(NEGATE, "CPU", **options)
    rep.run(A)
    assert rep.profile["device"] == device


@pytest.mark.parametrize(("half", "dtype"), [(True, np.float16), (False, np.float32)])
def test_half_rounds(half, dtype):
    x = A / 7
    np.testing.assert_array_equal(backend.run_model(NEGATE, x, half=half)[0], -x.astype(dtype))


def test_iterations_take_all_batches_at_once():
    batches = np.stack([A, B, A + B])
    np.testing.assert_array_equal(backend.run_model(NEGATE, batches, iterations=3)[0], -batches, strict=True)


def test_a_model_that_does_not_fit_runs_only_with_allow_oom(tmp_path):
    target = tmp_path / "small.json"
    target.write_text('{"tiles": 2, "tile_bytes": 65536}')
    x = np.ones((50_000, 3), np.float32)
    with pytest.raises(ipusim.DoesNotFitError, match=r"[Tt]ile"):
        backend.run_model(NEGATE, x, target=target)
    rep = backend.prepare(NEGATE, target=target, allow_oom=True)
    np.testing.assert_array_equal(rep.run(x)[0], -x)
    assert rep.profile["fits"] is False


def test_run_node():
    np.testing.assert_array_equal(
        backend.run_node(helper.make_node("Mul", ["a", "a"], ["y"]), [A, A])[0], A * A
    )
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(backend.run_node(clip, [A, np.float32(2)])["y"], A.clip(max=2))
    old = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    np.testing.assert_array_equal(backend.run_node(old, A, opset_version=11)[0], A[None], strict=True)
    argmax = helper.make_node("ArgMax", ["x"], ["y"], axis=1, keepdims=0)
    np.testing.assert_array_equal(backend.run_node(argmax, B)[0], np.int64([0, 2]), strict=True)


def test_supported_devices():
    assert [backend.supports_device(name) for name in ("CPU", "IPU", "CPU:0", "CUDA")] == [True] * 3 + [False]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (A, r"got 1 input, but the model's inputs are \['a', 'b'\]"),
        ([A, B, A], "got 3 inputs"),
        ({"a": A}, "input 'b' is missing"),
        ({"a": A, "b": B, "c": A}, "there is no input 'c'"),
        ([A, B.astype(np.complex64)], "input 'b' has dtype complex64"),
        ([A, None], "input 'b' has dtype object"),
        ([A, [[1.0], [1.0, 2.0]]], "input 'b' is not an array"),
        ([A, B.T], "'b'"),
    ],
)
def test_a_wrong_input_is_named_and_does_no_harm(inputs, message):
    rep = backend.prepare(PAIR)
    with pytest.raises(ipusim.Error, match=message):
        rep.run(inputs)
    assert rep.profile is None
    np.testing.assert_array_equal(rep.run([A, B])[0], A - B)


@pytest.mark.parametrize(
    ("model", "options", "kind", "message"),
    [
        ("absent.onnx", {}, ipusim.Error, "absent.onnx"),
        (b"\xff\xff\xff", {}, ipusim.Error, "ONNX"),
        (3, {}, TypeError, "not int"),
        (NEGATE, {"ipsu": 2}, ipusim.Error, "ipsu"),
        (NEGATE, {"ipus": "many"}, ipusim.Error, "many"),
        (NEGATE, {"target": "mk2\0x"}, ValueError, "null character"),
        (NEGATE, {"device": "sim"}, ipusim.Error, "ipusim_device"),
    ],
    ids=["absent", "garbage", "type", "option", "value", "null", "device"],
)
def test_prepare_names_what_is_wrong(model, options, kind, message):
    with pytest.raises(kind, match=message):
        backend.prepare(model, **options)


def test_run_takes_no_options():
    with pytest.raises(TypeError, match="ipus"):
        backend.prepare(NEGATE).run(A, ipus=2)


def test_threads_can_share_a_rep():
    rep = backend.prepare(NEGATE)
    arrays = [np.full((1 + i % 2, 3), i, np.float32) for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for array, outputs in zip(arrays, pool.map(rep.run, arrays), strict=True):
            np.testing.assert_array_equal(outputs[0], -array, strict=True)


def test_ctrl_c_stops_a_run(monkeypatch):
    """The signal comes from a Python thread once the run has begun, so the run must have released the GIL."""
    model = parse(
        """g (float[512,512] x) => (float[1,1] y) {
            a = MatMul(x, x) b = MatMul(a, a) c = MatMul(b, b) y = ReduceMax(c) }"""
    )
    rep = backend.prepare(model, iterations=1_000_000)
    running = threading.Event()
    monkeypatch.setattr(_session, "go_on", lambda *_: running.set() or True)
    interrupter = threading.Thread(
        target=lambda: running.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True
    )
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        interrupter.start()
        with pytest.raises(KeyboardInterrupt):
            rep.run(np.zeros((512, 512), np.float32))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert rep.profile is None


def test_the_nearest_name_is_suggested():
    node, inputs = helper.make_node("Relu", ["x"], ["result"]), [np.ones(1, np.float32)]
    with pytest.raises(KeyError, match="did you mean 'result'"):
        backend.run_node(node, inputs)["reslt"]
    for options, meant in [({"ipusim_devise": "cpu"}, "ipusim_device"), ({"ipusim_device": "cpuu"}, "cpu")]:
        with pytest.raises(RuntimeError, match=f"did you mean '{meant}'"):
            backend.run_node(node, inputs, **options)
