"""The steps of Adam, LAMB and AdaMax."""

import math
from typing import TypeAlias

from popxl._build import apply, user_op, write
from popxl.ops._operands import factor
from popxl.tensor import Tensor

_Scalar: TypeAlias = float | Tensor


def _decay(weight: Tensor | None, weight_decay: _Scalar | None) -> list[Tensor]:
    if weight_decay is None or (not isinstance(weight_decay, Tensor) and weight_decay == 0):
        return []
    if weight is None:
        raise ValueError("Weight decay requires weight to not be None.")
    return [weight, factor(weight_decay)]


def _correction(time_step: Tensor | None, beta1: _Scalar | None, beta2: _Scalar | None) -> list[Tensor]:
    """Counts this step. Betas of 0 correct nothing."""
    if time_step is None:
        return [factor(1), factor(0), factor(0)]
    if beta1 is None or beta2 is None:
        raise ValueError("Bias correction requires both beta1 and beta2 to not be None.")
    return [write(time_step, apply("accumulate", time_step, factor(1))), factor(beta1), factor(beta2)]


@user_op
def adam_updater(
    acc_first_order: Tensor,
    acc_second_order: Tensor,
    weight: Tensor | None = None,
    time_step: Tensor | None = None,
    weight_decay: _Scalar | None = None,
    beta1: _Scalar | None = None,
    beta2: _Scalar | None = None,
    epsilon: _Scalar = 1e-07,
) -> Tensor:
    """m / (sqrt(v) + epsilon) + weight_decay * weight, for the moments m and v.

    If there is a `time_step`, this adds 1 to it in place, and corrects the moments' bias.
    """
    decay = _decay(weight, weight_decay)
    correction = _correction(time_step, beta1, beta2)
    return apply("adam_direction", acc_first_order, acc_second_order, factor(epsilon), *correction, *decay)


@user_op
def lamb_updater(
    acc_first_order: Tensor,
    acc_second_order: Tensor,
    weight: Tensor | None = None,
    time_step: Tensor | None = None,
    weight_decay: _Scalar | None = None,
    beta1: _Scalar | None = None,
    beta2: _Scalar | None = None,
    epsilon: _Scalar = 1e-07,
) -> Tensor:
    """The same as `adam_updater`. LAMB differs in what `adam_var_update` does with it."""
    return adam_updater(
        acc_first_order, acc_second_order, weight, time_step, weight_decay, beta1, beta2, epsilon
    )


@user_op
def adamax_updater(
    acc_first_order: Tensor,
    acc_second_order: Tensor,
    weight: Tensor | None = None,
    time_step: Tensor | None = None,
    weight_decay: _Scalar | None = None,
    beta1: _Scalar = 0.9,
    epsilon: _Scalar = 1e-07,
) -> Tensor:
    """As `adam_updater`, but the second moment is used as it is, with no correction and no square root."""
    decay = _decay(weight, weight_decay)
    if time_step is None:
        raise ValueError("AdaMax requires time_step to not be None.")
    operands = [factor(epsilon), *_correction(time_step, beta1, 0), *decay]
    return apply("adam_direction", acc_first_order, acc_second_order, *operands, no_root=True)


@user_op
def adam_var_update(
    t: Tensor,
    x: Tensor,
    r1: Tensor,
    r2: Tensor,
    learning_rate: _Scalar | None = None,
    max_weight_norm: _Scalar | None = None,
) -> Tensor:
    """t -= learning_rate * ratio * x, in place. `r1` and `r2` are the sums of the squares of `t` and `x`.

    The ratio is min(sqrt(r1), max_weight_norm) / sqrt(r2), or 1 if any of the three is 0. By default the
    rate is 1, and the norm has no limit.
    """
    rate = factor(1 if learning_rate is None else learning_rate)
    limit = factor(math.inf if max_weight_norm is None else max_weight_norm)
    return write(t, apply("lamb_step", t, x, rate, r1, r2, limit))
