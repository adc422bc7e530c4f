"""Random numbers and dropout. Their seeds come from Options.randomSeed, so a generator is ignored."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._capture import dtypes
from .._capture.rules import aten, lowers, prims, rewrites
from .._capture.values import Operand, Value, apply, apply_all, as_value, seed
from .operands import widened


def _uniform(shape: Sequence[int], low: float = 0, high: float = 1) -> Value:
    return apply("random_uniform", seed(), dims=shape, low=float(low), high=float(high))


def _exponential(shape: Sequence[int]) -> Value:
    """Never 0, since callers take its logarithm or divide by it."""
    return -apply("log1p", -apply("maximum", _uniform(shape), 2.0**-25))


@lowers(aten.uniform.default)
def uniform(out: Tensor, _like: object, low: float, high: float) -> Value:
    numbers = _uniform(out.shape, low, high)
    if out.dtype is torch.float16 and low < high:  # or else rounding could reach `high`
        return apply("minimum", numbers, float(np.nextafter(np.float16(high), np.float16(low))))
    return numbers


@lowers(prims.uniform)
def primitive_uniform(out: Tensor, _shape: object, *, low: float, high: float) -> Value:
    return uniform(out, None, low, high)


@lowers(aten.rand, aten.rand_like)
def rand(out: Tensor, *_args: object) -> Value:
    return uniform(out, None, 0, 1)


@lowers(aten.randn, aten.randn_like, prims.normal)
def randn(out: Tensor, *_args: object, mean: float = 0, std: float = 1) -> Value:
    return apply("random_normal", seed(), dims=out.shape, to=out.dtype, mean=float(mean), std=float(std))


@lowers(aten.normal_functional.default)
def normal_like(out: Tensor, _like: Value, mean: float, std: float) -> Value:
    return randn(out, mean=mean, std=std)


@lowers(aten.normal)
def normal(out: Tensor, mean: Operand, std: Operand, *_size: object) -> Value:
    if not isinstance(mean, Value) and not isinstance(std, Value):
        return randn(out, mean=mean, std=std)
    return apply("detach", randn(out) * as_value(std, out.dtype) + as_value(mean, out.dtype))


@lowers(aten.exponential.default)
def exponential(out: Tensor, _like: Value, rate: float) -> Value:
    if not rate > 0:
        raise RuntimeError(f"exponential_ expects lambda > 0.0, but found lambda={rate}")
    numbers = _exponential(out.shape) / rate
    return apply("maximum", numbers, 2.0**-24) if out.dtype is torch.float16 else numbers


@lowers(aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli.Tensor)
def bernoulli(out: Tensor, x: Value, chance: "Operand | None" = None) -> Value:
    if isinstance(chance, float | int) and not 0 <= chance <= 1:
        raise RuntimeError(f"bernoulli_ expects p to be in [0, 1], but got p={chance}")
    return _uniform(out.shape) < as_value(x if chance is None else chance, torch.float32)


def _integers(out: Tensor, low: int, high: int | None) -> Value:
    """Without `high`, as many as the dtype holds exactly."""
    if high is None and out.is_floating_point():
        high = int(2 / torch.finfo(out.dtype).eps) + 1
    elif high is None:
        high = 2 if out.dtype is torch.bool else torch.iinfo(dtypes.narrow(out.dtype)).max + 1
    return apply("random_integer", seed(), dims=out.shape, low=low, high=high)


@lowers(aten.randint)
def randint(out: Tensor, *args: int) -> Value:
    return _integers(out, args[0] if len(args) > 2 else 0, args[-2])


@lowers(aten.randint_like.default, aten.randint_like.low_dtype, aten.random.default, aten.random.to)
@lowers(getattr(aten.random, "from"), aten.randint_like.generator, aten.randint_like.low_generator_dtype)
def randint_like(out: Tensor, _like: Value, *bounds: int) -> Value:
    return _integers(out, bounds[0] if len(bounds) > 1 else 0, bounds[-1] if bounds else None)


@lowers(aten.randperm)
def randperm(out: Tensor, _count: int) -> Value:
    return apply_all("top_k", apply("random_integer", seed(), dims=out.shape, low=0, high=2**31))[1]


@lowers(aten.multinomial.default)
def multinomial(_out: Tensor, weights: Value, count: int, replacement: bool) -> Value:
    """Each class arrives after a time that is exponential at its rate, and the first ones are drawn."""
    *rows, classes = weights.shape
    if count > classes and not replacement:
        raise RuntimeError("cannot sample n_sample > prob_dist.size(-1) samples without replacement")
    rates = apply("detach", widened(weights))
    if replacement or count == 1:
        return apply("argmax", rates.reshape([*rows, 1, classes]) / _exponential([*rows, count, classes]))
    return apply_all("top_k", rates / _exponential(weights.shape), k=count)[1]


def _unless_idle(x: Tensor, ratio: float, is_training: bool) -> Tensor:
    if not 0 <= ratio <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {ratio}")
    return torch.empty_like(x) if is_training and ratio else x


@lowers(aten.dropout.default, infer=_unless_idle)
def dropout(_out: Tensor, x: Value, ratio: float, _is_training: bool) -> Value:
    return apply("dropout", x, seed(), ratio=float(ratio))


@lowers(aten.feature_dropout.default, infer=_unless_idle)
def feature_dropout(_out: Tensor, x: Value, ratio: float, _is_training: bool) -> Value:
    return apply("dropout", x, seed(), ratio=float(ratio), dims=[*x.shape[:2], *[1] * (x.ndim - 2)])


@rewrites(aten.rrelu.default)
def rrelu(x: Tensor, low: float, high: float, is_training: bool, _generator: object) -> Tensor:
    if not is_training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return torch.where(x > 0, x, x * torch.empty_like(x).uniform_(low, high))
