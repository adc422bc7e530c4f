"""Quantisation, bits and n-grams, against ONNX Runtime and NumPy."""

import numpy as np
import pytest
from onnx import TensorProto

from ipusim import Error
from onnx_oracle import Constant, check, noise, one_op, run, run_op, scalar


def codes(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("shape", "attributes"), [((), {}), ((5,), {"axis": -1}), ((3, 3), {"axis": 1, "block_size": 2})]
)
def test_there_and_back(dtype, shape, attributes):
    scale, zero = np.asarray(abs(noise(*shape)) / 50 + 0.001), codes(*shape, dtype=dtype)
    check("QuantizeLinear", noise(3, 5), scale, zero, **attributes)
    check("DequantizeLinear", codes(3, 5, dtype=dtype, seed=1), scale, zero, **attributes)


def test_integer_sums_are_exact_beyond_float32():
    x, w = codes(1, 700, 2, 2) | 192, codes(2, 700, 2, 2, seed=1) | 192
    expected = np.einsum("ncij,mcij->nm", x.astype(np.int64), w)
    assert expected.min() > 2**24
    np.testing.assert_array_equal(run_op("ConvInteger", x, w).reshape(1, 2), expected)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"strides": [2, 1], "pads": [1, 0, 2, 1]}, {"dilations": [2, 1]}, {"auto_pad": "SAME_LOWER"}],
)
def test_convolution_with_a_scale_for_each_output(attributes):
    x, w = codes(2, 4, 6, 5), codes(6, 2, 2, 3)
    scales, zeros = (np.float32(2) ** -np.arange(6, 12)).astype(np.float32), np.full(6, 120, np.uint8)
    zero = scalar(100, np.uint8)
    operands = x, scalar(0.5), zero, w, scales, zeros, scalar(1), zero, noise(6, dtype=np.int32)
    check("QLinearConv", *operands, group=2, **attributes)


def test_a_zero_point_for_each_row_and_column():
    a, b, rows, columns = codes(3, 4), codes(4, 2), codes(3), codes(2)
    expected = (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns)
    np.testing.assert_array_equal(run_op("MatMulInteger", a, b, rows, columns), expected)


def test_scales_must_suit_their_axis():
    with pytest.raises(Error, match=r"input 'x1' is .*\[4\], but its shape must be \[5\]"):
        run_op("QuantizeLinear", noise(3, 5), noise(4))


@pytest.mark.parametrize("bits", range(1, 9))
def test_packing(bits):
    x = codes(2, 11) >> (8 - bits)
    digits = np.unpackbits(x[..., None], -1, count=bits, bitorder="little").reshape(2, -1)
    packed = run_op("Pack", x, bits=bits, opset=29)
    np.testing.assert_array_equal(packed, np.packbits(digits, -1, bitorder="little"))
    np.testing.assert_array_equal(run_op("Unpack", packed, scalar(11, np.int64), bits=bits, opset=29), x)


def test_bit_casts_keep_every_bit():
    words = np.append(codes(60, dtype=np.uint32), np.array([1, 0x7F800001, 0x80000000], np.uint32))
    floats = run_op("BitCast", words, to=TensorProto.FLOAT, opset=26)
    assert (floats.dtype, floats.tobytes()) == (np.float32, words.tobytes())
    np.testing.assert_array_equal(run_op("BitCast", floats, to=TensorProto.INT32, opset=26), words.view("i"))


def test_bit_casts_in_half_precision_are_of_float32():
    floats = np.float32([1.5, -2, 1024])
    for x, y, to in (
        (floats, floats.view("i"), TensorProto.INT32),
        (floats.view("i"), floats, TensorProto.FLOAT),
    ):
        np.testing.assert_array_equal(run(*one_op("BitCast", x, to=to, opset=26), half=True)[0], y)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_weighted_ngrams_with_skips(mode):
    pool = {"pool_int64s": [0, 2, 1, 1, 0, 2, 0, 1, 2], "ngram_counts": [0, 2, 6], "ngram_indexes": range(5)}
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    x = (codes(3, 12) % 3).astype(np.int64)
    check("TfIdfVectorizer", x, mode=mode, weights=[0.5, 1, 2, 3, 4.0], **pool, **lengths)


@pytest.mark.parametrize("depth", [0, 1, 256, 257, 1001])
def test_the_largest_sums_are_exact(depth):
    left, right = np.full((2, 3, depth), 255, np.uint8), np.full((depth, 5), 255, np.uint8)
    right[::3, 1:] = np.arange(4)
    expected = left.astype(np.int32) @ right.astype(np.int32)
    np.testing.assert_array_equal(run_op("MatMulInteger", left, right), expected)


def test_a_layer_of_a_quantised_transformer_fits():
    rng = np.random.default_rng(0)
    left, right = (rng.integers(0, 256, shape, np.uint8) for shape in [(128, 768), (768, 3072)])
    check("MatMulInteger", left, Constant(right), scalar(3, np.uint8), scalar(250, np.uint8))
