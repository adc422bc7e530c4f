"""PopTorch's own ops that search: for the likeliest labels, and for near and far points."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ._capture import Builder, current
from ._capture.tensors import tensor_of, value_of
from ._capture.values import Value, apply, apply_all, constant, scalar, seed
from ._errors import Error


def _builder_for(op: str, **operands: object) -> Builder:
    for name, operand in operands.items():
        if not isinstance(operand, Tensor):
            raise Error(f"{op}: {name} must be a torch.tensor, not {type(operand).__name__}")
    builder = current()
    if builder is None:
        raise Error(f"poptorch.{op} runs only on an IPU. Call the model through poptorch.inferenceModel.")
    return builder


def ctc_beam_search_decoder(
    probs: Tensor, lengths: Tensor, blank: int = 0, beam_width: int = 100, top_paths: int = 1
) -> tuple[Tensor, ...]:
    """The likeliest label sequences, from log probabilities [steps, batch, classes] and lengths [batch].

    Gives their log probabilities and their lengths [batch, top_paths], and their labels
    [batch, top_paths, steps].
    """
    with _builder_for("ctc_beam_search_decoder", probs=probs, lengths=lengths).op("ctc_beam_search_decoder"):
        operands = value_of(probs), value_of(lengths).to(torch.int32)
        scores, *rest = apply_all(
            "ctc_beam_search", *operands, blank=blank, width=beam_width, paths=top_paths
        )
        return tensor_of(scores), *(tensor_of(value.to(torch.int32)) for value in rest)


def _random_index(count: int) -> Value:
    drawn = apply("random_uniform", seed(), dims=[], high=count).to(torch.int32)
    return apply("minimum", drawn, count - 1)


def fps(src: Tensor, ptr: list[int], ratio: float = 0.5, random_start: bool = False) -> Tensor:
    """Farthest point sampling: the indices of a share `ratio` of each cloud's rows in `src`.

    Cloud i has the rows from ptr[i] up to ptr[i + 1]. Its first sample is its first row, or a random one.
    """
    builder = _builder_for("fps", src=src)
    if (
        not isinstance(ptr, list)
        or len(ptr) < 2
        or ptr != sorted(ptr)
        or not 0 == ptr[0] < ptr[-1] == len(src)
    ):
        raise Error(f"fps: `ptr` must be a list of integers that rise from 0 to {len(src)}, not {ptr}")
    if not 0 < ratio <= 1:
        raise Error(f"fps: `ratio` must be above 0 and at most 1, not {ratio}")
    with builder.op("fps"):
        points, samples = value_of(src).reshape([len(src), -1]), []
        for start, end in itertools.pairwise(dict.fromkeys(ptr)):
            first = _random_index(end - start) if random_start else scalar(0, torch.int32)
            count = math.ceil(np.float32(ratio) * np.float32(end - start))  # as torch_cluster rounds it
            samples.append(
                apply("farthest_points", points.slice(0, start, end - start), first, count=count) + start
            )
        return tensor_of(apply("concat", *samples), torch.int64)


def _clouds(batch: Sequence[int] | Tensor | None, rows: int) -> Value:
    if isinstance(batch, Tensor):
        clouds = value_of(batch).to(torch.int32)
    else:
        clouds = constant(np.array(batch or [0] * rows), torch.int32)
    if clouds.shape != (rows,):
        raise Error(f"nearest: a batch vector is {list(clouds.shape)}, but there are {rows} points")
    return clouds


def nearest(
    x: Tensor, y: Tensor, batch_x: list[int] | Tensor | None = None, batch_y: list[int] | Tensor | None = None
) -> Tensor:
    """For each row of `x`, the index of the closest row of `y` with the same number in its batch vector."""
    with _builder_for("nearest", x=x, y=y).op("nearest"):
        a, b = value_of(x).reshape([len(x), 1, -1]), value_of(y).reshape([len(y), -1])
        if a.shape[-1] != b.shape[-1]:
            raise Error(f"nearest: the points of x have {a.shape[-1]} features, and those of y {b.shape[-1]}")
        squares = apply("reduce_sum_square", a.to(torch.float32) - b.to(torch.float32), axes=[-1])
        together = apply("equal", _clouds(batch_x, len(x)).reshape([-1, 1]), _clouds(batch_y, len(y)))
        return tensor_of(apply("argmin", apply("where", together, squares, math.inf)), torch.int64)
