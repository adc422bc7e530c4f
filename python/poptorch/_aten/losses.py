"""Losses. The recorder marks their results as such."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._capture.rules import aten, intercepts, lowers
from .._capture.values import Value, apply
from .._markers import identity_loss
from .layers import in_dtype_of_input, wide

EACH, MEAN, SUM = range(3)  # PyTorch's codes
_ENGINE_CODES = {EACH: 0, SUM: 1, MEAN: 2}

Weight = Value | None


def reduce(losses: Value, reduction: int) -> Value:
    return (
        losses if reduction == EACH else apply("reduce_mean" if reduction == MEAN else "reduce_sum", losses)
    )


def _weighted(x: Value, weight: Weight) -> Value:
    return x if weight is None else x * wide(weight)


@lowers(aten.mse_loss.default)
def mse_loss(_out: Tensor, x: Value, target: Value, reduction: int) -> Value:
    error = wide(x) - wide(target)
    return reduce(error * error, reduction)


def _classes_last(x: Value) -> Value:
    return x.permute([0, *range(2, x.ndim), 1]) if x.ndim > 2 else x


def _label_loss(
    logs: Value, labels: Value, weight: Weight, reduction: int, ignored: int, smoothing: float = 0
) -> Value:
    labels = labels.to(torch.int32).reshape(logs.shape[:-1])
    is_plain = weight is None and not smoothing
    code = _ENGINE_CODES[reduction if is_plain else EACH]
    losses = apply("nll_loss", logs, labels, reduction=code, ignore_index=ignored, logarithms=True)
    if is_plain:
        return losses
    counts = ~apply("equal", labels, ignored)
    shares = wide(counts)
    if weight is not None:
        shares = shares * wide(apply("gather", weight, apply("where", counts, labels, 0)))
    losses = wide(losses) * shares
    if smoothing:
        uniform = -apply("reduce_mean", _weighted(wide(logs), weight), axes=[-1])
        losses = losses * (1 - smoothing) + apply("where", counts, uniform, 0) * smoothing
    if reduction != MEAN:
        return reduce(losses, reduction)
    total = reduce(shares, SUM)  # As in the engine's op, the mean of no labels is 0.
    return reduce(losses, SUM) / apply("where", apply("equal", total, 0), 1, total)


def nll_loss(_out: Tensor, x: Value, labels: Value, weight: Weight, reduction: int, ignored: int) -> Value:
    return _label_loss(_classes_last(x), labels, weight, reduction, ignored)


for _op in (aten.nll_loss_nd.default, aten.nll_loss.default, aten.nll_loss2d.default):
    lowers(_op, infer=in_dtype_of_input(_op))(nll_loss)


@lowers(aten.cross_entropy_loss.default, infer=in_dtype_of_input(aten.cross_entropy_loss.default))
def cross_entropy(
    _out: Tensor, x: Value, target: Value, weight: Weight, reduction: int, ignored: int, smoothing: float
) -> Value:
    logs = apply("log_softmax", _classes_last(x))
    if not target.dtype.is_floating_point:
        return _label_loss(logs, target, weight, reduction, ignored, smoothing)
    shares = wide(_classes_last(target))
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / logs.shape[-1]
    return reduce(-apply("reduce_sum", _weighted(wide(logs) * shares, weight), axes=[-1]), reduction)


@lowers(aten.binary_cross_entropy.default, infer=in_dtype_of_input(aten.binary_cross_entropy.default))
def binary_cross_entropy(_out: Tensor, x: Value, target: Value, weight: Weight, reduction: int) -> Value:
    return reduce(_weighted(wide(apply("binary_cross_entropy", x, target.to(x.dtype))), weight), reduction)


@lowers(aten.binary_cross_entropy_with_logits.default)
def binary_cross_entropy_with_logits(
    _out: Tensor, x: Value, target: Value, weight: Weight, positive_weight: Weight, reduction: int
) -> Value:
    x, target = wide(x), wide(target)
    surprise = apply("softplus", -x)
    if positive_weight is not None:
        surprise = surprise * ((wide(positive_weight) - 1) * target + 1)
    return reduce(_weighted((1 - target) * x + surprise, weight), reduction)


@lowers(aten.soft_margin_loss.default)
def soft_margin_loss(_out: Tensor, x: Value, target: Value, reduction: int) -> Value:
    return reduce(apply("softplus", -wide(x) * wide(target)), reduction)


@intercepts(functional.gaussian_nll_loss)
def gaussian_nll_loss(
    x: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """PyTorch's own reads the variances on the host, to refuse negative ones."""
    var = var if isinstance(var, Tensor) else torch.full_like(x, var)
    if var.shape == x.shape[:-1]:
        var = var.unsqueeze(-1)
    elif var.ndim != x.ndim:
        raise ValueError(f"var is of incorrect size: {list(var.shape)}, for an input of {list(x.shape)}")
    var = var.detach().clamp(min=eps) + (var - var.detach())  # the floor does not stop the gradient
    losses = (var.log() + (x - target) ** 2 / var + (math.log(2 * math.pi) if full else 0)) / 2
    return identity_loss(losses, reduction)


def _mark_result(function: Callable[..., Tensor]) -> None:
    @intercepts(function)
    def marked(*args: Any, **keywords: Any) -> Tensor:
        return identity_loss(function(*args, **keywords), "none")


# PyTorch writes all of these in Python, or their weights and means, where the recorder sees no loss.
for _name in (
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "multilabel_soft_margin_loss",
    "triplet_margin_with_distance_loss",
):
    _mark_result(getattr(functional, _name))
