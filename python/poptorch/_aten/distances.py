"""Distances between all the pairs of two sets of points."""

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.tensors import tensor_of
from .._capture.values import Value, apply, constant
from .layers import wide


@rewrites(aten._cdist_forward.default)
def distances(a: Tensor, b: Tensor, p: float, _mode: int | None) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)
    return norms


@lowers(aten._euclidean_dist.default)
def distances_by_product(_out: Tensor, a: Value, b: Value) -> Value:
    a, b = wide(a), wide(b).swap(-1, -2)
    rows = apply("reduce_sum_square", a, axes=[-1], keepdims=True)
    squares = rows + apply("reduce_sum_square", b, axes=[-2], keepdims=True) - apply("matmul", a, b) * 2
    coincide = squares <= 0  # where the root's slope is infinite, and PyTorch's gradient is 0
    return apply("where", coincide, 0, apply("sqrt", apply("where", coincide, 1, squares)))


@rewrites(aten._pdist_forward.default)
def distances_within(x: Tensor, p: float) -> Tensor:
    first, second = (tensor_of(constant(rows, torch.int32)) for rows in np.triu_indices(len(x), 1))
    norms: Tensor = torch.linalg.vector_norm(x.index_select(0, first) - x.index_select(0, second), p, -1)
    return norms
