"""Arranging host arrays for replicas. The first axis of a sharded array counts its shards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ipusim._arrays import Array


def handle_negative_axis(x: Array, axis: int) -> int:
    """`axis` counted from the front."""
    if not -x.ndim <= axis < x.ndim:
        raise IndexError(f"Axis {axis} is out of range for an array of rank {x.ndim}")
    return int(axis % x.ndim)


def shard(x: Array, n: int, axis: int) -> Array:
    """Cuts `axis` into `n` equal parts: (4, 6) in 2 along axis 1 gives (2, 4, 3)."""
    x = np.asarray(x)
    return np.stack(np.split(x, n, handle_negative_axis(x, axis)))


def unshard(x: Array, axis: int) -> Array:
    """Undoes `shard`. `axis` is an axis of the result."""
    return np.concatenate(list(x), axis)


def unshard_arrays(xs: Sequence[Array], axis: int) -> Array:
    """As `unshard`, for separate shards that each have a first axis of 1."""
    return np.concatenate([part.squeeze(0) for part in xs], axis)


def split2D(x: Array, n_1: int, n_2: int, axis_1: int, axis_2: int) -> list[list[Array]]:
    """Cuts `axis_1` into `n_1` strips, and `axis_2` of each strip into `n_2` blocks."""
    return [np.split(strip, n_2, axis_2) for strip in np.split(np.asarray(x), n_1, axis_1)]


def shard2D(x: Array, n_1: int, n_2: int, axis_1: int, axis_2: int) -> Array:
    """Stacks the blocks of `split2D`, strip after strip."""
    return np.stack([block for strip in split2D(x, n_1, n_2, axis_1, axis_2) for block in strip])


def unshard2D(x: Array, n_1: int, n_2: int, axis_1: int, axis_2: int) -> Array:
    """Undoes `shard2D`."""
    if len(x) != n_1 * n_2:
        raise ValueError(f"There are {len(x)} shards, not {n_1} x {n_2}")
    return np.concatenate([unshard(strip, axis_2) for strip in np.split(x, n_1)], axis_1)


def repeat(x: Array, n: int, axis: int = 0) -> Array:
    """Stacks `n` copies along a new axis."""
    return np.stack([x] * n, axis)


def repeat_axis(x: Array, n: int, axis: int = 0) -> Array:
    """Joins `n` copies along an axis that exists."""
    return np.concatenate([x] * n, axis)


def repeat_shard(
    x: Array,
    n_repeats: int,
    n_shards: int,
    shard_axis: int,
    sharded_tensor: Literal["contiguous", "strided"] = "contiguous",
) -> Array:
    """Shards and repeats. Two copies of shards a and b are abab if contiguous, and aabb if strided."""
    shards = shard(x, n_shards, shard_axis)
    if sharded_tensor == "strided":
        return np.repeat(shards, n_repeats, axis=0)
    if sharded_tensor != "contiguous":
        raise ValueError(f"`sharded_tensor` must be 'contiguous' or 'strided', not {sharded_tensor!r}")
    return repeat_axis(shards, n_repeats)


def pad_axis(x: Array, n: int, axis: int, value: float = 0) -> Array:
    """Appends `value` along `axis` until its length is `n`."""
    axis = handle_negative_axis(x, axis)
    if x.shape[axis] > n:
        raise ValueError(f"Axis {axis} has length {x.shape[axis]}, so it cannot be padded to {n}")
    widths = [(0, n - length if each == axis else 0) for each, length in enumerate(x.shape)]
    return np.pad(x, widths, constant_values=value)


def squeeze_safe(x: Array, axis: int | Sequence[int] | None = None) -> Array:
    """Drops those of the given axes, or of all axes, that have length 1."""
    given = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = {handle_negative_axis(x, each) for each in given}
    return x.squeeze(tuple(each for each in axes if x.shape[each] == 1))


def _check_parallelism(tp: int, rf: int) -> None:
    if tp < 1 or rf < tp or rf % tp:
        raise ValueError(
            f"The tensor parallel factor `tp`, {tp}, must divide the replication factor `rf`, {rf}"
        )


def tensor_parallel_input(
    input_data: Array, tp: int, rf: int, repeat_fn: Callable[[Array, int], Array] | None = None
) -> Array:
    """Turns `[n, ...]` into a stream's `[transfers, rf, ...]`, giving each item to `tp` adjacent replicas.

    `repeat_fn(data, i)` may alter the copy for the i-th of them. Leading axes of 1 are dropped.
    """
    _check_parallelism(tp, rf)
    column = np.asarray(input_data)[:, np.newaxis]
    copies = [repeat_fn(column.copy(), i) if repeat_fn else column for i in range(tp)]
    return squeeze_safe(np.concatenate(copies, axis=1).reshape(-1, rf, *column.shape[2:]), (0, 1))


def tensor_parallel_output(
    output_data: Array,
    num_host_transfers: int,
    tp: int,
    rf: int,
    data_shape: tuple[int, ...],
    tp_identical: bool = True,
    true_num_host_transfers: int | None = None,
) -> Array:
    """Turns a stream's output into `[n, *data_shape]`, or `[n, tp, *data_shape]` unless `tp_identical`.

    Transfers after the first `true_num_host_transfers` are left out.
    """
    _check_parallelism(tp, rf)
    used = output_data.reshape(num_host_transfers, rf, *data_shape)[:true_num_host_transfers]
    items = used.reshape(-1, tp, *data_shape)
    return items[:, 0] if tp_identical else items
