"""The loss of connectionist temporal classification."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._capture.rules import aten, lowers
from .._capture.values import Value, apply, constant
from .layers import wide
from .losses import EACH, MEAN, reduce

Lengths = Value | Sequence[int]


def _infer(
    logs: Tensor, _labels: object, _steps: object, _counts: object, _blank: int, reduction: int, _zero: bool
) -> Tensor:
    return logs.new_empty(logs.shape[1:-1] if reduction == EACH else [])


def _lengths(given: Lengths, most: int, name: str) -> Value:
    value = given if isinstance(given, Value) else constant(np.array(given), torch.int32)
    known = value.known()
    if known is not None and not 0 <= known.min() <= known.max() <= most:
        raise RuntimeError(f"Expected {name} to be from 0 to {most}, but they are {known.tolist()}")
    return value.to(torch.int32).reshape([-1])


def _in_rows(labels: Value, counts: Value) -> Value:
    """From the labels of all the sequences, end to end."""
    known = counts.known()
    columns = constant(np.arange(labels.size if known is None else known.max()), torch.int32)
    starts = apply("cumsum", counts, exclusive=True).reshape([-1, 1])
    return apply("gather", labels, starts + columns, ignore_outside=True)


@lowers(aten.ctc_loss, infer=_infer)
def ctc_loss(
    _out: Tensor,
    logs: Value,
    labels: Value,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Value:
    logs = logs.reshape([logs.shape[0], 1, -1]) if logs.ndim == 2 else logs
    steps = _lengths(input_lengths, logs.shape[0], "input_lengths")
    counts = _lengths(target_lengths, labels.shape[-1], "target_lengths")
    labels = labels.to(torch.int32)
    rows = _in_rows(labels, counts) if labels.ndim == 1 else labels
    losses = apply("ctc_loss", logs, rows, steps, counts, blank=blank, zero_infinity=zero_infinity)
    return reduce(losses / apply("maximum", wide(counts), 1) if reduction == MEAN else losses, reduction)
