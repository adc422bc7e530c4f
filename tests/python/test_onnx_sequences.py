"""Sequences and NonZero, where the importer can tell their lengths."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

from ipusim import Error
from onnx_oracle import Constant, check, check_model, info, model_of, noise, run, run_op

X = {"x": noise(2, 7)}
CONSTANTS = {
    "one": np.array(1),
    "three": np.array(3),
    "last": np.array(-1),
    "sizes": np.array([2, 0, 5]),
    "yes": np.array(True),
}
COLUMNS = make_node("SplitToSequence", ["x"], ["s"], axis=-1, keepdims=0)
THREES = make_node("SplitToSequence", ["x", "three"], ["s"], axis=1)
EMPTY = make_node("SequenceEmpty", [], ["empty"])
STACK = make_node("ConcatFromSequence", ["t"], ["y"], axis=-1, new_axis=1)


def loop(nodes, start, result, condition=None):
    """Three passes, or else until the condition, in which `nodes` make `next` from `carried` and `i`."""
    kind = helper.make_tensor_sequence_value_info if start == "empty" else helper.make_tensor_value_info
    body = helper.make_graph(
        [*nodes, condition or make_node("Identity", ["holds"], ["goes_on"])],
        "body",
        [info("i", np.array(0)), info("holds", np.array(True)), kind("carried", TensorProto.FLOAT, None)],
        [info("goes_on", np.array(True)), kind("next", TensorProto.FLOAT, None)],
    )
    return make_node("Loop", ["" if condition else "three", "yes", start], [result], body=body)


PICK = make_node("SequenceAt", ["s", "i"], ["column"])
APPEND = make_node("SequenceInsert", ["carried", "column"], ["next"])
GRAPHS = {
    "a short last part": [THREES, make_node("SequenceAt", ["s", "last"], ["y"])],
    "length": [THREES, make_node("Identity", ["s"], ["t"]), make_node("SequenceLength", ["t"], ["y"])],
    "listed sizes": [
        make_node("SplitToSequence", ["x", "sizes"], ["s"], axis=1),
        make_node("SequenceInsert", ["s", "x", "one"], ["t"]),
        make_node("ConcatFromSequence", ["t"], ["y"], axis=1),
    ],
    "erased": [COLUMNS, make_node("SequenceErase", ["s", "three"], ["t"]), STACK],
    "integers": [make_node("SequenceConstruct", ["one", "three"], ["t"]), STACK],
    "grown by a loop": [COLUMNS, EMPTY, loop([PICK, APPEND], "empty", "t"), STACK],
    "grown until a condition": [
        COLUMNS,
        EMPTY,
        loop([PICK, APPEND], "empty", "t", make_node("Less", ["i", "one"], ["goes_on"])),
        STACK,
    ],
    "read by a loop": [
        COLUMNS,
        make_node("SequenceAt", ["s", "last"], ["first"]),
        loop([PICK, make_node("Add", ["carried", "column"], ["next"])], "first", "y"),
    ],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_results(name):
    check_model(model_of(GRAPHS[name], X, constants=CONSTANTS), X)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([THREES, make_node("SequenceAt", ["s", "three"], ["y"])], "no position 3 in a sequence of 3"),
        ([THREES, make_node("Relu", ["s"], ["y"])], "'s' is a sequence, but must be a tensor"),
        ([make_node("SequenceLength", ["x"], ["y"])], "'x' is a tensor, but must be a sequence"),
        ([make_node("SequenceEmpty", [], ["t"]), STACK], "sequence is empty"),
        ([EMPTY, make_node("SequenceErase", ["empty"], ["y"])], "no position -1"),
        ([make_node("SplitToSequence", ["x", "sizes"], ["y"])], "do not add up"),
        ([make_node("SequenceEmpty", [], ["y"])], "cannot leave the model"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(Error, match=message):
        run(model_of(nodes, X, constants=CONSTANTS), X)


@pytest.mark.parametrize("mask", [noise(2, 3, 4, dtype=np.bool_), np.zeros(3, np.float32), noise(5)])
def test_non_zero_of_what_is_known(mask):
    check("NonZero", Constant(mask))


def test_non_zero_of_data_is_refused():
    with pytest.raises(Error, match=r"shapes cannot depend on data.* masked_fill"):
        run_op("NonZero", noise(3))
