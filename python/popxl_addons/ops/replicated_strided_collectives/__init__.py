"""Collectives over strided groups. Here any grouping works with any collective, so most are other names."""

from popxl import ReplicaGrouping, Tensor, ops
from popxl._build import user_op
from popxl.ops.collectives import replicated_reduce_scatter as replicated_reduce_scatter_strided
from popxl.ops.collectives.collectives import CollectiveOps
from popxl_addons.graph import GraphWithNamedArgs
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.ops.replicated_all_reduce_TP import replicated_all_reduce as replicated_all_reduce_strided
from popxl_addons.ops.replicated_all_reduce_TP import (
    replicated_all_reduce_identical_grad_inputs as replicated_all_reduce_strided_identical_grad_inputs,
)
from popxl_addons.ops.replicated_all_reduce_TP import (
    replicated_all_reduce_identical_inputs as replicated_all_reduce_strided_identical_inputs,
)
from popxl_addons.remote import _tiles
from popxl_addons.rts import _leafwise_graph

__all__ = [
    "replicated_all_gather_strided",
    "replicated_all_reduce_strided",
    "replicated_all_reduce_strided_graph",
    "replicated_all_reduce_strided_identical_grad_inputs",
    "replicated_all_reduce_strided_identical_inputs",
    "replicated_reduce_scatter_strided",
]


@user_op
def replicated_all_gather_strided(t: Tensor, group: ReplicaGrouping | None = None) -> Tensor:
    """The whole of a shard, or else all the members' tensors, flattened and joined."""
    return ops.collectives.replicated_all_gather(t if t.meta_shape else t.flatten(), group=group)


def replicated_all_reduce_strided_graph(
    tensors: NamedTensors,
    op: CollectiveOps = "add",
    group: ReplicaGrouping | None = None,
    use_io_tiles: bool = False,
) -> tuple[GraphWithNamedArgs, list[str]]:
    """A graph that reduces such tensors, and its outputs' keys. With `use_io_tiles`, they end up there."""

    def reduce(_key: str, tensor: Tensor) -> Tensor:
        with _tiles(use_io_tiles):
            return replicated_all_reduce_strided(
                ops.io_tile_copy(tensor) if use_io_tiles else tensor, op, group
            )

    return _leafwise_graph("replica_reduce", tensors, reduce)
