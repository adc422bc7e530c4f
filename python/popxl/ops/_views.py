"""Ops that rearrange elements. The result of one whose name ends in `_` shares its input's storage."""

import builtins
import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Literal, TypeAlias

from ipusim import Error
from ipusim._errors import suggestion
from popxl import dtypes
from popxl._build import apply, shared, user_op
from popxl.tensor import Tensor

from ._operands import checked, listed
from .utils import handle_negative_axis

_PerAxis: TypeAlias = int | Sequence[int | None] | None


@user_op
def init(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    name: str | None = None,
    init_type: Literal["zero", "undef"] = "zero",
    meta_shape: Iterable[int] | None = None,
) -> Tensor:
    """A new tensor of zeros, which an undefined one is too. `meta_shape` makes it a shard of that shape."""
    if init_type not in ("zero", "undef"):
        raise ValueError(f"Unknown init_type: {init_type}{suggestion(init_type, ('zero', 'undef'))}")
    t = apply("zeros", shape=list(shape), dtype=dtype)
    t._meta_shape = tuple(meta_shape or ())
    return t._named(name) if name else t


@user_op
def identity(t: Tensor, output_name: str | None = None) -> Tensor:
    """A copy of `t`, which can be given a name."""
    return apply("identity", t)._named(output_name or f"identity_{t.name}")


rename = identity


@user_op
def detach(t: Tensor) -> Tensor:
    """A copy of `t` through which no gradient flows."""
    return apply("detach", t)


@user_op
def detach_(t: Tensor) -> Tensor:
    """`detach` without the copy."""
    return shared(detach(t))


@user_op
def reshape(t: Tensor, shape: Sequence[int]) -> Tensor:
    """The same elements in another shape, one of whose extents may be left as -1."""
    extents = listed(shape)
    if any(extent < -1 or extent == 0 for extent in extents):
        raise ValueError(f"Invalid shape value in reshape. Must be '>0' or '-1'. Provided {shape}.")
    if extents.count(-1) > 1:
        raise ValueError(f"Reshape shape can contain at most one '-1' value. Provided {shape}.")
    rest = checked(t).nelms // abs(math.prod(extents))
    return apply("reshape", t, shape=[rest if extent == -1 else extent for extent in extents])


@user_op
def reshape_(t: Tensor, shape: Sequence[int]) -> Tensor:
    """`reshape` as a view."""
    return shared(reshape(t, shape))


@user_op
def flatten(t: Tensor) -> Tensor:
    """The elements along one axis."""
    return reshape(t, (-1,))


@user_op
def flatten_(t: Tensor) -> Tensor:
    """`flatten` as a view."""
    return shared(flatten(t))


@user_op
def squeeze(t: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Removes these axes, whose extent must be 1, or else all that have that extent."""
    units = [axis for axis, extent in enumerate(checked(t).shape) if extent == 1]
    removed = units if axes is None else [handle_negative_axis(t, axis) for axis in listed(axes)]
    if len(set(removed)) < len(removed):
        raise ValueError(f"Axes contains duplicates: {axes}.")
    for axis in removed:
        if axis not in units:
            raise ValueError(f"Can't squeeze axis '{axis}' of a tensor with shape {t.shape}.")
    return apply("reshape", t, shape=[extent for axis, extent in enumerate(t.shape) if axis not in removed])


@user_op
def transpose(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    """Axis i of the result is axis `permutation[i]` of `t`. By default, the axes are reversed."""
    rank = checked(t).rank
    order = range(rank)[::-1] if permutation is None else [handle_negative_axis(t, a) for a in permutation]
    if beyond := tuple(axis for axis in order if axis >= rank):
        raise ValueError(f"Values in permutation must be less than the tensor's rank {rank}. Found {beyond}")
    return apply("transpose", t, perm=order)


@user_op
def transpose_(t: Tensor, permutation: Sequence[int] | None = None) -> Tensor:
    """`transpose` as a view."""
    return shared(transpose(t, permutation))


def _slice_axis(t: Tensor, axis: int, part: builtins.slice) -> Tensor:
    if not -checked(t).rank <= axis < t.rank:
        raise Error(f"cannot slice axis {axis} of '{t.name}', whose shape is {t.shape}")
    taken = range(t.shape[axis])[part]
    return apply("slice", t, axis=axis, start=taken.start if taken else 0, step=taken.step, count=len(taken))


def _slices(
    start: _PerAxis, stop: _PerAxis, step: _PerAxis, axis: _PerAxis
) -> list[tuple[int, builtins.slice]]:
    if start is None and stop is None and step is None:
        return []
    arguments = {"start": start, "stop": stop, "step": step, "axis": axis}
    given = {name: listed(value) for name, value in arguments.items() if value is not None}
    count = len(next(iter(given.values())))
    for name, values in given.items():
        if len(values) != count:
            raise ValueError(
                f"All inputs must have same length. `{name}` has length {len(values)} != {count}."
            )
    bounds = (given.get(name, [None] * count) for name in ("start", "stop", "step"))
    return list(zip(given.get("axis", range(count)), map(builtins.slice, *bounds), strict=True))


@user_op
def slice(
    t: Tensor, start: _PerAxis = None, stop: _PerAxis = None, step: _PerAxis = None, axis: _PerAxis = None
) -> Tensor:
    """Takes `start:stop:step` along each `axis`, by default the first ones."""
    for along, part in _slices(start, stop, step, axis):
        t = _slice_axis(t, along, part)
    return t


@user_op
def slice_(
    t: Tensor, start: _PerAxis = None, stop: _PerAxis = None, step: _PerAxis = None, axis: _PerAxis = None
) -> Tensor:
    """`slice` as a view."""
    for along, part in _slices(start, stop, step, axis):
        t = shared(_slice_axis(t, along, part))
    return t


@user_op
def subsample(t: Tensor, strides: int | Iterable[int]) -> Tensor:
    """Takes every `strides[i]`th element along axis i. Axes past the end of the list stay whole."""
    steps = listed(strides)
    if len(steps) > checked(t).rank:
        raise ValueError(
            "The length of subsample `strides` must not be greater than the rank of the input tensor."
        )
    if any(step < 1 for step in steps):
        raise Error(f"Strides invalid. 0 or negative is not allowed: {steps}")
    return slice(t, step=steps) if steps else apply("identity", t)


@user_op
def split(t: Tensor, splits: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cuts `axis` into this many equal parts, or into parts of these lengths."""
    if not -checked(t).rank <= axis < t.rank:
        raise Error(f"cannot split axis {axis} of '{t.name}', whose shape is {t.shape}")
    extent = t.shape[axis]
    if not isinstance(splits, Iterable):
        if splits < 1 or extent % splits:
            raise ValueError(f"Split {splits} does not equally divide tensor axis {axis} of length {extent}.")
        splits = [extent // splits] * splits
    if sum(splits) != extent:
        raise Error(f"cannot split axis {axis} of '{t.name}', of length {extent}, into {splits}")
    starts = accumulate(splits, initial=0)
    return [apply("slice", t, axis=axis, start=s, count=n) for s, n in zip(starts, splits, strict=False)]


@user_op
def concat(ts: Iterable[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors along `axis`."""
    parts = list(ts)
    types = [checked(t).dtype for t in parts]
    if len(set(types)) > 1:
        raise TypeError(f"All inputs to a concat operation must have the same type: {types}")
    return apply("concat", *parts, axis=axis)


@user_op
def concat_(ts: Iterable[Tensor], axis: int = 0) -> Tensor:
    """`concat` as a view of all the tensors."""
    return shared(concat(ts, axis))
