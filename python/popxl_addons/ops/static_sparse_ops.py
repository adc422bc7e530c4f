"""Products with a constant sparse matrix."""

from typing import Any

import numpy as np

import popxl
from ipusim._arrays import Array
from popxl._build import apply, user_op

__all__ = ["dense_const_sparse_matmul", "random_sparse"]


def random_sparse(dense: Array, density: float = 0.5) -> Array:
    """Zeroes `dense` in place, sparing each element with chance `density`, and always at least one."""
    is_kept = np.random.random_sample(dense.shape) < density  # noqa: NPY002
    if is_kept.size and not is_kept.any():
        is_kept.flat[0] = True
    dense[~is_kept] = 0
    return dense


@user_op
def dense_const_sparse_matmul(lhs: popxl.Tensor, rhs: Any, output_cols: int) -> popxl.Tensor:
    """`lhs @ rhs`, for a SciPy `csr_matrix` or anything else with its `data`, `indices` and `indptr`."""
    if getattr(rhs, "format", "csr") != "csr":
        raise TypeError(f"`rhs` must be in the format 'csr', not '{rhs.format}'.")
    values = popxl.constant(rhs.data, lhs.dtype, name="sparse_values")
    return apply("sparse_matmul", lhs, values, starts=rhs.indptr, indices=rhs.indices, columns=output_cols)
