import math

import pytest
import torch
from poptorch_oracle import Calls

import poptorch

INF, NAN = math.inf, math.nan


def checked(function, *inputs, use_model=False):
    options = poptorch.Options().useIpuModel(use_model)
    options.Precision.enableFloatingPointExceptions(True)
    return poptorch.inferenceModel(Calls(function), options)(*inputs)


def ending_in(value, dtype=torch.float32):
    """Of a size that leaves the last tile a short block."""
    x = torch.ones(131, 67, dtype=dtype)
    x[-1, -1] = value
    return x


@pytest.mark.parametrize(
    ("function", "x", "cause"),
    [
        (lambda x: 1 / x, ending_in(0), "division by zero"),
        (lambda x: torch.exp(x), ending_in(100), "overflow"),
        (lambda x: torch.sqrt(x), ending_in(-1), "invalid operation"),
        (lambda x: x * 0, ending_in(INF), "invalid operation"),
        (lambda x: x > 0, ending_in(NAN), "comparison with NaN"),
        (lambda x: x * x, ending_in(300, torch.half), "float16 overflow"),
        (lambda x: x @ x.T, ending_in(300, torch.half), "float16 overflow"),
        (lambda x: (x + 9).sum(), ending_in(1, torch.half), "float16 overflow"),
    ],
)
def test_one_bad_element_stops_the_run_at_its_op(function, x, cause):
    with pytest.raises(poptorch.Error, match=f"floating-point exception: .*{cause}") as caught:
        checked(function, x)
    assert "test_poptorch_float_exceptions.py" in str(caught.value)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x / x[:, :1]).log() @ x.T, ending_in(2)),
        (lambda x: x + x[-1], ending_in(-INF)),
        (lambda x: x.masked_fill(x > 1, -INF).softmax(1), ending_in(2)),
        (lambda x: torch.where(x.isfinite(), x * 2, 0), ending_in(NAN)),
    ],
)
def test_padding_masks_and_values_that_are_passed_on_raise_nothing(function, x, monkeypatch):
    monkeypatch.setenv("IPUSIM_STRICT", "1")  # which fills the padding with NaN
    torch.testing.assert_close(checked(function, x), function(x))


def test_the_ipu_model_has_no_traps():
    assert checked(lambda x: 1 / x, torch.zeros(1), use_model=True) == INF
