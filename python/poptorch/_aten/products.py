"""Matrix products."""

import torch
from torch import Tensor

from .._capture.rules import Unsupported, aten, lowers, rewrites
from .._capture.values import Value, apply, full
from .layers import in_dtype_of_input


def matmul(out: Tensor, a: Value, b: Value) -> Value:
    return apply("matmul", a.to(out.dtype), b.to(out.dtype))


@lowers(aten.linear.default, infer=in_dtype_of_input(aten.linear.default))
def linear(out: Tensor, x: Value, weight: Value, bias: Value | None) -> Value:
    product = matmul(out, x, weight.swap(0, -1))
    return product if bias is None else product + bias.to(out.dtype)


def _times(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


def add_product(out: Tensor, base: Value, a: Value, b: Value, *, beta: float, alpha: float) -> Value:
    """A term whose factor is 0 is not read, so its NaNs do not count."""
    if a.ndim > out.ndim == 2:  # the sum over a batch of products is one deeper product
        depth = a.shape[0] * a.shape[2]
        a, b = a.swap(0, 1).reshape([a.shape[1], depth]), b.reshape([depth, b.shape[2]])
    product = _times(matmul(out, a, b), alpha) if alpha else full(out.shape, 0, out.dtype)
    return product + _times(base.to(out.dtype), beta) if beta else product


for _packet in (aten.matmul, aten.mm, aten.bmm, aten.mv, aten.dot, aten.vdot):
    lowers(_packet.default, infer=in_dtype_of_input(_packet.default))(matmul)
for _packet in (aten.addmm, aten.addmv, aten.baddbmm, aten.addbmm):
    lowers(_packet.default, infer=in_dtype_of_input(_packet.default, 1))(add_product)


@rewrites(aten.bilinear.default)
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = torch.einsum("...i,oij,...j->...o", a, weight.to(a.dtype), b.to(a.dtype))
    return y if bias is None else y + bias.to(a.dtype)


@rewrites(aten._grouped_mm.default)
def grouped_product(
    rows: Tensor, matrices: Tensor, ends: Tensor | None, bias: Tensor | None, dtype: torch.dtype | None
) -> Tensor:
    """As in a mixture of experts. Which rows meet which matrix depends on data, so all of them meet."""
    if ends is None or bias is not None or (rows.ndim, matrices.ndim) != (2, 3):
        raise Unsupported("other than for groups of rows, without a bias")
    is_before = torch.arange(len(rows)).unsqueeze(-1) < ends.view(-1, 1, 1)
    is_own = is_before & ~torch.cat([torch.zeros_like(is_before[:1]), is_before[:-1]])
    return torch.where(is_own, rows @ matrices, 0).sum(0).to(dtype or rows.dtype)
