import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_oracle import Constant, assert_same, check, model_of, noise, one_op, reference, run, run_op, scalar

SPECIAL = np.array([0, -0.0, 1e-6, -1e-6, 0.5, -0.5, 1, -1, 2.5, -2.5, 20, -20, 89, -89, 1e20], np.float32)
ACTIVATIONS = [
    ("Celu", {"alpha": 2.0}),
    ("Elu", {"alpha": 0.3}),
    ("Gelu", {}),
    ("Gelu", {"approximate": "tanh"}),
    ("HardSigmoid", {"alpha": 0.4, "beta": 0.3}),
    ("HardSwish", {}),
    ("LeakyRelu", {"alpha": 1.5}),
    ("Mish", {}),
    ("Relu", {}),
    ("Selu", {}),
    ("Shrink", {"bias": 0.25, "lambd": 0.75}),
    ("Sigmoid", {}),
    ("Softplus", {}),
    ("Softsign", {}),
    ("Tanh", {}),
    ("ThresholdedRelu", {"alpha": 0.5}),
]


@pytest.mark.parametrize(("op", "attributes"), ACTIVATIONS)
def test_activations(op, attributes):
    check(op, np.concatenate([3 * noise(1501), SPECIAL[:-1]]), **attributes)


@pytest.mark.parametrize(("op", "attributes"), ACTIVATIONS)
def test_float16_activations_round_once(op, attributes):
    x = 5 * noise(7, 33, dtype=np.float16)
    expected = reference(*one_op(op, x.astype(np.float32), **attributes))[0]
    actual = run_op(op, x, **attributes)
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, expected, rtol=2**-11 * 1.01, atol=2e-6)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Sinh", np.sinh),
        ("Cosh", np.cosh),
        ("Asinh", np.arcsinh),
        ("Acosh", np.arccosh),
        ("Atanh", np.arctanh),
    ],
)
def test_hyperbolic_functions_are_accurate_at_both_ends(op, function):
    x = np.concatenate([SPECIAL, np.float32([1.0001, 0.9999, -1e20, np.inf, -np.inf, np.nan])])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run_op(op, x), function(x), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    "op",
    ["Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"],
)
def test_binary_ops_broadcast(op, dtype):
    b = noise(5, 1, dtype=dtype)
    check(op, noise(3, 1, 7, dtype=dtype), np.where(b == 0, 3, b))


@pytest.mark.parametrize("op", ["And", "Or", "Xor"])
def test_logic(op):
    check(op, noise(3, 1, 7, dtype=np.bool_), noise(5, 7, dtype=np.bool_))
    check(f"Bitwise{op}", noise(3, 1, 7, dtype=np.int16), noise(5, 7, dtype=np.int16))


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max"])
def test_many_operands(op):
    check(op, *[noise(3, 5, seed=i) for i in range(19)], noise(2, 1, 1))


def test_mod_takes_the_sign_that_it_is_asked_for():
    a, b = np.int32([[7], [-7], [6], [0]]), np.int32([3, -3])
    check("Mod", a, b)
    check("Mod", a, b, fmod=1)


@pytest.mark.parametrize(
    ("base", "exponent"), [(np.float32, np.int64), (np.int32, np.float32), (np.int64, np.int32)]
)
def test_pow_of_mixed_types(base, exponent):
    check("Pow", np.array([[2], [-3], [7]], base), np.array([0, 1, 2, 5], exponent))


def test_clip():
    x = noise(4, 9)
    check("Clip", x, min=-0.5, opset=7)
    check("Clip", x, None, scalar(0.25))
    check("Clip", x, np.array(1, np.float32), np.array(-1, np.float32))
    check("Clip", noise(9, dtype=np.int64), scalar(0, np.int64), scalar(2**63 - 1, np.int64))


def test_tests_of_special_values():
    x = np.float32([0, np.inf, -np.inf, np.nan, 3e38])
    check("IsNaN", x)
    for negative, positive in np.ndindex(2, 2):
        check("IsInf", x, detect_negative=negative, detect_positive=positive)


def test_where():
    check("Where", noise(3, 1, dtype=np.bool_), noise(2, 1, 5, dtype=np.int64), scalar(-4, np.int64))


@pytest.mark.parametrize("to", ["BOOL", "INT8", "INT32", "INT64", "FLOAT16", "DOUBLE"])
def test_cast(to):
    check("Cast", 9 * noise(31), to=getattr(TensorProto, to))
    check("Cast", noise(31, dtype=np.int64), to=getattr(TensorProto, to))


def test_old_broadcasting_names_an_axis():
    x, b = noise(2, 3, 4, 3), noise(3)
    assert_same(run_op("Add", x, b, opset=6, broadcast=1, axis=1), x + b[:, None, None])
    assert_same(run_op("Greater", x, b, opset=6, broadcast=1), x > b)
    assert_same(run_op("PRelu", x, Constant(b), opset=6), np.where(x < 0, x * b[:, None, None], x))
    check("PRelu", x, Constant(b))


def test_dropout_keeps_everything():
    x = noise(3, 4)
    y, mask = run(*one_op("Dropout", x, scalar(0.5), outputs=2))
    assert_same(y, x)
    assert_same(mask, np.ones(x.shape, bool))


@pytest.mark.parametrize("device", ["sim", "cpu"])
@pytest.mark.parametrize(
    ("op", "limits"), [("Add", []), ("Max", []), ("Clip", []), ("Clip", ["one"])], ids=str
)
def test_half_keeps_an_epsilon_above_zero(op, limits, device):
    nodes = [
        helper.make_node(op, ["x", "epsilon", *limits], ["guarded"]),
        helper.make_node("Sqrt", ["guarded"], ["root"]),
        helper.make_node("Div", ["x", "root"], ["y"]),
        helper.make_node("Mul", ["x", "epsilon"], ["tiny"]),
    ]
    inputs = {"x": np.float32([0, 1])}
    constants = {"epsilon": np.array(1e-12, np.float32), "one": np.array(1, np.float32)}
    y, tiny = run(model_of(nodes, inputs, ["y", "tiny"], constants), inputs, half=True, ipusim_device=device)
    assert (y.tolist(), tiny.tolist()) == ([0, 1], [0, 0])
