"""Collectives between the replicas of a group. Without a `group`, all the replicas form one."""

import math
from typing import Literal

from ipusim._errors import suggestion
from popxl._build import Attribute, apply, user_op, write
from popxl.context import gcg
from popxl.replica_grouping import ReplicaGrouping
from popxl.tensor import Tensor

from .collectives import CollectiveOps, to_collective_op


def _or_all(group: ReplicaGrouping | None) -> ReplicaGrouping:
    if group is not None and not isinstance(group, ReplicaGrouping):
        raise TypeError(f"`group` must be a ReplicaGrouping, not {type(group).__name__}.")
    return gcg().ir.replica_grouping() if group is None else group


def _collective(op: str, t: Tensor, group: ReplicaGrouping | None, **attrs: Attribute) -> Tensor:
    return apply(op, t, groups=_or_all(group).assignment, **attrs)


def _with_meta_shape(t: Tensor, meta_shape: tuple[int, ...] = ()) -> Tensor:
    t._meta_shape = meta_shape
    return t


@user_op
def replicated_all_reduce(
    t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None
) -> Tensor:
    """Gives every member of a group the reduction of their tensors."""
    return _collective("all_reduce", t, group, reduction=to_collective_op(op))._named(f"{t.name}_all_reduce")


@user_op
def replicated_all_reduce_(
    t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None
) -> Tensor:
    """`replicated_all_reduce`, in place."""
    reduced = _collective("all_reduce", t, group, reduction=to_collective_op(op))
    return write(t, reduced)._named(f"{t.name}_all_reduce")


def _unsharded(shards: Tensor, shape: tuple[int, ...]) -> Tensor:
    count = math.prod(shape)
    if not shape or shards.nelms < count:
        raise ValueError(f"Shards of shape {shards.shape} do not make up the meta shape {shape}.")
    if shards.nelms > count:
        shards = apply("slice", shards.flatten(), axis=0, start=0, count=count, step=1)
    return shards.reshape(shape)


@user_op
def replicated_all_gather(
    t: Tensor,
    axis: int = 0,
    group: ReplicaGrouping | None = None,
    output_shape: Literal["new_axis", "concat", "meta_shape", "auto"] = "auto",
) -> Tensor:
    """Gives every member of a group all their tensors, in the order of the replicas.

    "new_axis" stacks them on a new first axis, "concat" joins them along `axis`, and "meta_shape" joins
    shards into their whole. "auto" is "meta_shape" for a shard, and "concat" otherwise. For the gradient,
    each member takes its own part: theirs are assumed to be equal.
    """
    gcg()._require(t, "t")
    if not isinstance(axis, int):
        raise ValueError(f"Axis should be an int. Type: {type(axis)}. Value: {axis}")
    if output_shape == "auto":
        output_shape = "meta_shape" if t.meta_shape else "concat"
    if output_shape == "concat":
        whole = _collective("all_gather_concat", t, group, axis=axis, identical_grad_inputs=True)
    elif output_shape == "new_axis":
        whole = _collective("all_gather", t, group, identical_grad_inputs=True)
    elif output_shape == "meta_shape":
        whole = _unsharded(_collective("all_gather", t, group, identical_grad_inputs=True), t.meta_shape)
    else:
        modes = ("new_axis", "concat", "meta_shape", "auto")
        raise ValueError(
            f"output_shape must equal one of {', '.join(map(repr, modes))}. "
            f"Value: {output_shape}{suggestion(output_shape, modes)}"
        )
    return _with_meta_shape(whole)._named(f"{t.name}_all_gathered")


@user_op
def replicated_reduce_scatter(
    t: Tensor,
    op: CollectiveOps = "add",
    group: ReplicaGrouping | None = None,
    configure_output_for_replicated_tensor_sharding: bool = False,
) -> Tensor:
    """Gives each member of a group one flat part of their reduction, which is padded with zeros to divide.

    The last argument makes that part a shard, whose meta shape is the shape of `t`.
    """
    part = _collective("reduce_scatter", t, group, reduction=to_collective_op(op))
    meta_shape = t.shape if configure_output_for_replicated_tensor_sharding else ()
    return _with_meta_shape(part, meta_shape)._named(f"{t.name}_reduce_scattered")


@user_op
def replica_sharded_slice(t: Tensor, group: ReplicaGrouping | None = None) -> Tensor:
    """Each member keeps its own shard of `t`. Nothing is sent."""
    shard = _collective("reduce_scatter", t, group, reduction=to_collective_op("local"))
    return _with_meta_shape(shard, t.shape)._named(f"{t.name}_sharded_slice")


@user_op
def replicated_slice(t: Tensor, axis: int = 0, group: ReplicaGrouping | None = None) -> Tensor:
    """Each member keeps its own equal part of `axis`, and drops that axis if the part has length 1.

    The gradient gathers the parts.
    """
    gcg()._require(t, "t")
    length, size = t.shape[axis], _or_all(group).group_size
    if length % size:
        raise ValueError(
            f"Replicated slice must equally divide axis. Axis size: {length}. Replica group size: {size}"
        )
    part = _collective("replicated_slice", t, group, axis=axis)
    if length == size:
        part = part.reshape([extent for a, extent in enumerate(t.shape) if a != axis % t.rank])
    return _with_meta_shape(part)._named(f"{t.name}_replicated_slice")
