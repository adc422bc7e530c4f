"""Cross entropy over classes that are spread over replicas."""

import popxl
from popxl import ReplicaGrouping, Tensor, ops
from popxl._build import apply, user_op
from popxl.ops.negative_log_likelihood import REDUCTION_TYPE
from popxl_addons.named_replica_grouping import _or_all_replicas

_USUAL_PROPORTION = 0.4


@user_op
def cross_entropy_sharded_loss(
    logits: Tensor,
    indices: Tensor,
    ignore_index: Tensor | None = None,
    replica_grouping: ReplicaGrouping | None = None,
    reduction: REDUCTION_TYPE = "mean",
    available_memory_proportion: float = _USUAL_PROPORTION,
) -> Tensor:
    """The loss of `logits` [samples, this replica's classes], which every replica of a group gets.

    Each counts `indices` [samples] and `ignore_index` from its own first class: they may be negative.
    For the gradient, the replicas of a group must provide the same values.
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"`reduction` should be one of `mean`, `sum` and `none`. Passed: {reduction}")
    if available_memory_proportion != _USUAL_PROPORTION:
        options = popxl.gir()._pb_ir.getSessionOptions()
        options._use_unmodelled("cross_entropy_sharded_loss's available_memory_proportion")
    groups = _or_all_replicas(replica_grouping).assignment
    loss = apply("sharded_cross_entropy", logits, indices, groups=groups)
    loss = ops.cast(loss, popxl.float32)  # a float16 total could overflow
    if ignore_index is not None:
        weights = ops.cast(ops.logical_not(ops.equal(indices, ignore_index)), popxl.float32)
        loss = loss * weights
    if reduction == "sum":
        loss = ops.sum(loss)
    elif reduction == "mean":
        loss = ops.mean(loss) if ignore_index is None else ops.sum(loss) / ops.sum(weights)
    return ops.cast(loss, logits.dtype)
