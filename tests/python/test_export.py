"""`ipusim export`. ONNX Runtime judges what it writes."""

import json

import numpy as np
import onnx
import pytest

import onnx_oracle
from check_bridge import ONNX_NODES, PLACEMENT
from command_support import ipusim, profile, refusal, save_identity, save_network
from onnx_oracle import Constant, ints, noise, scalar


def export(folder, *flags):
    ipusim(folder, "export", "model.onnx", "out.onnx", *flags)
    model = onnx.load(folder / "out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 11)]
    for node in model.graph.node:
        assert {a.name for a in node.attribute} <= {*ONNX_NODES[node.op_type][1].split(), *PLACEMENT}
    return model, json.loads((folder / "out.json").read_text())


def attributes(node):
    return {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}


def test_the_split_and_the_options_are_written(tmp_path):
    save_network(tmp_path / "model.onnx")
    flags = ["--shape=x=4x48", "--ipus=3", "--iterations=6", "--replicas=2", "--memory-proportion=0.25"]
    model, options = export(tmp_path, *flags)
    assert (options["format_version"], options["ipus"], options["batches_per_step"]) == (1, 8, 6)
    assert options["inputs"] == [{"name": "x", "dtype": "float32", "shape": [4, 48]}]
    expected = {"virtualGraphMode": "Manual", "enablePipelining": True, "replicatedGraphCount": 2}
    assert expected.items() <= options["session_options"].items()
    products = [attributes(node) for node in model.graph.node if node.op_type == "MatMul"]
    assert {product["__available_memory"] for product in products} == {0.25}
    ipus = [product["__ipu_number"] for product in products]
    assert (ipus, set(ipus)) == (sorted(ipus), {0, 1, 2})
    inputs = {"x": noise(4, 48)}
    original = onnx_oracle.reference(onnx.load(tmp_path / "model.onnx"), inputs)[0]
    onnx_oracle.assert_same(onnx_oracle.reference(model, inputs)[0], original)
    before = profile(tmp_path, "estimate", "model.onnx", *flags)
    after = profile(tmp_path, "estimate", "out.onnx", *flags[2:])
    for ours, theirs in zip(before["ipu_cycles"], after["ipu_cycles"], strict=True):
        assert theirs["compute"] == pytest.approx(ours["compute"], rel=0.1)


IMAGE = noise(2, 3, 7, 6)
ROWS = np.array([[2, -1], [0, -3], [1, 1]], np.int32)
OPS = [
    (
        "AveragePool",
        [IMAGE],
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1, "strides": [2, 2]},
    ),
    ("ArgMax", [IMAGE], {"axis": 2}),
    ("ConvTranspose", [IMAGE, Constant(noise(3, 2, 3, 3))], {"strides": [2, 1]}),
    ("Elu", [IMAGE / 1e3], {}),
    ("GatherElements", [noise(3, 4), ROWS], {"axis": 1}),
    ("Gelu", [IMAGE], {}),
    # The squares overflow float16.
    ("LayerNormalization", [noise(2, 64, dtype=np.float16) * 500, Constant(np.ones(64, np.float16))], {}),
    ("Max", [noise(5, dtype=np.int8), noise(5, dtype=np.int8, seed=1)], {}),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 0, 2]}),
    ("Pad", [noise(2, 3, dtype=np.float16), ints(1, 0, 2, 1), scalar(3, np.float16)], {}),
    ("ScatterElements", [noise(3, 4), ROWS[:2], noise(2, 2)], {"axis": 1}),
    ("Slice", [IMAGE, ints(-1, 0), ints(-99, 6), ints(2, 3), ints(-1, 2)], {}),
    ("Softmax", [IMAGE], {"axis": 1}),
    ("Softplus", [IMAGE * 9], {}),
]


@pytest.mark.parametrize(("op", "operands", "settings"), OPS, ids=[row[0] for row in OPS])
def test_a_later_opset_keeps_its_meaning(tmp_path, op, operands, settings):
    original, inputs = onnx_oracle.one_op(op, *operands, **settings)
    onnx.save(original, tmp_path / "model.onnx")
    expected = onnx_oracle.reference(original, inputs)[0]
    found = onnx_oracle.reference(export(tmp_path)[0], inputs)[0]
    onnx_oracle.assert_same(found, expected.astype(np.int32) if expected.dtype == np.int64 else expected)


def test_a_refusal_writes_nothing(tmp_path):
    save_identity(tmp_path / "big.onnx", [1 << 14, 1 << 14])
    model, _ = onnx_oracle.one_op("RNN", noise(3, 1, 2), noise(1, 2, 2), noise(1, 2, 2), hidden_size=2)
    onnx.save(model, tmp_path / "model.onnx")
    assert "RNN 'subject' cannot go" in refusal(tmp_path, "export", "model.onnx", "out.onnx")
    assert "Out of memory" in refusal(tmp_path, "export", "big.onnx", "out.onnx", status=3)
    assert "OUT.onnx" in refusal(tmp_path, "export", "model.onnx", status=2)
    assert "would replace the model" in refusal(tmp_path, "export", "model.onnx", "./model.onnx", status=2)
    assert "folder does not exist" in refusal(tmp_path, "export", "model.onnx", "no/out.onnx")
    assert {path.name for path in tmp_path.iterdir()} == {"big.onnx", "model.onnx"}
