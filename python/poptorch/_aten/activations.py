"""Activation functions and softmax."""

from typing import Any

import torch
from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply, as_value
from .operands import widened


def _same_as_engine(op: Any, name: str, *attributes: str, **fixed: float) -> None:
    @lowers(op.default)
    def activation(_out: Tensor, x: Value, *args: float) -> Value:
        return apply(name, x, **dict(zip(attributes, map(float, args), strict=True)), **fixed)


_same_as_engine(aten.relu, "relu")
_same_as_engine(aten.leaky_relu, "leaky_relu", "alpha")
_same_as_engine(aten.celu, "celu", "alpha")
_same_as_engine(aten.selu, "selu")
_same_as_engine(aten.silu, "swish")
_same_as_engine(aten.mish, "mish")
_same_as_engine(aten.hardswish, "hard_swish")
_same_as_engine(aten.hardsigmoid, "hard_sigmoid", alpha=1 / 6, beta=0.5)


def _shrunk(x: Value, lambd: float, bias: float) -> Value:
    return apply("where", apply("is_nan", x), x, apply("shrink", x, lambd=float(lambd), bias=float(bias)))


@lowers(aten.hardshrink.default)
def hardshrink(_out: Tensor, x: Value, lambd: float) -> Value:
    return _shrunk(x, lambd, 0)


@lowers(aten.softshrink.default)
def softshrink(_out: Tensor, x: Value, lambd: float) -> Value:
    return _shrunk(x, lambd, lambd)


@lowers(aten.elu.default)
def elu(_out: Tensor, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale != 1:
        x = apply("where", x > 0, widened(x), widened(x) * input_scale)
    return apply("selu", x, alpha=float(alpha), gamma=float(scale))


@lowers(aten.gelu.default)
def gelu(_out: Tensor, x: Value, *, approximate: str) -> Value:
    return apply("gelu", x, approximate=approximate == "tanh")


@lowers(aten.softplus.default)
def softplus(_out: Tensor, x: Value, beta: float, threshold: float) -> Value:
    if beta == 1 and threshold >= 20:  # beyond which it is x anyway
        return apply("softplus", x)
    x = widened(x)
    return apply("where", x * beta > threshold, x, apply("softplus", x * beta) / beta)


@lowers(aten.log_sigmoid.default)
def log_sigmoid(_out: Tensor, x: Value) -> Value:
    return -apply("softplus", -x)


@lowers(aten.threshold.default)
def threshold(out: Tensor, x: Value, level: float, replacement: float) -> Value:
    return apply("where", x <= level, as_value(replacement, out.dtype), x)


@lowers(aten.hardtanh.default, aten.relu6.default)
def hardtanh(_out: Tensor, x: Value, low: float = 0, high: float = 6) -> Value:
    return apply("clip", x, low, high, strict=True)


def _infer_prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return torch.prelu(x, slopes.to(x.dtype))


@lowers(aten.prelu.default, infer=_infer_prelu)
def prelu(_out: Tensor, x: Value, slopes: Value) -> Value:
    """The activations decide the dtype, as in a linear layer."""
    along_channels = [slopes.size, *[1] * (x.ndim - 2)] if x.ndim else []
    return apply("prelu", x, slopes.to(x.dtype).reshape(along_channels))


@lowers(aten.glu.default)
def glu(out: Tensor, x: Value, dim: int) -> Value:
    half = out.shape[dim]
    return x.slice(dim, 0, half) * apply("sigmoid", x.slice(dim, half, half))


def _softmax(name: str, *ops: Any) -> None:
    @lowers(*ops)
    def normalised(out: Tensor, x: Value, dim: int, _dtype: object) -> Value:
        return apply(name, x.to(out.dtype).reshape(x.shape or [1]), axes=[dim])


_softmax("softmax", aten.softmax.int, aten._softmax.default)
_softmax("log_softmax", aten.log_softmax.int, aten._log_softmax.default)
