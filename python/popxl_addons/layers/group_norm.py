"""Group normalisation."""

from __future__ import annotations

import popxl
from popxl_addons.layers._norms import Norm


class GroupNorm(Norm):
    """Normalises `[batch, channels, ...]` over each of `num_groups` runs of channels."""

    def __init__(
        self,
        num_groups: int,
        replica_grouping: popxl.ReplicaGrouping | None = None,
        eps: float = 1e-5,
        cache: bool = False,
    ) -> None:
        super().__init__(cache=cache)
        self.num_groups, self.replica_grouping, self.eps = num_groups, replica_grouping, eps

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        if x.rank < 2:
            raise ValueError(f"GroupNorm needs [batch, channels, ...], but '{x.name}' is {x.shape}")
        self.weight, self.bias = self._add_weight_and_bias(x.shape[1], x.dtype, self.replica_grouping)
        return popxl.ops.group_norm(x, self.weight, self.bias, self.num_groups, self.eps)
