"""Updating a tensor in place. The operands may have other dtypes than it has."""

from popxl._build import apply, user_op, write
from popxl.ops._operands import checked, factor
from popxl.tensor import Tensor


@user_op
def accumulate_(t: Tensor, X: Tensor, f: float | Tensor | None = None) -> Tensor:
    """t += f * X."""
    return write(t, apply("accumulate", t, X, *([] if f is None else [factor(f)])))


@user_op
def accumulate_square_(t: Tensor, X: Tensor, f: float | Tensor = 1.0) -> Tensor:
    """t += f * X ** 2."""
    return write(t, apply("accumulate", t, X, factor(f), square=True))


@user_op
def accumulate_mean_(t: Tensor, X: Tensor, step: float | Tensor) -> Tensor:
    """Takes `X` into `t`, the mean of `step` earlier values."""
    return write(t, apply("running_mean", t, X, factor(step)))


@user_op
def accumulate_moving_average_(t: Tensor, X: Tensor, f: float | Tensor) -> Tensor:
    """t = f * t + (1 - f) * X."""
    return write(t, apply("moving_average", t, X, factor(f)))


@user_op
def accumulate_moving_average_square_(t: Tensor, X: Tensor, f: float | Tensor) -> Tensor:
    """t = f * t + (1 - f) * X ** 2."""
    return write(t, apply("moving_average", t, X, factor(f), square=True))


@user_op
def accumulator_scale_(t: Tensor, f: float | Tensor) -> Tensor:
    """t *= f. A constant 0 clears infinities and NaN too."""
    return write(t, apply("scale", t, factor(f)))


@user_op
def accumulator_zero_(t: Tensor) -> Tensor:
    """t = 0."""
    return accumulator_scale_(t, 0.0)


@user_op
def sparse_accumulate_(
    t: Tensor,
    X: Tensor,
    indices: Tensor,
    axis: int = 0,
    f: float | Tensor | None = None,
    W: Tensor | None = None,
) -> Tensor:
    """Adds `f * X` to the rows of `t` that `gather` would take. `W`, a hint for layout, is not needed."""
    if W is not None:
        checked(W)
    return write(t, apply("sparse_accumulate", t, indices, X, *([] if f is None else [factor(f)]), axis=axis))


@user_op
def copy_var_update_(t: Tensor, X: Tensor) -> Tensor:
    """t = X."""
    is_regrouped = checked(t).shape != checked(X).shape and t.nelms == X.nelms
    return write(t, apply("reshape", X, shape=t.shape) if is_regrouped else X)
