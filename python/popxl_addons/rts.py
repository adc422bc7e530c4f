"""Replicated tensor sharding: the replicas of a group each keep a flat part of a tensor that they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import popxl
from popxl import ReplicaGrouping, Tensor, ops
from popxl_addons.graph import GraphWithNamedArgs, _input_like
from popxl_addons.named_replica_grouping import NamedReplicaGrouping, _or_all_replicas
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.remote import _tiles


def _divides(group: ReplicaGrouping, tensor: Tensor) -> bool:
    return bool(group.group_size > 1 and tensor.nelms % group.group_size == 0)


def replica_sharded_spec(t: Tensor, shard_over: ReplicaGrouping) -> popxl.TensorSpec:
    """The spec of one shard of `t`; or that of `t`, if it is a shard or does not divide evenly."""
    if t.meta_shape or not _divides(shard_over, t):
        return t.spec
    return popxl.TensorSpec((t.nelms // shard_over.group_size,), t.dtype, t.shape)


def gather_replica_sharded_tensor(
    t: Tensor, use_io_tiles: bool = False, replica_group: ReplicaGrouping | None = None
) -> Tensor:
    """The whole of `t`, if it is a shard. With `use_io_tiles`, `t` is on them and the result is not."""
    if t.meta_shape:
        with _tiles(use_io_tiles):
            t = ops.collectives.replicated_all_gather(t, group=_or_all_replicas(replica_group))
    return ops.io_tile_copy(t) if use_io_tiles else t


def reduce_replica_sharded_tensor(
    t: Tensor,
    op: Any = "add",
    replica_group: ReplicaGrouping | None = None,
    shard_group: ReplicaGrouping | None = None,
) -> Tensor:
    """Reduces `t` over `replica_group`. If it divides evenly, the result is sharded over `shard_group`."""
    group = _or_all_replicas(replica_group)
    shards = group if shard_group is None else shard_group
    if _divides(shards, t) and shards == group:
        return ops.collectives.replicated_reduce_scatter(
            t, op, group, configure_output_for_replicated_tensor_sharding=True
        )
    whole = ops.collectives.replicated_all_reduce(t, op, group)
    return ops.collectives.replica_sharded_slice(whole, shards) if _divides(shards, t) else whole


def _leafwise_graph(
    name: str, tensors: NamedTensors, apply: Callable[[str, Tensor], Tensor]
) -> tuple[GraphWithNamedArgs, list[str]]:
    keys, leaves = tensors.unpack()
    graph = popxl.gcg().ir.create_empty_graph(name)
    with graph, popxl.in_sequence(False):
        for key, leaf in zip(keys, leaves, strict=True):
            popxl.graph_output(apply(key, _input_like(leaf)))
    return GraphWithNamedArgs(graph, NamedTensors.pack(keys, graph.inputs)), keys


def all_gather_replica_sharded_graph(
    tensors: NamedTensors, use_io_tiles: bool = False, replica_groups: NamedReplicaGrouping | None = None
) -> tuple[GraphWithNamedArgs, list[str]]:
    """A graph that gathers such tensors, and its outputs' keys, for `NamedTensors.pack`."""

    def gather(key: str, shard: Tensor) -> Tensor:
        group = replica_groups[key].const_rg if replica_groups else None
        return gather_replica_sharded_tensor(shard, use_io_tiles, group)

    return _leafwise_graph("all_gather", tensors, gather)


def reduce_replica_sharded_graph(
    tensors: NamedTensors,
    op: Any = "add",
    use_io_tiles: bool = False,
    shard_groups: NamedReplicaGrouping | None = None,
    replica_group: ReplicaGrouping | None = None,
) -> tuple[GraphWithNamedArgs, list[str]]:
    """A graph that reduces such tensors, and its outputs' keys. With `use_io_tiles`, they end up there."""
    groups = shard_groups.to_dict() if shard_groups else None

    def reduce(key: str, tensor: Tensor) -> Tensor:
        with _tiles(use_io_tiles):
            moved = ops.io_tile_copy(tensor) if use_io_tiles else tensor
            return reduce_replica_sharded_tensor(
                moved, op, replica_group, groups.get(key) if groups else None
            )

    return _leafwise_graph("replica_reduce", tensors, reduce)
