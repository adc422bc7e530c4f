"""Layer normalisation of rows that are spread over replicas."""

from __future__ import annotations

import popxl
from popxl_addons.layers._norms import Norm
from popxl_addons.named_replica_grouping import _or_all_replicas
from popxl_addons.ops.layer_norm_distributed import layer_norm_distributed


class LayerNormDistributed(Norm):
    """As `LayerNorm`, where each replica of a group of `replica_grouping` has some of the columns."""

    def __init__(self, replica_grouping: popxl.ReplicaGrouping | None = None) -> None:
        super().__init__()
        self.replica_grouping = replica_grouping

    def build(self, x: popxl.Tensor, eps: float = 1e-5) -> popxl.Tensor:
        group = _or_all_replicas(self.replica_grouping)
        weight, bias = self._add_weight_and_bias(x.shape[-1], x.dtype, group.transpose())
        return layer_norm_distributed(x, weight, bias, epsilon=eps, group=group)
