"""Whole models: their structure, inputs, placement and faults."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.helper import make_node

import list_onnx_ops
from ipusim import Error, onnx_backend
from onnx_oracle import (
    OPSET,
    assert_same,
    check_model,
    info,
    ints,
    model_of,
    noise,
    one_op,
    run,
    run_op,
)

X = {"x": noise(3, 4)}


def branch(*nodes):
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)]
    return helper.make_graph(nodes, "branch", [], outputs)


def function(name, inputs, nodes, **attributes):
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, nodes[-1].output, nodes, opsets, **attributes)


def test_shape_arithmetic_follows_symbolic_dimensions():
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "one"], ["length"]),
        make_node("Div", ["length", "two"], ["half"]),
        make_node("Concat", ["rest", "half"], ["target"], axis=0),
        make_node("Reshape", ["x", "target"], ["y"]),
    ]
    constants = {"one": np.int64([1]), "two": np.int64([2]), "rest": np.int64([-1])}
    model = model_of(nodes, [info("x", X["x"], ["batch", "length"])], ["y", "target"], constants)
    for shape in ((3, 4), (1, 10)):
        check_model(model, {"x": noise(*shape)})


def test_nodes_may_come_in_any_order():
    choice = make_node(
        "If",
        ["yes"],
        ["y"],
        then_branch=branch(make_node("Neg", ["b"], ["t"])),
        else_branch=branch(make_node("Abs", ["x"], ["e"])),
    )
    nodes = [choice, make_node("Exp", ["a"], ["b"]), make_node("Relu", ["x"], ["a"])]
    assert_same(run(model_of(nodes, X, constants={"yes": np.array(True)}), X)[0], -np.exp(X["x"].clip(0)))


def test_outputs_that_nothing_computes():
    inputs = {"x": noise(3, dtype=np.int64), "unused": noise(2)}
    model = model_of([make_node("Identity", ["x"], ["y"])], inputs, ["x", "y", "c"], {"c": np.float64([1.5])})
    for actual, expected in zip(
        run(model, inputs), [inputs["x"], inputs["x"], np.float64([1.5])], strict=True
    ):
        assert_same(actual, expected)


@pytest.mark.parametrize("rows", [1, 3])
def test_if_on_a_shape(rows):
    nodes = [
        make_node("Shape", ["x"], ["rows"], end=1),
        make_node("Equal", ["rows", "one"], ["is_single"]),
        make_node(
            "If",
            ["is_single"],
            ["y"],
            then_branch=branch(make_node("Squeeze", ["x"], ["t"])),
            else_branch=branch(make_node("Neg", ["x"], ["n"]), make_node("Mul", ["n", "w"], ["e"])),
        ),
    ]
    inputs = {"x": noise(rows, 4)}
    check_model(model_of(nodes, inputs, constants={"one": np.int64([1]), "w": noise(4)}), inputs)


def test_functions_take_attributes_defaults_and_optional_inputs():
    leaky = make_node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.append(AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT))
    inner = function(
        "Inner",
        ["a", "top"],
        [leaky, make_node("Clip", ["b", "", "top"], ["c"])],
        attribute_protos=[helper.make_attribute("slope", 0.25)],
    )
    calls = [
        make_node("Inner", ["a"], ["b"], domain="local", slope=0.5),
        make_node("Inner", ["b", "top"], ["c"], domain="local"),
        make_node("Reshape", ["c", "shape"], ["d"]),
    ]
    inputs = {**X, "shape": np.int64([2, 6])}
    call = make_node("Outer", ["x", "limit", "shape"], ["y"], domain="local")
    functions = [inner, function("Outer", ["a", "top", "shape"], calls)]
    model = model_of([call], inputs, constants={"limit": np.array(1, np.float32)}, functions=functions)
    assert_same(run(model, inputs)[0], np.where(X["x"] < 0, X["x"] / 8, X["x"].clip(max=1)).reshape(2, 6))


def test_recursive_functions_are_refused():
    calls = [
        make_node("Again", ["a"], ["b"], domain="local"),
        make_node("Again", ["b"], ["c"], domain="local"),
    ]
    call = make_node("Again", ["x"], ["y"], domain="local")
    with pytest.raises(Error, match="recursive"):
        run(model_of([call], X, functions=[function("Again", ["a"], calls)]), X)


@pytest.mark.parametrize("heavy_ipu", [0, 1])
def test_popart_placement_wins(heavy_ipu):
    def on(ipu):
        return {"__ipu_number": ipu, "__pipeline_stage": int(ipu != heavy_ipu)}

    nodes = [
        make_node("MatMul", ["x", "w"], ["a"], **on(heavy_ipu)),
        make_node("MatMul", ["a", "v"], ["b"], **on(heavy_ipu)),
        make_node("Relu", ["b"], ["y"], **on(1 - heavy_ipu)),
    ]
    inputs = {"x": noise(2, 512)}
    weights = {"w": noise(512, 512) / 23, "v": noise(512, 512, seed=1) / 23}
    prepared = onnx_backend.prepare(model_of(nodes, inputs, constants=weights), ipus=2)
    assert_same(prepared.run(inputs)[0], (inputs["x"] @ weights["w"] @ weights["v"]).clip(0))
    memory = [ipu["total_bytes"] for ipu in prepared.profile["memory"]]
    assert memory[heavy_ipu] - memory[1 - heavy_ipu] >= sum(w.nbytes for w in weights.values())


@pytest.mark.parametrize(
    ("places", "options", "working"),
    [
        ([(None, 0), (None, 1), (None, 2)], {}, [0, 1, 2]),
        ([(None, 0), (None, 2), (None, 4)], {"ipus": 2}, [0, 1]),
        ([(0, 0), (3, 1), (None, 1)], {"ipus": 4}, [0, 3]),
        ([(3, None), (None, None), (2, 1)], {}, [2, 3]),
    ],
)
def test_partial_placement_is_completed(places, options, working):
    nodes = []
    for (ipu, stage), source, result in zip(places, "xab", "aby", strict=True):
        stated = {"__ipu_number": ipu, "__pipeline_stage": stage}  # make_node leaves out None
        nodes.append(make_node("Add", [source, "x"], [result], **stated))
    batches = noise(5, 2, 3)
    prepared = onnx_backend.prepare(model_of(nodes, {"x": batches[0]}), iterations=5, **options)
    assert_same(prepared.run({"x": batches})[0], 4 * batches)
    assert [ipu for ipu, cycles in enumerate(prepared.profile["ipu_cycles"]) if cycles["compute"]] == working


def test_popart_tuning_hints_are_accepted_unless_they_change_the_result():
    hints = {
        "__available_memory": 0.3,
        "__partials_type": "HALF",
        "__serialize_matmul_mode": "output_channels",
        "__serialize_matmul_factor": 2,
        "__inplace_op_names": ["ReluInplace"],
        "__schedule_priority": 1.0,
        "__outline__layer": "first",
    }
    inputs = {"x": noise(4, 4)}
    prepared = onnx_backend.prepare(model_of([make_node("MatMul", ["x", "x"], ["y"], **hints)], inputs))
    assert_same(prepared.run(inputs)[0], inputs["x"] @ inputs["x"])
    with pytest.raises(Error, match="__output_type"):
        run(model_of([make_node("MatMul", ["x", "x"], ["y"], __output_type="FLOAT16")], inputs), inputs)


def test_all_unsupported_ops_are_listed_before_any_other_fault():
    hidden = branch(make_node("Compress", ["x"], ["t"]))
    nodes = [
        make_node("Relu", ["missing"], ["a"]),
        make_node("Compress", ["a"], ["b"]),
        make_node("If", ["b"], ["c"], then_branch=hidden, else_branch=hidden),
        make_node("Rfft", ["c"], ["d"], domain="com.microsoft"),
        make_node("Wrapper", ["d"], ["y"], domain="local"),
    ]
    model = model_of(nodes, X, functions=[function("Wrapper", ["a"], [make_node("Unique", ["a"], ["b"])])])
    with pytest.raises(
        Error, match=re.escape("Compress (3 nodes), Unique (1 node), com.microsoft.Rfft (1 node)")
    ):
        run(model, X)


def test_the_manual_lists_exactly_the_supported_ops():
    ops = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    listed = set(re.findall(r"`(\w+)`", manual.partition("## Supported ops")[2].partition("\n## ")[0]))
    with pytest.raises(Error) as error:
        run(model_of([make_node(op, [], [op]) for op in ops | listed], X), X)
    refused = set(re.findall(r"(\w+) \(1 node\)", str(error.value)))
    assert listed == (ops | listed) - refused
    assert list_onnx_ops.table() in manual
    assert "Shapes cannot depend on data: Compress ImageDecoder" in str(error.value)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([make_node("Relu", ["z"], ["y"])], "Relu 'y': no input, initializer or node gives tensor 'z'"),
        ([make_node("Relu", ["x"], ["z"])], "output 'y'"),
        ([make_node("Add", ["x", "y"], ["z"]), make_node("Relu", ["z"], ["y"])], "cycle"),
        ([make_node("Relu", ["x"], ["y"]), make_node("Abs", ["x"], ["y"])], "'y' is defined twice"),
        ([make_node("Add", ["x"], ["y"])], "input 1 is missing"),
        ([make_node("Relu", ["x", "x"], ["y"])], "at most 1"),
        ([make_node("Softmax", ["x"], ["y"], axis=1.0)], "'axis' must be an integer"),
        ([make_node("Softmax", ["x"], ["y"], axis=2)], "axis 2 is out of range"),
        ([make_node("Relu", ["x"], ["y"], slope=1)], "attribute 'slope' is not supported"),
        ([make_node("Gelu", ["x"], ["y"], approximate="fast")], "approximate 'fast' is not supported"),
        ([make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)], "bfloat16 is not supported"),
        ([make_node("Relu", ["x"], ["y"], __ipu_number=-2)], "'__ipu_number' is -2"),
    ],
)
def test_malformed_models(nodes, message):
    with pytest.raises(Error, match=message):
        run(model_of(nodes, X), X)


def test_an_output_that_the_op_lacks_is_refused():
    with pytest.raises(Error, match="output 1 of AveragePool"):
        run(*one_op("AveragePool", noise(1, 1, 4), kernel_shape=[2], outputs=2))


def test_wide_integers_are_never_silently_wrong():
    small = np.int64([1, 2])
    with pytest.raises(Error, match="more than 32 bits"):
        run_op("Add", small, ints(2**40))
    with pytest.raises(Error, match="more than 32 bits"):
        run_op("Concat", small, ints(2**40), axis=0)
    assert_same(run_op("Less", small, ints(2**40)), np.array([True, True]))
    assert_same(run_op("Gather", ints(5, 2**40), ints(0)), np.int64([5]))


def test_inputs_that_disagree_on_a_symbol_are_named():
    inputs = {"a": noise(2, 3), "b": noise(2, 4)}
    model = model_of(
        [make_node("Add", ["a", "b"], ["y"])], [info(n, x, ["n", "k"]) for n, x in inputs.items()]
    )
    with pytest.raises(Error, match="dimension 'k' is 3 in input 'a', but 4 in 'b'"):
        run(model, inputs)
