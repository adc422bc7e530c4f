"""The squared norm of a scaled gradient."""

import popxl
from popxl import Tensor, ops
from popxl._build import apply, user_op


@user_op
def grad_reduce_square_add(t: Tensor, loss_scaling: float | Tensor) -> Tensor:
    """The sum of the squares of `t / loss_scaling`, as a float32 scalar."""
    if isinstance(loss_scaling, Tensor):
        loss_scaling = ops.cast(loss_scaling, popxl.float32).reshape(())
    return apply("reduce_sum_square", ops.cast(t, popxl.float32)) / (loss_scaling * loss_scaling)
