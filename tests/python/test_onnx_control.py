"""Branches, loops and scans that are decided while the model runs, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx.helper import make_node

from ipusim import Error
from onnx_oracle import Constant, check_model, info, model_of, noise, one_op, run

X = noise(3, 3)
TRUE = np.array(True)
PLACES = [{"ipusim_device": "cpu"}, {"ipusim_device": "sim"}, {"ipusim_device": "sim", "ipus": 2}]


def body(nodes, inputs, outputs, **constants):
    return helper.make_graph(
        nodes,
        "body",
        [info(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )


def around(nodes, outputs=(), **constants):
    """The nodes make b from a. Products on both sides give a split something to share out."""
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), *nodes, make_node("MatMul", ["b", "w"], ["y"])]
    return model_of(nodes, {"x": X}, ["y", *outputs], {"w": noise(3, 3, seed=1) / 2, **constants})


def branch(source, result):
    taken = body([make_node("MatMul", [source, "w"], ["t"])], {}, ["t"])
    other = body(
        [make_node("Reshape", ["x", "dims"], ["r"]), make_node("Sub", ["r", source], ["e"])],
        {},
        ["e"],
        dims=np.array([3, 3]),
    )
    return [
        make_node("ReduceSum", [source], ["total"], keepdims=0),
        make_node("Less", ["total", "zero"], ["is_negative"]),
        make_node("If", ["is_negative"], [result], then_branch=taken, else_branch=other),
    ]


def loop(nodes, outputs=("b",), results=()):
    graph = body(nodes, {"i": np.array(0), "go": TRUE, "v": X}, ["go_on", "next", *results])
    return make_node("Loop", ["count", "start", "a"], outputs, body=graph)


LOOP = {"count": np.array(5), "start": TRUE, "zero": np.float32(0)}
GO_ON = make_node("Identity", ["go"], ["go_on"])


@pytest.mark.parametrize("options", PLACES)
@pytest.mark.parametrize("sign", [1, -1])
def test_branch(options, sign):
    check_model(around(branch("a", "b"), zero=np.float32(0)), {"x": sign * X}, **options)


@pytest.mark.parametrize("options", PLACES)
def test_branch_in_a_loop_with_scan_outputs(options):
    nodes = [GO_ON, *branch("v", "next"), make_node("Identity", ["i"], ["number"])]
    model = around(
        [loop(nodes, ["b", "totals", "numbers"], ["total", "number"])], ["totals", "numbers"], **LOOP
    )
    check_model(model, {"x": X}, **options)


STOPPING = [
    make_node("Add", ["v", "v"], ["next"]),
    make_node("ReduceL1", ["next"], ["size"], keepdims=0),
    make_node("Less", ["size", "limit"], ["go_on"]),
]


@pytest.mark.parametrize("options", PLACES)
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_loop_that_stops_early(options, scale):
    check_model(around([loop(STOPPING)], **LOOP, limit=np.float32(30)), {"x": scale * X}, **options)


@pytest.mark.parametrize("change", [{"count": np.array(0)}, {"start": np.array(False)}])
def test_loop_that_never_runs(change):
    check_model(around([loop(STOPPING)], **{**LOOP, **change}, limit=np.float32(30)), {"x": X})


def test_loops_without_a_fixed_size_are_refused():
    constants = {**LOOP, "limit": np.float32(30)}
    with pytest.raises(Error, match="scan outputs have no fixed shape"):
        run(around([loop(STOPPING, ["b", "sizes"], ["size"])], ["sizes"], **constants), {"x": X})
    with pytest.raises(Error, match="needs a trip count"):
        run(around([loop(STOPPING)], **{**constants, "count": np.array(2**63 - 1)}), {"x": X})
    with pytest.raises(Error, match=r"changes from f32\[3,3\] to f32\[6,3\]"):
        run(around([loop([GO_ON, make_node("Concat", ["v", "v"], ["next"], axis=0)])], **LOOP), {"x": X})


@pytest.mark.parametrize("options", PLACES)
def test_scan_along_any_axis_in_either_direction(options):
    nodes = [
        make_node("MatMul", ["s", "w"], ["p"]),
        make_node("Sum", ["p", "u", "v"], ["n"]),
        make_node("Mul", ["n", "u"], ["o"]),
    ]
    scan = make_node(
        "Scan",
        ["first", "a", "x"],
        ["last", "b"],
        body=body(nodes, dict.fromkeys("suv", X[0]), ["n", "o"]),
        num_scan_inputs=2,
        scan_input_axes=[1, 0],
        scan_input_directions=[0, 1],
        scan_output_axes=[-1],
        scan_output_directions=[1],
    )
    check_model(around([scan], ["last"], first=noise(3)), {"x": X}, **options)


def test_each_pass_draws_new_numbers():
    nodes = [
        GO_ON,
        make_node("Identity", ["v"], ["next"]),
        make_node("RandomNormal", [], ["drawn"], shape=[2000], mean=3.0, scale=2.0),
    ]
    _, draws = run(around([loop(nodes, ["b", "draws"], ["drawn"])], ["draws"], **LOOP), {"x": X})
    np.testing.assert_allclose([draws.mean(), draws.std()], [3, 2], atol=0.1)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(5), atol=0.1)


def test_dropout_in_training_mode_gives_its_mask():
    x = noise(4000)
    y, mask = run(*one_op("Dropout", x, Constant(np.float32(0.25)), Constant(TRUE), outputs=2))
    assert abs(mask.mean() - 0.75) < 0.03
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
