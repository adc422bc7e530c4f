"""Embeddings, bags of them, and one-hot codes."""

import math
from typing import Any

import torch
from torch import Tensor

from .._capture.builder import active
from .._capture.rules import aten, lowers, rewrites
from .._capture.tensors import value_of
from .._capture.values import Value, apply, full
from .._errors import Error
from .factories import positions
from .scatters import Mode, scatter_rows

_SUM, _MEAN, _MAX = range(3)  # PyTorch's modes of a bag


def _looked_up(table: Value, indices: Value, scales_by_frequency: bool) -> Value:
    rows = apply("gather", table, indices, refuse_negative=True)
    if not scales_by_frequency or not active().is_training:
        return rows
    counts = scatter_rows(full(table.shape[:1], 0, torch.float32), indices, 1, 0, Mode.ADD)
    fixed = apply("detach", rows)
    return fixed + (rows - fixed) / apply("gather", counts, indices).reshape([*indices.shape, 1]).to(
        rows.dtype
    )


@lowers(aten.embedding.default)
def embedding(
    _out: Tensor, table: Value, indices: Value, padding_index: int, scales_by_frequency: bool, _sparse: bool
) -> Value:
    indices = indices.to(torch.int32)
    rows = _looked_up(table, indices, scales_by_frequency)
    if padding_index < 0 or not active().is_training:
        return rows
    is_padding = apply("equal", indices, padding_index).reshape([*indices.shape, 1])
    return apply("where", is_padding, apply("detach", rows), rows)


@rewrites(aten.embedding_renorm_.default)
def embedding_renorm(table: Tensor, indices: Tensor, max_norm: float, order: float) -> Tensor:
    indices = indices.reshape(-1)
    rows = table.index_select(0, indices)
    norms = torch.linalg.vector_norm(rows, order, dim=1, keepdim=True)
    return table.index_put_(
        [indices], torch.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    )


def _bag_shapes(
    table: Tensor, indices: Tensor, offsets: Tensor, _scales: bool, mode: int, *rest: Any
) -> tuple[Tensor, ...]:
    _sparse, weights, has_last_offset, *_ = rest
    if table.ndim != 2 or offsets.ndim != 1 or indices.is_floating_point() or offsets.is_floating_point():
        raise RuntimeError("embedding_bag takes a matrix of weights, integer indices and a vector of offsets")
    if weights is not None and (mode != _SUM or weights.numel() != indices.numel()):
        raise RuntimeError("embedding_bag takes per_sample_weights only in mode 'sum', one for each index")
    bags = len(offsets) - has_last_offset
    return table.new_empty(bags, table.shape[1]), *(indices.new_empty(n) for n in (indices.numel(), bags, 0))


@lowers(aten.embedding_bag, infer=_bag_shapes)
def embedding_bag(
    out: tuple[Tensor, ...],
    table: Value,
    indices: Value,
    offsets: Value,
    scales_by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Value | None,
    _has_last_offset: bool,
    padding_index: int | None = None,
) -> tuple[Value, ...]:
    """Gives the bags, the bag of each index, their sizes, and nothing for the indices of the maxima."""
    indices, shape = indices.reshape([-1]), out[0].shape
    rows = _looked_up(table, indices, scales_by_frequency).to(torch.float32)
    if weights is not None:
        rows = rows * weights.to(torch.float32).reshape([-1, 1])
    owners = apply("bucketize", positions(indices.size), offsets, right=True) - 1
    if padding_index is not None:
        owners = apply("where", apply("equal", indices, padding_index % table.shape[0]), -1, owners)

    def combined(start: Value, updates: Value, how: Mode) -> Value:
        return (
            apply("scatter", start, owners, updates, mode=how, ignore_outside=True) if start.size else start
        )

    sizes = combined(full(shape[:1], 0, torch.int32), full(owners.shape, 1, torch.int32), Mode.ADD)
    column = sizes.reshape([-1, 1])
    if mode == _MAX:
        bags = apply("where", column > 0, combined(full(shape, -math.inf, rows.dtype), rows, Mode.MAX), 0)
    else:
        bags = combined(full(shape, 0, rows.dtype), rows, Mode.ADD)
    if mode == _MEAN:
        bags = bags / apply("maximum", column, 1).to(bags.dtype)
    return bags, owners, sizes, positions(0)


@rewrites(aten.one_hot.default)
def count_classes(indices: Tensor, classes: int) -> Any:
    if classes != -1:
        return NotImplemented
    known = value_of(indices).known()
    if known is None:
        raise Error(
            f"{active().user_line()}: OneHot num classes must be specified and must be constant. "
            "Without num_classes, the shape of one_hot's result would depend on the data."
        )
    return aten.one_hot.default(indices, int(known.max()) + 1)


def _one_hot_shape(indices: Tensor, classes: int) -> Tensor:
    if indices.is_floating_point():
        raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor.")
    return indices.new_empty([*indices.shape, classes], dtype=torch.int64)


@lowers(aten.one_hot.default, infer=_one_hot_shape)
def one_hot(_out: Tensor, indices: Value, classes: int) -> Value:
    return apply("equal", indices.to(torch.int32).reshape([*indices.shape, 1]), positions(classes))
