"""Rotary position embedding, and its tables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import popxl
from popxl import Tensor
from popxl._build import apply, user_op


def trig_tables(
    seq_len: int, rotary_dim: int, base: int = 10000, np_dtype: Any = "float32"
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Sines and cosines [seq_len, rotary_dim / 2]. At position m, pair i turns by m / base^(2i / rotary_dim).

    The angles are rounded to `np_dtype`, as in the tables that trained models have seen.
    """
    exponents = np.arange(0, rotary_dim, 2, dtype=np_dtype) / rotary_dim
    angles = np.arange(seq_len).astype(np_dtype)[:, None] * base**-exponents
    return np.sin(angles), np.cos(angles)


def trig_table_constants(
    seq_len: int, rotary_dim: int, base: int = 10000, dtype: popxl.dtype = popxl.float32
) -> tuple[Tensor, Tensor]:
    """`trig_tables`, as constants of the current graph."""
    sines, cosines = trig_tables(seq_len, rotary_dim, base, dtype.as_numpy())
    return popxl.constant(sines, dtype), popxl.constant(cosines, dtype)


def _for_every_head(table: Tensor, rotary_dim: int) -> Tensor:
    if table.rank not in (2, 3) or 2 * table.shape[-1] != rotary_dim:
        raise ValueError(
            f"A table must be [sequence, pairs] or [batch, sequence, pairs], where rotary_dim = {rotary_dim} "
            f"is twice the pairs. '{table.name}' has shape {table.shape}."
        )
    return table.reshape((*table.shape[:-1], 1, table.shape[-1]))


@user_op
def rotary_pos_embed(t: Tensor, sin: Tensor, cos: Tensor, rotary_dim: int | None = None) -> Tensor:
    """Turns adjacent pairs of the first `rotary_dim` features of `t` [batch, sequence, heads, features].

    By default all the features turn. The tables may have a leading batch axis.
    """
    if t.rank != 4:
        raise ValueError(f"`t` must be [batch, sequence, heads, features], but has shape {t.shape}.")
    turned = rotary_dim or t.shape[-1]
    return apply("rotary", t, _for_every_head(sin, turned), _for_every_head(cos, turned))
