"""Softmax and the negative log likelihood, together."""

import popxl
from popxl import Tensor, ops
from popxl._build import as_tensor
from popxl.ops.negative_log_likelihood import REDUCTION_TYPE

__all__ = ["cross_entropy", "cross_entropy_with_grad"]


def cross_entropy(
    x: Tensor, labels: Tensor, ignore_index: int | None = None, reduction: REDUCTION_TYPE = "mean"
) -> Tensor:
    """The loss of logits [..., classes] for labels [...]. Those that equal `ignore_index` do not count."""
    return ops.nll_loss(ops.softmax(x, -1), labels, ignore_index, reduction)


def cross_entropy_with_grad(
    x: Tensor,
    labels: Tensor,
    loss_scaling: float | Tensor = 1,
    ignore_index: int | None = None,
    reduction: REDUCTION_TYPE = "mean",
) -> tuple[Tensor, Tensor]:
    """`cross_entropy`, and `loss_scaling` times its gradient with respect to `x`."""
    scale = as_tensor(loss_scaling, popxl.float32)
    return ops.nll_loss_with_softmax_grad(ops.softmax(x, -1), labels, scale, ignore_index, reduction)
