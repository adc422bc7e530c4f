"""Ops whose positions are known only when the program runs."""

import typing
from collections.abc import Iterable
from typing import Literal

from ipusim import Error
from ipusim._errors import suggestion
from popxl._build import apply, as_tensor, set_attr, user_op, write
from popxl.dtypes import int32, uint32
from popxl.tensor import Constant, Tensor

from ._operands import checked, listed, proportion
from .utils import cast_if_needed

_SCATTER_MODES = {"none": 0, "sum": 1, "mul": 2, "max": 3, "min": 4}


@user_op
def groupedgather(
    t: Tensor,
    indices: Tensor,
    axis: int = 0,
    group_size: int = 1,
    available_memory_proportion: float | None = None,
    zero_OOR: bool = False,  # noqa: ARG001 - where any data will do, so will zeros
) -> Tensor:
    """`gather` for each group. If there are several, the first axis of `t` and of `indices` counts them."""
    if group_size != 1 and checked(t).shape[:1] != (group_size,):
        raise Error(f"'{t.name}' has the shape {t.shape}, so it does not hold {group_size} groups")
    return apply(
        "gather",
        t,
        indices if checked(indices).dtype is uint32 else _whole(indices),
        axis=axis,
        batch_dims=group_size > 1,
        ignore_outside=True,
        memory_proportion=proportion(available_memory_proportion),
    )


def _whole(indices: Tensor) -> Tensor:
    if checked(indices).dtype.as_numpy().kind not in "iu":
        raise Error(f"'{indices.name}' is {indices.dtype}, but indices must be integers")
    return cast_if_needed(indices, int32)


@user_op
def gather(
    t: Tensor,
    indices: Tensor,
    axis: int = 0,
    available_memory_proportion: float | None = None,
    zero_OOR: bool = False,
) -> Tensor:
    """As NumPy's take, but an index below 0 or past the end gives zeros: on an IPU, only with `zero_OOR`."""
    return groupedgather(t, indices, axis, 1, available_memory_proportion, zero_OOR)


@user_op
def tied_gather(
    t: Tensor,
    indices: Tensor,
    axis: int = 0,
    available_memory_proportion: float | None = None,
    zero_OOR: bool = False,
) -> Tensor:
    """`gather`, from a table that is laid out to suit the matmul that shares it."""
    rows = gather(t, indices, axis, available_memory_proportion, zero_OOR)
    set_attr(rows, "tied", True)
    return rows


@user_op
def scatter(
    t: Tensor,
    indices: Tensor,
    values: Tensor,
    axis: int = 0,
    available_memory_proportion: float | None = None,
) -> Tensor:
    """A copy of `t` with each of `values` put at its index along `axis`, as by NumPy's put_along_axis."""
    limit = proportion(available_memory_proportion)
    return apply("scatter_elements", t, _whole(indices), values, axis=axis, memory_proportion=limit)


@user_op
def scatter_reduce(
    data: Tensor,
    indices: Tensor,
    reduction: Literal["sum", "min", "max", "mul", "none"],
    initial_values: Tensor | None = None,
    axis: int = 0,
    axis_size: int | None = None,
    enable_index_broadcast: bool = True,
    available_memory_proportion: float | None = None,
) -> Tensor:
    """Combines the elements of `data` that have the same index along `axis`, and the initial value there.

    The indices are a vector along the axis, or have the rank of `data`. Without `enable_index_broadcast`,
    data beyond their shape is left out.
    """
    if initial_values is None and axis_size is None:
        raise ValueError("One of initial_values and axis_size must be specified")
    if reduction not in _SCATTER_MODES:
        hint = suggestion(reduction, _SCATTER_MODES)
        raise ValueError(f"The reduction must be one of {list(_SCATTER_MODES)}{hint}")
    return apply(
        "scatter_reduce",
        data,
        _whole(indices),
        *([] if initial_values is None else [initial_values]),
        mode=_SCATTER_MODES[reduction],
        axis=axis,
        size=axis_size,
        crop=not enable_index_broadcast,
        memory_proportion=proportion(available_memory_proportion),
    )


@user_op
def dynamic_slice(
    t: Tensor,
    index: Tensor,
    axes: Iterable[int],
    sizes: Iterable[int],
    no_overlap: bool,  # noqa: ARG001 - the gradient is right either way
) -> Tensor:
    """A copy of `sizes[i]` elements from `index[i]` on, along each `axes[i]`."""
    return apply("dynamic_slice", t, index, axes=listed(axes), sizes=listed(sizes))


@user_op
def dynamic_update(
    t: Tensor,
    index: Tensor,
    t_update: Tensor,
    axes: Iterable[int],
    sizes: Iterable[int],
    no_overlap: bool,  # noqa: ARG001 - the gradient is right either way
) -> Tensor:
    """A copy of `t` with `t_update` where `dynamic_slice` would read."""
    return apply("dynamic_update", t, index, t_update, axes=listed(axes), sizes=listed(sizes))


@user_op
def dynamic_update_(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Iterable[int], sizes: Iterable[int], no_overlap: bool
) -> Tensor:
    """`dynamic_update` in place."""
    return write(t, dynamic_update(t, index, t_update, axes, sizes, no_overlap))


@user_op
def onehot(t: Tensor, num_classes: Tensor, values: Tensor, axis: int) -> Tensor:
    """Adds an axis that holds `values[1]` at each index in `t`, and `values[0]` at the other classes."""
    if not isinstance(checked(num_classes), Constant) or num_classes.nelms != 1:
        raise Error(f"'{num_classes.name}' gives an extent, so it must be a constant with one element")
    if checked(values).shape != (2,):
        raise Error(f"'{values.name}' must hold the off value and the on value, but has shape {values.shape}")
    depth = int(typing.cast(Constant, num_classes)._data.item())
    labels = cast_if_needed(checked(t), int32)
    # The engine would count a negative label from the end, but on an IPU it marks padding.
    is_padding = apply("less", labels, as_tensor(0, int32))
    is_on = apply(
        "one_hot", apply("where", is_padding, as_tensor(depth, int32), labels), depth=depth, axis=axis
    )
    off, on = (apply("slice", values, start=start, count=1) for start in (0, 1))
    return apply("where", is_on, on, off)
