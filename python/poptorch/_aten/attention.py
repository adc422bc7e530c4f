"""Scaled dot-product attention, and what PyTorch's transformer layers ask about their masks."""

import math

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import aten, lowers, rewrites
from .._capture.values import Value, apply, constant, seed
from .layers import in_dtype_of_input

_ATTENTION = aten.scaled_dot_product_attention.default


def _for_each_head(x: Value, heads: int) -> Value:
    """Keys or values, of which each serves a group of heads."""
    *batch, groups, length, width = x.shape
    repeated = x.reshape([*batch, groups, 1, length, width])
    return repeated.broadcast([*batch, groups, heads // groups, length, width]).reshape(
        [*batch, heads, length, width]
    )


def _causal(queries: int, keys: int) -> Value:
    return constant(np.arange(keys), torch.int32) <= constant(np.arange(queries)[:, None], torch.int32)


def _masked(scores: Value, mask: Value) -> tuple[Value, Value]:
    """Also which queries may see no key. Those are left unmasked, or softmax would give NaN."""
    if mask.dtype is torch.bool:
        is_blind = apply("reduce_max", mask.to(scores.dtype), axes=[-1], keepdims=True) < 1
        return apply("where", mask | is_blind, scores, -math.inf), is_blind
    mask = mask.to(scores.dtype)
    is_blind = apply("equal", apply("reduce_max", mask, axes=[-1], keepdims=True), -math.inf)
    return scores + apply("where", is_blind, 0, mask), is_blind


@lowers(_ATTENTION, infer=in_dtype_of_input(_ATTENTION))
def attention(
    out: Tensor,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
) -> Value:
    key, value = key.to(out.dtype), value.to(out.dtype)
    if enable_gqa:
        key, value = (_for_each_head(x, query.shape[-3]) for x in (key, value))
    # Scaling first keeps float16 scores in range.
    scores = apply("matmul", query * (query.shape[-1] ** -0.5 if scale is None else scale), key.swap(-1, -2))
    is_blind = None
    if is_causal:
        visible = _causal(*scores.shape[-2:])
        if mask is None:
            scores = apply("where", visible, scores, -math.inf)
        else:
            mask = mask & visible if mask.dtype is torch.bool else apply("where", visible, mask, -math.inf)
    if mask is not None:
        scores, is_blind = _masked(scores, mask)
    weights = apply("softmax", scores)
    if dropout:
        weights = apply("dropout", weights, seed(), ratio=dropout) if dropout < 1 else weights * 0
    y = apply("matmul", weights, value)
    return y if is_blind is None else apply("where", is_blind, 0, y)


@rewrites(aten._nested_tensor_from_mask_left_aligned.default)
def can_drop_padding(_x: Tensor, _mask: Tensor) -> bool:
    """So TransformerEncoder keeps to its usual path, whose shapes do not depend on the mask."""
    return False
