"""The models and inputs that the demo, the benchmark, the model check and the tests share."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array: TypeAlias = NDArray[Any]
Feed: TypeAlias = dict[str, Array]

LIGHT_MODELS = (
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
)
IR_VERSION = 8  # onnx's default can be newer than ONNX Runtime reads


def light_path(name: str) -> Path:
    """The onnx package's real architectures, whose large weights are constants."""
    return Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx"


def input_name(model: onnx.ModelProto) -> str:
    weights = {tensor.name for tensor in model.graph.initializer}
    return next(str(value.name) for value in model.graph.input if value.name not in weights)


def image(seed: int) -> Array:
    """Has features at every scale. White noise would look alike for every seed once it is pooled."""
    rng = np.random.default_rng(seed)
    layers = [
        rng.standard_normal((1, 3, cells, cells)).repeat(224 // cells, 2).repeat(224 // cells, 3)
        for cells in (1, 4, 28, 224)
    ]
    return np.asarray(np.sum(layers, axis=0) / 2, np.float32)


def _random_weight(
    rng: np.random.Generator, name: str, shape: list[int], readers: Mapping[str, onnx.NodeProto]
) -> Array:
    """Keeps activations near unit size, and dependent on the input, down to the last layer."""
    node = readers[name]
    while node.op_type in ("Reshape", "Unsqueeze"):
        name = node.output[0]
        node = readers[name]
    role = node.op_type, list(node.input).index(name)
    if role in (("Conv", 1), ("Gemm", 1)):
        fan_in = math.prod(shape[1:]) if node.op_type == "Conv" else shape[-1]
        rows = rng.standard_normal((math.prod(shape) // fan_in, fan_in), np.float32)
        rows -= rows.mean(axis=1, keepdims=True)
        rows *= math.sqrt(2 / fan_in)
        return rows.reshape(shape)
    if role in (("BatchNormalization", 1), ("BatchNormalization", 4), ("Mul", 1)):
        # At full strength, every residual branch would double the variance.
        ends_branch = role == ("BatchNormalization", 1) and readers[node.output[0]].op_type == "Sum"
        return (rng.uniform(0.8, 1.2, shape) * (0.5 if ends_branch else 1)).astype(np.float32)
    return rng.normal(0, 0.02, shape).astype(np.float32)


def light_model(name: str, seed: int = 0) -> onnx.ModelProto:
    """A light model with seeded random weights, which returns its logits."""
    source = onnx.load(light_path(name))
    stored = {tensor.name: tensor for tensor in source.graph.initializer}
    nodes = [node for node in source.graph.node if node.op_type != "ConstantOfShape"]
    if nodes[-1].op_type == "Softmax":
        nodes.pop()
    readers = {value: node for node in nodes for value in node.input}

    # The few stored weights go too: trained statistics do not suit random filters.
    shapes = {
        key: list(tensor.dims) for key, tensor in stored.items() if tensor.data_type == TensorProto.FLOAT
    }
    for node in source.graph.node:
        if node.op_type == "ConstantOfShape":
            shapes[node.output[0]] = numpy_helper.to_array(stored[node.input[0]]).tolist()

    inputs = [value for value in source.graph.input if value.name not in stored]
    logits = helper.make_value_info(nodes[-1].output[0], source.graph.output[0].type)
    kept = [tensor for key, tensor in stored.items() if key in readers and key not in shapes]
    graph = helper.make_graph(nodes, name, inputs, [logits], kept)
    model = helper.make_model(graph, opset_imports=source.opset_import, ir_version=IR_VERSION)
    rng = np.random.default_rng(seed)
    for key, shape in shapes.items():
        if key in readers:
            model.graph.initializer.append(
                numpy_helper.from_array(_random_weight(rng, key, shape, readers), key)
            )
    return model


def minilm_path() -> Path:
    from huggingface_hub import hf_hub_download  # only those who download need it

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentences(seed: int) -> Feed:
    """Two rows of 128 tokens, padded from different lengths."""
    mask = (np.arange(128) < np.array([[101], [17]])).astype(np.int64)
    tokens = np.random.default_rng(seed).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def ten_op_model() -> tuple[onnx.ModelProto, Feed]:
    """The size of a typical unit test: five layers of MatMul and Tanh, and an input for them."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for layer in range(5):
        weights.append(numpy_helper.from_array(rng.standard_normal((64, 64), np.float32) / 8, f"w{layer}"))
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"y{layer}"]))
        nodes.append(helper.make_node("Tanh", [f"y{layer}"], [f"x{layer + 1}"]))
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [16, 64]) for name in ("x0", "x5"))
    graph = helper.make_graph(nodes, "ten_ops", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=IR_VERSION)
    return model, {"x0": rng.standard_normal((16, 64), np.float32)}
