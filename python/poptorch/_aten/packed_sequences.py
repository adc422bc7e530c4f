"""PackedSequence. Its shape follows from its lengths, so those must be constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ipusim._arrays import Array

from .._capture import active
from .._capture.rules import Unsupported, aten, rewrites
from .._capture.tensors import tensor_of, value_of
from .._capture.values import Value, apply, constant
from .._errors import Error
from .recurrent import CELLS, Cell, Settings, as_list


def _known(counts: Tensor) -> Array:
    array = value_of(counts).known()
    if array is None:
        raise Error(
            f"{active().user_line()}: the shape of a packed sequence depends on its lengths, but an IPU "
            "needs every shape when it compiles. Give the lengths as a list, or mask the padded batch."
        )
    return array


def _presence(batch_sizes: Array) -> Array:
    """[steps, batch]: whether the sequence reaches the step."""
    present: Array = np.arange(batch_sizes[0]) < batch_sizes[:, None]
    return present


def _packed(padded: Value, present: Array) -> Value:
    rows = constant(np.flatnonzero(present), torch.int32)
    return apply("gather", padded.reshape([-1, *padded.shape[2:]]), rows)


def _padded(data: Value, present: Array, filler: float) -> Value:
    rows = constant((present.cumsum() - 1).reshape(present.shape), torch.int32)
    is_present = constant(present.reshape(*present.shape, *[1] * (data.ndim - 1)), torch.bool)
    return apply("where", is_present, apply("gather", data, rows), filler)


def _counts(present: Array, axis: int) -> Tensor:
    return tensor_of(constant(present.sum(axis), torch.int32), torch.int64)


@rewrites(aten._pack_padded_sequence.default)
def pack(x: Tensor, lengths: Tensor, is_batch_first: bool) -> tuple[Tensor, Tensor]:
    padded, counts = value_of(x).swap(0, int(is_batch_first)), _known(lengths)
    steps, batch = padded.shape[:2]
    if counts.shape != (batch,) or (np.diff([steps, *counts, 1]) > 0).any():
        raise RuntimeError(
            f"`lengths` must be {batch} numbers from {steps} to 1, sorted in decreasing order, not {counts}"
        )
    present = np.arange(counts[0])[:, None] < counts
    return tensor_of(_packed(padded, present), x.dtype), _counts(present, 1)


@rewrites(aten._pad_packed_sequence.default)
def pad(
    data: Tensor, sizes: Tensor, is_batch_first: bool, filler: float, steps: int
) -> tuple[Tensor, Tensor]:
    present = _presence(np.pad(_known(sizes), (0, max(steps - len(sizes), 0))))
    padded = _padded(value_of(data), present, filler).swap(0, int(is_batch_first))
    return tensor_of(padded, data.dtype), _counts(present, 0)


def _register(packet: Any, cell: Cell) -> None:
    @rewrites(packet.data)
    def layers(data: Tensor, sizes: Tensor, state: Any, weights: Sequence[Tensor], *rest: Any) -> Any:
        present, states = _presence(_known(sizes)), [*map(value_of, as_list(state))]
        if states[0].shape != states[-1].shape:
            raise Unsupported("with both a packed sequence and proj_size")
        x, lengths = _padded(value_of(data), present, 0), constant(present.sum(0), torch.int32)
        y, *finals = cell.run(x, states, [*map(value_of, weights)], Settings(*rest), lengths)
        return tuple(map(tensor_of, [_packed(y, present), *finals]))


for _packet, _cell in CELLS.items():
    _register(_packet, _cell)
