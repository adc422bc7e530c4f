"""Layer normalisation of rows that are spread over replicas."""

from popxl import ReplicaGrouping, Tensor
from popxl._build import apply, user_op
from popxl_addons.named_replica_grouping import _or_all_replicas


@user_op
def layer_norm_distributed(
    t: Tensor, w: Tensor, b: Tensor, epsilon: float = 1e-5, group: ReplicaGrouping | None = None
) -> Tensor:
    """Normalises the rows that the replicas of a group hold side by side, then scales by `w` and adds `b`.

    `t` is [rows, this replica's columns], and `w` and `b` have an element for each of those columns.
    """
    groups = _or_all_replicas(group).assignment
    return apply("sharded_layer_norm", t, w, b, epsilon=float(epsilon), groups=groups)
