"""Recurrent layers, against ONNX Runtime."""

import numpy as np
import pytest

from ipusim import Error
from onnx_oracle import Constant, assert_same, check, check_model, noise, one_op, run

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
STEPS, BATCH, INPUTS, HIDDEN = 5, 3, 4, 6


def operands(op, directions=1, steps=STEPS):
    width = GATES[op] * HIDDEN
    weights = [
        noise(directions, width, INPUTS),
        noise(directions, width, HIDDEN),
        noise(directions, 2 * width),
    ]
    result = [noise(steps, BATCH, INPUTS), *(Constant(w / 2) for w in weights)]
    result += [np.array([steps, 1, 3], np.int32), noise(directions, BATCH, HIDDEN)]
    if op == "LSTM":
        result += [noise(directions, BATCH, HIDDEN, seed=1), noise(directions, 3 * HIDDEN)]
    return result


def outputs_of(op):
    return 3 if op == "LSTM" else 2


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("given", [3, 8])
def test_directions_with_and_without_optional_inputs(op, direction, given):
    inputs = operands(op, 2 if direction == "bidirectional" else 1)[:given]
    check(op, *inputs, outputs=outputs_of(op), direction=direction, hidden_size=HIDDEN)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.7}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "Relu"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        ("RNN", {"activations": ["ScaledTanh"], "activation_alpha": [0.5], "activation_beta": [2.0]}),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.2]}),
    ],
)
def test_variants(op, attributes):
    check(op, *operands(op), outputs=outputs_of(op), hidden_size=HIDDEN, **attributes)


@pytest.mark.parametrize(
    "options", [{"ipusim_device": "sim"}, {"ipusim_device": "sim", "ipus": 2}, {"ipusim_device": "cpu"}]
)
def test_a_long_sequence(options):
    check_model(*one_op("GRU", *operands("GRU", steps=300), outputs=2, hidden_size=HIDDEN), **options)


def test_half_precision():
    model, inputs = one_op("LSTM", *operands("LSTM"), hidden_size=HIDDEN)
    assert_same(run(model, inputs, half=True)[0], run(model, inputs)[0], 1e-2)


def test_weights_of_the_wrong_shape():
    with pytest.raises(Error, match=r"GRU 'subject': Bad weights shape \[1,24,4\], should be \[1,18,4\]"):
        run(*one_op("GRU", *operands("LSTM")[:3]))
