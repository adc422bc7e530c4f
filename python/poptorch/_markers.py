"""Ops that say something about a tensor to the compiler. On the CPU they only compute."""

from collections.abc import Callable
from typing import Any

import torch

from ipusim._arrays import DTYPES
from ipusim._library import encode, ffi, lib
from ipusim._printing import FLOAT_FORMATS, Printer
from ipusim._session import Session

from ._capture import active, current
from ._capture.dtypes import code_of
from ._capture.tensors import tensor_of, value_of
from ._capture.values import Value, apply, local
from ._errors import Error


def isRunningOnIpu() -> bool:
    """True inside a forward that is being captured."""
    return current() is not None


def _marked(kind: str, tensor: torch.Tensor, mark: Callable[[Value], Value]) -> torch.Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise Error(f"{kind} must take a torch.tensor argument. {type(tensor)} is not supported.")
    builder = current()
    if builder is None:
        return tensor
    with builder.op(kind):
        value = mark(value_of(tensor))
        builder.name(value.pointer, kind)
        return tensor_of(value, tensor.dtype)


def identity_loss(x: torch.Tensor, reduction: str) -> torch.Tensor:
    """Makes `x` a loss, after the reduction "sum", "mean" or "none"."""
    if reduction not in ("sum", "mean", "none"):
        raise AssertionError(f"Unsupported reduction type! It is {reduction!r}, not 'sum', 'mean' or 'none'")
    loss: torch.Tensor = x if reduction == "none" else getattr(x, reduction)()
    loss = _marked("identity_loss", loss, lambda value: apply("identity", value, loss=True))
    if (builder := current()) and builder.is_training:
        builder.after_loss.note_loss(loss)
    return loss


def nop(tensor: torch.Tensor) -> torch.Tensor:
    return _marked("nop", tensor, lambda value: apply("identity", value))


def _checkpoint(value: Value) -> Value:
    kept = apply("identity", value)
    lib.ipu_value_mark_checkpoint(kept.pointer)
    return kept


def recomputationCheckpoint(*tensors: Any) -> Any:
    """With recomputation, as in a pipeline, the backward pass keeps these and starts again from them."""
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        return type(tensors[0])(map(recomputationCheckpoint, tensors[0]))
    if not all(isinstance(tensor, torch.Tensor) for tensor in tensors):
        raise ValueError("All inputs must be tensors")
    kept = tuple(_marked("recomputationCheckpoint", tensor, _checkpoint) for tensor in tensors)
    return kept[0] if len(kept) == 1 else kept


def _tap(value: Value, printers: list[Printer]) -> Value:
    builder = active()
    streams = [f"print:{len(builder.connectors)}:{index}" for index in range(len(printers))]

    def connect(session: Session) -> None:
        for name, printer in zip(streams, printers, strict=True):
            if stream := session.streams.get((name, True)):
                session.listen(stream, lambda _, item, p=printer: p(item.reshape(p.shape)))  # type: ignore[misc]

    builder.connectors.append(connect)
    own, gradient = [*map(encode, streams), ffi.NULL][:2]
    return Value(lib.ipu_tap(builder.graph, local(value), own, gradient))


def ipu_print_tensor(
    tensor: torch.Tensor,
    title: str = "",
    print_gradient: bool = True,
    summarise_threshold: int = 1000,
    edge_items: int = 3,
    max_line_width: int = 80,
    digits: int = 4,
    float_format: str = "auto",
    separator: str = ", ",
    open_bracket: str = "(",
    close_bracket: str = ")",
) -> torch.Tensor:
    """Each micro-batch prints the tensor to stderr, and in training the gradient of the result."""
    if float_format not in FLOAT_FORMATS:
        raise Error(f"float_format must be one of {', '.join(FLOAT_FORMATS)}, not {float_format!r}")
    if len(open_bracket) != 1 or len(close_bracket) != 1:
        raise Error("open_bracket and close_bracket must be one character each")
    layout = (summarise_threshold, edge_items, max_line_width, digits, float_format, separator)

    def tap(value: Value) -> Value:
        name = title or active().user_line()
        titles = [name, f"{name}_gradient"] if print_gradient and active().is_training else [name]
        dtype = DTYPES[code_of(value.dtype)]
        return _tap(
            value, [Printer(t, dtype, value.shape, *layout, open_bracket + close_bracket) for t in titles]
        )

    return _marked("ipu_print_tensor", tensor, tap)


class NameScope:
    """Starts the names of the ops inside it, in errors and profiles."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise AssertionError("Parameter to NameScope must be a string")
        self.name = name

    def __enter__(self) -> None:
        if builder := current():
            builder.name_scopes.append(self.name)

    def __exit__(self, *_exception: object) -> None:
        if builder := current():
            builder.name_scopes.pop()
