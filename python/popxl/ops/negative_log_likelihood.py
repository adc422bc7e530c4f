"""Losses of probabilities [..., classes] against labels [...]."""

from typing import Literal, TypeAlias

from popxl._build import apply, apply_all, user_op
from popxl.tensor import Tensor

from ._operands import factor

REDUCTION_TYPE: TypeAlias = Literal["mean", "sum", "none"]
_REDUCTIONS = ("none", "sum", "mean")


def _reduction_code(reduction: REDUCTION_TYPE) -> int:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"Not a valid reduction: {reduction}. Must choose from: mean, sum, none")
    return _REDUCTIONS.index(reduction)


@user_op
def nll_loss(
    probs: Tensor,
    labels: Tensor,
    ignore_index: int | None = None,
    reduction: REDUCTION_TYPE = "mean",
    log_prob: bool = False,
) -> Tensor:
    """Minus the logarithm of each label's probability. Labels equal to `ignore_index` do not count."""
    code = _reduction_code(reduction)
    return apply("nll_loss", probs, labels, ignore_index=ignore_index, reduction=code, logarithms=log_prob)


@user_op
def nll_loss_with_softmax_grad(
    probs: Tensor,
    labels: Tensor,
    loss_grad: float | Tensor = 1,
    ignore_index: int | None = None,
    reduction: REDUCTION_TYPE = "mean",
) -> tuple[Tensor, Tensor]:
    """`nll_loss`, and `loss_grad` times its gradient at the input of the softmax that gave `probs`."""
    code = _reduction_code(reduction)
    loss, gradient = apply_all(
        "nll_loss_and_gradient", probs, labels, factor(loss_grad), ignore_index=ignore_index, reduction=code
    )
    return loss, gradient
