"""All-reduces across the IPUs of one replica."""

from popxl._build import apply_across_ipus, user_op
from popxl.context import gcg
from popxl.tensor import Tensor

from .collectives import CollectiveOps, to_collective_op


def _all_reduce(ts: list[Tensor], ipus: list[int] | None, op: CollectiveOps, **form: bool) -> list[Tensor]:
    reduction = to_collective_op(op)
    for index, t in enumerate(ts):
        gcg()._require(t, f"t{index}")
    if ipus is None:
        ipus = [t._ipu for t in ts]
        if -1 in ipus:
            raise ValueError(f"Could not automatically infer the IPU of `ts[{ipus.index(-1)}]`: pass `ipus`.")
    if len(ipus) != len(ts):
        raise ValueError(f"There are {len(ts)} tensors, but {len(ipus)} IPUs.")
    return list(apply_across_ipus("all_reduce_ipus", *ts, ipus=ipus, reduction=reduction, **form))


@user_op
def all_reduce(ts: list[Tensor], ipus: list[int] | None = None, op: CollectiveOps = "add") -> list[Tensor]:
    """The reduction of `ts`, on the IPU of each. `ipus` says where they are, if that is not yet known."""
    return _all_reduce(ts, ipus, op)


@user_op
def all_reduce_identical_inputs(
    ts: list[Tensor], ipus: list[int] | None = None, op: CollectiveOps = "add"
) -> list[Tensor]:
    """Passes on copies of one tensor unchanged, and reduces their gradients."""
    return _all_reduce(ts, ipus, op, identical_inputs=True)


@user_op
def all_reduce_identical_grad_inputs(
    ts: list[Tensor], ipus: list[int] | None = None, op: CollectiveOps = "add"
) -> list[Tensor]:
    """`all_reduce`, but the gradients are known to be equal, and pass back unchanged."""
    return _all_reduce(ts, ipus, op, identical_grad_inputs=True)
