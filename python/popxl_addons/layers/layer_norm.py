"""Layer normalisation."""

from __future__ import annotations

import popxl
from popxl_addons.layers._norms import Norm


class LayerNorm(Norm):
    """Normalises each row of a matrix."""

    def build(self, x: popxl.Tensor, eps: float = 1e-5) -> popxl.Tensor:
        if x.rank != 2:
            raise ValueError(
                f"The input tensor must be of shape N x C. Flatten '{x.name}', which is {x.shape}"
            )
        return popxl.ops.layer_norm(x, *self._add_weight_and_bias(x.shape[1], x.dtype), eps=eps)
