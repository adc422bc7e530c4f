"""Losses. The recorder marks their results as such."""


from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply


def _reduce(losses: Value, reduction: int) -> Value:
    return apply(("identity", "reduce_mean", "reduce_sum")[reduction], losses)


@lowers(aten.mse_loss.default)
def mse_loss(out: Tensor, x: Value, target: Value, reduction: int) -> Value:
    error = x.to(out.dtype) - target.to(out.dtype)
    return _reduce(error * error, reduction)
