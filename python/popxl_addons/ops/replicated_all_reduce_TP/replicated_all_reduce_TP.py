"""The all-reduces that open and close a tensor-parallel block."""

from popxl import ReplicaGrouping, Tensor
from popxl._build import user_op
from popxl.ops.collectives._replicas import _collective
from popxl.ops.collectives.collectives import CollectiveOps, to_collective_op


@user_op
def replicated_all_reduce(
    t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None
) -> Tensor:
    """Reduces `t` over the group, and its gradient too."""
    return _collective("all_reduce", t, group, reduction=to_collective_op(op))


@user_op
def replicated_all_reduce_identical_inputs(
    t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None
) -> Tensor:
    """Passes on a tensor that the group has in common, and reduces its gradient."""
    return _collective("all_reduce", t, group, reduction=to_collective_op(op), identical_inputs=True)


@user_op
def replicated_all_reduce_identical_grad_inputs(
    t: Tensor, op: CollectiveOps = "add", group: ReplicaGrouping | None = None
) -> Tensor:
    """Reduces `t`, and passes back a gradient that the group has in common."""
    return _collective("all_reduce", t, group, reduction=to_collective_op(op), identical_grad_inputs=True)
