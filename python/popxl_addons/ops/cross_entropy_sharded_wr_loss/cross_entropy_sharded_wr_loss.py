"""Cross entropy over classes that are spread over the IPUs of one replica."""

from collections.abc import Iterable

import popxl
from popxl import Tensor
from popxl._build import apply_across_ipus, user_op


@user_op
def cross_entropy_sharded_wr_loss(
    logits: list[Tensor], indices: list[Tensor], ipus: Iterable[int] | None = None
) -> Tensor:
    """The loss of each sample, on the first IPU.

    `logits` holds consecutive parts [samples, some classes], and `indices` a copy of the labels beside each.
    `ipus` says where they are, if that is not yet known.
    """
    if len(logits) != len(indices):
        raise ValueError("You must provide the same number of logits and indices.")
    places = [popxl.gcg()._require(t, "logits")._ipu for t in logits] if ipus is None else list(ipus)
    if ipus is None and -1 in places:
        raise ValueError(
            f"Could not automatically infer the IPU of `logits[{places.index(-1)}]`: pass `ipus`."
        )
    if len(places) != len(logits):
        raise ValueError(f"There are {len(logits)} tensors of logits, but {len(places)} IPUs.")
    return apply_across_ipus("sharded_cross_entropy", *logits, *indices, ipus=places * 2)[0]
