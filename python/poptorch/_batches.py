"""Between the host's tensors, which hold a whole call's samples, and the streams of micro-batches."""

import numpy as np
import torch

from ipusim._arrays import Array
from ipusim._library import lib

from ._capture import dtypes
from ._capture.trace import Port
from ._errors import Error
from ._plan import Plan


def _group_count(plan: Plan) -> int:
    return max(plan.input_groups) + 1


def micro_batch(plan: Plan, name: str, tensor: torch.Tensor) -> Port:
    if not tensor.numel():
        raise Error(
            f"Zero-sized tensors are unsupported (Got shape {list(tensor.shape)}) in the input {name}"
        )
    groups = _group_count(plan)
    count, size = plan.batches * groups * plan.accumulation, tensor.shape[0] if tensor.ndim else 1
    if size % count:
        nearest = [
            multiple for multiple in (size // count * count, size // count * count + count) if multiple
        ]
        raise AssertionError(
            f"Invalid batch dimension: In the input {tensor.shape}, the batch dimension ({size}) must be a "
            f"multiple of Options.deviceIterations({plan.batches}) * "
            f"(Options.replicationFactor({plan.replicas}) / "
            f"Options.inputReplicaGrouping.input_group_size({plan.replicas // groups})) * "
            f"Options.Training.gradientAccumulation({plan.accumulation}) = {count} because it is used to "
            "calculate the batch size which will be executed on the device in any given iteration. "
            f"The input is `{name}`, and {' or '.join(map(str, nearest))} samples would do."
        )
    return Port(name, (size // count, *tensor.shape[1:]) if tensor.ndim else (), tensor.dtype)


def dealt(plan: Plan, name: str, tensor: torch.Tensor) -> Array:
    """As [micro-batches, replicas, elements]."""
    if extreme := dtypes.too_wide(tensor):
        raise Error(f"The input {name} holds {extreme}, which does not fit an IPU's int32")
    groups = _group_count(plan)
    array = dtypes.to_array(tensor).reshape(plan.batches * plan.accumulation, groups, -1)
    if plan.input_groups == list(range(groups)):
        return array
    return np.ascontiguousarray(array[:, plan.input_groups])


def write_back(plan: Plan, tensor: torch.Tensor, items: torch.Tensor) -> None:
    """The reverse of `dealt`. The first replica of each group speaks for it."""
    if dtypes.is_expanded(tensor):
        return  # forward must have written to its own copy
    firsts = [plan.input_groups.index(group) for group in range(_group_count(plan))]
    by_replica = items.reshape(plan.batches * plan.accumulation, plan.replicas, -1)
    tensor.detach().copy_(by_replica[:, firsts].reshape(tensor.shape))


def item_count(plan: Plan, kind: int, period: int) -> int:
    """Of an output's stream in one call."""
    steps = plan.batches * plan.accumulation
    counts = {lib.IPU_ANCHOR_ALL: steps, lib.IPU_ANCHOR_EVERY_N: steps // max(period, 1)}
    return counts.get(kind, 1) * plan.replicas


def joined_shape(shape: tuple[int, ...], count: int) -> tuple[int, ...]:
    return shape if count == 1 else (count * shape[0], *shape[1:]) if shape else (count,)
