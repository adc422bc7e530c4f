"""Normalisation layers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._capture import active
from .._capture.rules import aten, lowers
from .._capture.values import Value, apply, apply_all
from .layers import in_dtype_of_input, or_filled, wide

Weight = Value | None


def _like_input(x: Tensor, *_args: object) -> Tensor:
    return torch.empty_like(x)


def _affine(x: Value, weight: Weight, bias: Weight) -> list[Value]:
    return [or_filled(weight, x.shape[1:2], 1), or_filled(bias, x.shape[1:2], 0)]


def _with_running_statistics(
    x: Value, affine: Sequence[Value], mean: Weight, var: Weight, eps: float
) -> Value:
    if mean is None or var is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
    return apply("batch_norm", x, *affine, apply("detach", mean), apply("detach", var), epsilon=eps)


def _keep(running: Weight, updated: Value) -> None:
    """An inference model leaves the statistics alone, even if the layer is in training mode."""
    if running is not None and active().is_training:
        running.write(apply("detach", updated))


@lowers(aten.batch_norm.default, infer=_like_input)
def batch_norm(
    _out: Tensor,
    x: Value,
    weight: Weight,
    bias: Weight,
    mean: Weight,
    var: Weight,
    training: bool,
    momentum: float,
    eps: float,
    _cudnn: bool,
) -> Value:
    affine = _affine(x, weight, bias)
    if not training:
        return _with_running_statistics(x, affine, mean, var, eps)
    running = or_filled(mean, x.shape[1:2], 0), or_filled(var, x.shape[1:2], 1)
    y, new_mean, new_var, *_ = apply_all(
        "batch_norm_training", x, *affine, *running, epsilon=eps, momentum=1 - momentum, unbiased=True
    )
    _keep(mean, new_mean)
    _keep(var, new_var)
    return y


@lowers(aten.instance_norm.default, infer=_like_input)
def instance_norm(
    _out: Tensor,
    x: Value,
    weight: Weight,
    bias: Weight,
    mean: Weight,
    var: Weight,
    uses_own_statistics: bool,
    momentum: float,
    eps: float,
    _cudnn: bool,
) -> Value:
    affine = _affine(x, weight, bias)
    if not uses_own_statistics:
        return _with_running_statistics(x, affine, mean, var, eps)
    if mean is not None and var is not None:
        rows = wide(x).reshape([*x.shape[:2], -1])
        offsets = rows - apply("reduce_mean", rows, axes=[2], keepdims=True)
        squares = apply("reduce_sum_square", offsets, axes=[0, 2]) / (rows.shape[0] * (rows.shape[2] - 1))
        for running, own in ((mean, apply("reduce_mean", rows, axes=[0, 2])), (var, squares)):
            _keep(running, wide(running) * (1 - momentum) + own * momentum)
    return apply("instance_norm", x, *affine, epsilon=eps)


def _dealt(x: Value, axis: int, hands: int) -> Value:
    """Reorders the axis as if it were dealt like cards, and the hands then joined."""
    return x.reshape([*x.shape[:axis], -1, hands, *x.shape[axis + 1 :]]).swap(axis, axis + 1).reshape(x.shape)


@lowers(aten.group_norm.default, infer=_like_input)
def group_norm(
    _out: Tensor, x: Value, groups: int, weight: Weight, bias: Weight, eps: float, _cudnn: bool
) -> Value:
    if not active().has_strided_groups:
        return apply("group_norm", x, *_affine(x, weight, bias), groups=groups, epsilon=eps)
    affine = [_dealt(vector, 0, groups) for vector in _affine(x, weight, bias)]
    y = apply("group_norm", _dealt(x, 1, groups), *affine, groups=groups, epsilon=eps)
    return _dealt(y, 1, x.shape[1] // groups)


@lowers(aten.layer_norm.default, infer=in_dtype_of_input(aten.layer_norm.default))
def layer_norm(
    _out: Tensor, x: Value, shape: Sequence[int], weight: Weight, bias: Weight, eps: float, _cudnn: bool
) -> Value:
    affine = [] if weight is None and bias is None else [or_filled(weight, [], 1)]
    affine += [] if bias is None else [bias]
    return apply("layer_norm", x, *affine, axes=range(-len(shape), 0), epsilon=eps)


@lowers(aten.rms_norm.default, infer=in_dtype_of_input(aten.rms_norm.default))
def rms_norm(_out: Tensor, x: Value, shape: Sequence[int], weight: Weight, eps: float | None) -> Value:
    epsilon = torch.finfo(torch.float32).eps if eps is None else eps
    return apply(
        "rms_norm", x, *([] if weight is None else [weight]), axes=range(-len(shape), 0), epsilon=epsilon
    )
