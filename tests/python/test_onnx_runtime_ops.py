"""The ops that ONNX Runtime's optimiser and quantiser write, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from ipusim import Error
from onnx_oracle import Constant, assert_same, check, noise, one_op, reference, run, scalar

X, Y, ROW = noise(2, 3, 4), noise(2, 3, 4, seed=1), noise(4)
IMAGE, FILTERS = noise(2, 4, 5, 5), noise(4, 2, 3, 3)
CONV = {"group": 2, "pads": [1] * 4}


def codes(*shape, seed=0):
    """Small enough that ONNX Runtime's 16-bit partial sums do not saturate."""
    return np.random.default_rng(seed).integers(60, 120, shape).astype(np.uint8)


def grid(scale=0.05, zero=90):
    return scalar(scale), scalar(zero, np.uint8)


def runtime_op(op, operands, outputs=1, **attributes):
    model, inputs = one_op(op, *operands, outputs=outputs, domain="com.microsoft")
    model.graph.node[0].attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, inputs


A, B, PIXELS = codes(3, 4), codes(3, 4, seed=1), codes(2, 3, 4, 6)
WEIGHTS, COLUMNS = noise(4, 5, dtype=np.int8), np.abs(noise(5)) / 50
ZEROS = np.zeros(5, np.int8)
CASES = [
    ("Gelu", [X], {}),
    ("BiasGelu", [X, ROW], {}),
    ("FastGelu", [X], {}),
    ("FastGelu", [X, ROW], {}),
    ("QuickGelu", [X], {"alpha": 1.3}),
    ("FusedMatMul", [X, Y], {"transB": 1, "alpha": 0.5}),
    ("FusedMatMul", [X, Y], {"transA": 1, "transBatchA": 1, "transBatchB": 1}),
    ("FusedGemm", [X[0], Y[0]], {"transB": 1, "alpha": 2.0, "activation": "Tanh"}),
    ("FusedGemm", [X[0], Y[0], ROW], {"transA": 1, "activation": "LeakyRelu", "activation_alpha": 0.3}),
    ("FusedConv", [IMAGE, FILTERS], CONV | {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
    ("FusedConv", [IMAGE, FILTERS], CONV | {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
    ("FusedConv", [IMAGE, FILTERS, ROW, IMAGE], CONV | {"activation": "Relu"}),
    ("SkipLayerNormalization", [X, Y, ROW], {}),
    ("SkipLayerNormalization", [X, Y, ROW, -ROW, ROW * 2], {"epsilon": 0.1}),
    ("SkipSimplifiedLayerNormalization", [X, Y, ROW, -ROW], {"epsilon": 0.1}),
    ("QuantizeLinear", [X, *grid()], {}),
    ("DequantizeLinear", [A, *grid()], {}),
    ("QLinearAdd", [A, *grid(), B[0], *grid(0.03, 70), *grid(0.07, 100)], {}),
    ("QLinearMul", [A, *grid(), B, *grid(0.03, 70), *grid(0.02, 100)], {}),
    ("QLinearSigmoid", [A, *grid(), *grid(1 / 256, 0)], {}),
    ("QLinearLeakyRelu", [A, *grid(), *grid(0.02)], {"alpha": 0.3}),
    ("QLinearSoftmax", [PIXELS, *grid(), *grid(1 / 256, 0)], {"axis": 1, "opset": 13}),
    ("QLinearSoftmax", [PIXELS, *grid(), *grid(1 / 256, 0)], {"axis": 2, "opset": 11}),
    ("QLinearGlobalAveragePool", [PIXELS, *grid(), *grid(0.01)], {"channels_last": 1}),
    ("QLinearAveragePool", [PIXELS, *grid(), *grid(0.02)], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    ("QLinearConcat", [*grid(0.04), A, *grid(), B, *grid(0.03, 70)], {"axis": -1}),
    ("QLinearWhere", [A > 90, A, *grid(), B, *grid(0.03, 70), *grid(0.04)], {}),
    ("QGemm", [A, *grid(), WEIGHTS, COLUMNS, ZEROS, noise(5, dtype=np.int32)], {"alpha": 0.5}),
    ("QGemm", [A, *grid(), B, *grid(0.03, 70), None, *grid(0.07)], {"transB": 1}),
    ("MatMulIntegerToFloat", [A, WEIGHTS, scalar(0.1), COLUMNS, grid()[1], None, COLUMNS], {}),
    ("DynamicQuantizeMatMul", [X, WEIGHTS, COLUMNS, ZEROS, COLUMNS], {}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_results(op, operands, attributes):
    model, inputs = runtime_op(op, operands, **attributes)
    [actual], [expected] = run(model, inputs), reference(model, inputs)
    if expected.dtype == np.uint8:  # a tie may round either way
        assert actual.dtype == np.uint8
        np.testing.assert_allclose(actual.astype(int), expected, atol=1)
    else:
        assert_same(actual, expected)


def test_simplified_layer_normalization():
    check("SimplifiedLayerNormalization", X, ROW, axis=-1, epsilon=0.1)


def test_a_skip_normalization_gives_its_sum():
    model, inputs = runtime_op("SkipLayerNormalization", [X, Y, ROW, None, ROW], outputs=4)
    del model.graph.output[1:3]
    assert_same(run(model, inputs)[1], X + Y + ROW)


@pytest.mark.parametrize("shape", [(2,), (2, 12)])
def test_a_quantised_lstm_is_within_the_rounding_of_its_activations(shape):
    weights = [Constant(noise(2, width, 12, dtype=np.int8)) for width in (4, 3)]
    scales = [Constant(np.abs(noise(*shape)) / 20), Constant(np.zeros(shape, np.int8))]
    operands = [X, *weights, noise(2, 24), *[None] * 4, *scales, *scales]
    model, inputs = runtime_op(
        "DynamicQuantizeLSTM", operands, outputs=3, hidden_size=3, direction="bidirectional"
    )
    for actual, expected in zip(run(model, inputs), reference(model, inputs), strict=True):
        assert_same(actual, expected, 0.02)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("GroupQueryAttention", [X], {}, "try the model that they started from"),
        ("FusedGemm", [X[0], Y[0].T], {"activation": "Loop"}, "activation 'Loop' is not supported"),
        ("QLinearConcat", [*grid(), A, *grid(), B], {"axis": 0}, "needs a scale and a zero point"),
    ],
)
def test_refusals(op, operands, attributes, message):
    with pytest.raises(Error, match=message):
        run(*runtime_op(op, operands, **attributes))


@pytest.mark.parametrize("case", [case for case in CASES if case[0] in ("QGemm", "DynamicQuantizeMatMul")])
def test_half_refuses_a_quantised_product(case):
    with pytest.raises(Error, match="quantised product"):
        run(*runtime_op(*case[:2], **case[2]), half=True)


def test_half_refuses_a_quantised_convolution():
    operands = [codes(1, 4, 5, 5), *grid(), codes(4, 2, 3, 3), *grid(), *grid(), noise(4, dtype=np.int32)]
    with pytest.raises(Error, match="quantised product"):
        run(*one_op("QLinearConv", *operands, **CONV), half=True)
