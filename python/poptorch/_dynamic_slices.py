"""Slices of a fixed size that start where a tensor says."""

import torch
from torch import Tensor

from ._capture import current
from ._capture.dtypes import narrow
from ._capture.rules import aten, lowers
from ._capture.source import user_frame
from ._capture.values import Value, apply
from ._errors import Error

_library = torch.library.Library("poptorch", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("dynamic_slice(Tensor self, int dim, Tensor start, int size) -> Tensor")  # type: ignore[no-untyped-call]
_library.define("dynamic_update(Tensor self, Tensor src, int dim, Tensor start) -> Tensor")  # type: ignore[no-untyped-call]
_ops = torch.ops.poptorch


def _refusal(reason: str) -> Error:
    return Error("{}:{}: {}".format(*user_frame(), reason))


def _check(function: str, tensors: dict[str, object], integers: dict[str, object]) -> None:
    for kind, arguments in ((Tensor, tensors), (int, integers)):
        for name, item in arguments.items():
            if not isinstance(item, kind):
                raise _refusal(
                    f"{function} needs {name} to be of type {kind.__name__}, not {type(item).__name__}"
                )


def _check_span(x: Tensor, dim: int, start: Tensor, size: int) -> None:
    if start.numel() != 1 or start.is_floating_point():
        raise _refusal(f"the start of a slice must be one integer, not {start.dtype} {list(start.shape)}")
    if size > x.size(dim):
        raise _refusal(f"a slice of size {size} does not fit in dimension {dim} of {list(x.shape)}")
    if current() and size == 0:
        raise _refusal("The start and end of a slice must be different.")
    if current() and size < 0:
        raise _refusal("Taking a slice of a tensor with the end less than the start is not supported.")


def dynamic_slice(tensor: Tensor, dim: int, start: Tensor, size: int, step: int) -> Tensor:
    """`tensor[start : start + size : step]` along `dim`. On an IPU, `size` must divide that dimension."""
    _check("dynamic_slice", {"tensor": tensor, "start": start}, {"dim": dim, "size": size, "step": step})
    _check_span(tensor, dim, start, size)
    if not current():
        return aten.slice(tensor, dim, int(start), int(start) + size, step)  # type: ignore[no-any-return]
    if tensor.size(dim) % size:
        raise _refusal(
            f"The size of the slice ({size}) must be a factor of the slicing dimension ({tensor.size(dim)})."
        )
    return aten.slice(_ops.dynamic_slice(tensor, dim, start, size), dim, step=step)  # type: ignore[no-any-return]


def dynamic_update(input: Tensor, src: Tensor, dim: int, start: Tensor, size: int) -> Tensor:
    """A copy of `input` with `src` in place of `input[start : start + size]` along `dim`."""
    _check("dynamic_update", {"input": input, "src": src, "start": start}, {"dim": dim, "size": size})
    if input.ndim != src.ndim:
        raise _refusal(f"input and src tensors must have same dimensionality. ({input.ndim}) vs ({src.ndim})")
    first, second = (narrow(x.dtype) if current() else x.dtype for x in (input, src))
    if first != second:
        raise _refusal(f"input and src tensor must have same dtype. ({first} vs {second})")
    _check_span(input, dim, start, size)
    if not current():
        return input.slice_scatter(src, dim, int(start), int(start) + size)
    if src.size(dim) != size:
        raise _refusal(f"the size of the slice is {size}, but src has {src.size(dim)} in dimension {dim}")
    return _ops.dynamic_update(input, src, dim, start)  # type: ignore[no-any-return]


@lowers(_ops.dynamic_slice, infer=lambda x, dim, _start, size: x.new_empty(x.narrow(dim, 0, size).shape))
def _slice(_out: Tensor, x: Value, dim: int, start: Value, size: int) -> Value:
    return apply("dynamic_slice", x, start, axes=[dim], sizes=[size])


@lowers(_ops.dynamic_update, infer=lambda x, *_rest: x.new_empty(x.shape))
def _update(_out: Tensor, x: Value, source: Value, dim: int, start: Value) -> Value:
    return apply("dynamic_update", x, start, source, axes=[dim], sizes=[source.shape[dim]])
