"""Moving trees of tensors to and from streaming memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import popxl
from popxl import RemoteBuffer, ReplicaGrouping, Tensor, ops
from popxl_addons.dot_tree import DotTree
from popxl_addons.graph import GraphWithNamedArgs
from popxl_addons.named_replica_grouping import _or_all_replicas
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.variable_factory import NamedVariableFactories, VariableFactory


class NamedRemoteBuffers(DotTree[RemoteBuffer]):
    """A tree of remote buffers."""


def _tiles(use_io_tiles: bool) -> AbstractContextManager[Any]:
    return popxl.io_tiles() if use_io_tiles else nullcontext()


@contextmanager
def _one_exchange(use_io_tiles: bool) -> Iterator[None]:
    with popxl.transforms.merge_exchange(), popxl.in_sequence(False), _tiles(use_io_tiles):
        yield


def create_remote_buffer(
    spec: popxl.TensorSpec | Tensor | VariableFactory,
    entries: int = 1,
    replica_group: ReplicaGrouping | None = None,
    shard_over: int | None = None,
) -> RemoteBuffer:
    """A buffer for tensors like `spec`, which are equal within `replica_group`.

    Each replica keeps one of `shard_over` shards, by default as many as the group has replicas.
    A `spec` that is a shard already is kept as it is.
    """
    shape, whole_shape = tuple(spec.shape), spec.meta_shape
    group = _or_all_replicas(replica_group)
    shard_count = shard_over or group.group_size
    if whole_shape or shard_count == 1:
        buffer = popxl.remote_buffer(shape, spec.dtype, entries)
        if whole_shape:
            buffer.meta_shape = whole_shape
        return buffer
    if math.prod(shape) % shard_count:
        raise ValueError(f"Can't shard tensor with {math.prod(shape)} elements over {shard_count} replicas")
    group_axis = (group.num_groups,) if group.num_groups > 1 else ()
    return popxl.replica_sharded_buffer(group_axis + shape, spec.dtype, group, shard_count, entries)


def named_buffers(tensors: NamedTensors, entries: int = 1) -> NamedRemoteBuffers:
    """A buffer for each tensor, just as it is."""
    buffers = [create_remote_buffer(t, entries, shard_over=1) for t in tensors.values_flat()]
    return NamedRemoteBuffers.pack(tensors.keys_flat(), buffers)


def named_variable_buffers(
    factories: NamedVariableFactories,
    entries: int = 1,
    shard_over_dict: Mapping[str, int] | int | bool = True,
) -> NamedRemoteBuffers:
    """A buffer for each factory's variables.

    `shard_over_dict` is the number of shards, for all or by key. True, or a missing key, means one for each
    replica of the variable's group. False means no sharding.
    """

    def shard_count(key: str, group_size: int) -> int | None:
        if isinstance(shard_over_dict, Mapping):
            return shard_over_dict.get(key)
        if isinstance(shard_over_dict, bool):
            return group_size if shard_over_dict else 1
        if isinstance(shard_over_dict, int) and 1 <= shard_over_dict <= group_size:
            return shard_over_dict
        raise ValueError(
            f"Invalid shard_over_dict for '{key}', whose group has {group_size}: {shard_over_dict!r}"
        )

    return NamedRemoteBuffers.from_dict(
        {
            key: create_remote_buffer(
                f, entries, f.replica_grouping, shard_count(key, f.replica_grouping.group_size)
            )
            for key, f in factories.to_dict().items()
        }
    )


def load_remote(
    buffers: NamedRemoteBuffers, entry: int | Tensor = 0, use_io_tiles: bool = False
) -> NamedTensors:
    """Loads one entry of every buffer."""
    leaves = buffers.to_dict()
    with _one_exchange(use_io_tiles):
        return NamedTensors.pack(
            leaves, [ops.remote_load(buffer, entry, key) for key, buffer in leaves.items()]
        )


def store_remote(
    buffers: NamedRemoteBuffers, tensors: NamedTensors, entry: int | Tensor = 0, use_io_tiles: bool = False
) -> None:
    """Stores each tensor that has a buffer with its key."""
    with _one_exchange(use_io_tiles):
        for key, buffer in buffers.to_dict().items():
            if key in tensors:
                ops.remote_store(buffer, entry, tensors[key])


def _grow(buffer: RemoteBuffer, entries: int) -> None:
    if buffer.entries < entries:
        buffer.entries = entries


def _transfer_graph(name: str, buffers: NamedRemoteBuffers, entries: int, use_io_tiles: bool) -> popxl.Graph:
    """A graph that so far has only its first input, the entry."""
    for buffer in buffers.values_flat():
        _grow(buffer, entries)
    graph = popxl.gcg().ir.create_empty_graph(f"{name}_remote")
    with graph, _tiles(use_io_tiles):
        popxl.graph_input((), popxl.int32, f"{name}_index")
    return graph


def load_remote_graph(
    buffers: NamedRemoteBuffers, entries: int = 1, use_io_tiles: bool = False
) -> tuple[GraphWithNamedArgs, list[str]]:
    """`load_remote` as a graph, and its outputs' keys: `NamedTensors.pack(keys, graph.call(entry))`.

    Buffers with fewer than `entries` grow.
    """
    graph = _transfer_graph("load", buffers, entries, use_io_tiles)
    with graph:
        keys, loaded = load_remote(buffers, graph.inputs[0], use_io_tiles).unpack()
        for tensor in loaded:
            popxl.graph_output(tensor)
    return GraphWithNamedArgs(graph), keys


def store_remote_graph(
    buffers: NamedRemoteBuffers, entries: int = 1, use_io_tiles: bool = False
) -> GraphWithNamedArgs:
    """`store_remote` as a graph: `graph.bind(tensors).call(entry)`. Buffers grow to `entries`."""
    graph = _transfer_graph("store", buffers, entries, use_io_tiles)
    inputs = NamedTensors()
    with graph, _tiles(use_io_tiles):
        for key, b in zip(*buffers.unpack(), strict=True):
            tensor = popxl.graph_input(b.tensor_shape, b.tensor_dtype, key, meta_shape=b.meta_shape)
            inputs.insert(key, tensor, overwrite=True)
        store_remote(buffers, inputs, graph.inputs[0], use_io_tiles)
    return GraphWithNamedArgs(graph, inputs)
