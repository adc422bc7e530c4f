import numpy as np
import pytest

from onnx_oracle import Constant, assert_same, check, ints, noise, one_op, reference, run_op, scalar

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    x = 1 + noise(3, 7, 1, 37) / 8
    check(f"Reduce{name}", x, ints(-1, 0), keepdims=0)
    check(f"Reduce{name}", x, axes=[1], opset=11)
    check(f"Reduce{name}", x[0])


@pytest.mark.parametrize("name", ["L1", "Max", "Mean", "Min", "Sum", "SumSquare"])
def test_reductions_of_integers(name):
    check(f"Reduce{name}", noise(5, 11, dtype=np.int32), ints(1))


def test_no_axes_can_mean_no_reduction():
    check("ReduceSum", noise(3, 4), ints(), noop_with_empty_axes=1)


def test_log_sum_exp_survives_extremes():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    assert_same(run_op("ReduceLogSumExp", x, ints(1), keepdims=0), np.logaddexp(*x.T))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_positions_of_tied_extremes(op, last):
    check(op, noise(3, 1501, dtype=np.int32), axis=-1, keepdims=0, select_last_index=last)
    check(op, noise(30, 5, 7).round(), select_last_index=last)


@pytest.mark.parametrize(("exclusive", "reverse"), list(np.ndindex(2, 2)))
def test_cumsum(exclusive, reverse):
    check("CumSum", noise(3, 37, 2), scalar(1, np.int64), exclusive=exclusive, reverse=reverse)
    check("CumSum", noise(1, 5, dtype=np.int64), scalar(0, np.int32), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_family(op, opset):
    check(op, 30 * noise(3, 5, 67), opset=opset)
    check(op, noise(3, 5, 7), axis=-2, opset=opset)


def test_log_softmax_keeps_a_small_loss():
    y = run_op("LogSoftmax", np.float32([[20, 0], [3, 3]]))
    np.testing.assert_allclose(y, [[-np.exp(-20), -20], [-np.log(2)] * 2], rtol=1e-6)


def channel_vectors(count, channels):
    return [Constant(np.abs(noise(channels, seed=i)) + 0.5) for i in range(count)]


NORMS = [
    ("BatchNormalization", channel_vectors(4, 6), {"epsilon": 0.01}),
    ("InstanceNormalization", channel_vectors(2, 6), {}),
    ("GroupNormalization", channel_vectors(2, 6), {"num_groups": 3}),
    ("LayerNormalization", channel_vectors(2, 7), {"epsilon": 0.1}),
    ("LayerNormalization", [Constant(noise(5, 7))], {"axis": 2}),
    ("RMSNormalization", channel_vectors(1, 7), {"opset": 23}),
    ("LRN", [], {"size": 3, "alpha": 0.5, "beta": 0.6, "bias": 2.0}),
    ("LpNormalization", [], {"axis": 1, "p": 1}),
    ("LpNormalization", [], {}),
    ("MeanVarianceNormalization", [], {}),
    ("GlobalAveragePool", [], {}),
    ("GlobalMaxPool", [], {}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), NORMS)
def test_norms(op, operands, attributes):
    check(op, 1 + noise(2, 6, 5, 7), *operands, **attributes)


@pytest.mark.parametrize(("op", "operands", "attributes"), NORMS)
def test_float16_norms_do_not_overflow(op, operands, attributes):
    x = 300 * noise(2, 6, 5, 7, dtype=np.float16)
    halves = [Constant(operand.array.astype(np.float16)) for operand in operands]
    widened = [Constant(half.array.astype(np.float32)) for half in halves]
    expected = reference(*one_op(op, x.astype(np.float32), *widened, **attributes))[0]
    assert_same(run_op(op, x, *halves, **attributes), expected.astype(np.float16))


def test_lrn_may_be_wider_than_the_channels():
    x, size = noise(1, 3, 2, 2), 2**31 - 1
    expected = x / (1 + (x * x).sum(1, keepdims=True)) ** 0.75
    assert_same(run_op("LRN", x, size=size, alpha=float(size)), expected)


def test_layer_norm_gives_its_statistics():
    check("LayerNormalization", noise(3, 5, 33), *channel_vectors(2, 33), outputs=3)


def test_old_group_norm_scales_whole_groups():
    x, (scale, bias) = noise(2, 6, 5), channel_vectors(2, 3)
    repeated = [Constant(vector.array.repeat(2)) for vector in (scale, bias)]
    expected = reference(*one_op("GroupNormalization", x, *repeated, num_groups=3))[0]
    assert_same(run_op("GroupNormalization", x, scale, bias, num_groups=3, opset=18), expected)
