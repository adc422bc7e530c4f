"""A random seed that the host can read and set."""

from __future__ import annotations

import popxl
from popxl.tensor import Variable


def seed_variable(
    seed: int, replica_grouping: popxl.ReplicaGrouping | None = None
) -> tuple[Variable, popxl.Tensor]:
    """One seed for each replica group, by default for each replica. Returns it for sessions, and for ops."""
    if replica_grouping is None:
        replica_grouping = popxl.gcg().ir.replica_grouping(group_size=1)
    seeds = popxl.create_seeds(seed, replicas=replica_grouping.num_groups)
    with popxl.gmg():
        variable = popxl.variable(seeds, popxl.uint32, "random_seed", replica_grouping=replica_grouping)
    return variable, variable
