"""Asking PyTorch for the shapes and dtypes of an op's results."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from .._errors import Error
from .builder import active
from .tensors import tensors


class DynamicShapeError(Error, DynamicOutputShapeException):
    def __init__(self, message: str, func: Any = None) -> None:
        Error.__init__(self, message)
        self.func = func


def unknown_value(reader: str) -> Error:
    return Error(
        f"{active().user_line()}: forward turns a tensor into a Python value, with {reader}. An IPU runs a "
        "fixed graph, so the value is not known when forward is captured. Keep it as a tensor: choose with "
        "torch.where or poptorch.cond, and slice with poptorch.dynamic_slice."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch logs a traceback for each error that it is about to raise anyway."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensors().blank(tensor.shape, torch.int64) if tensor.dtype is torch.int32 else tensor


def _call(op: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    try:
        with _disable_current_modes(), tensors().fake_mode:
            return op(*args, **keywords)
    except DynamicOutputShapeException as error:
        raise DynamicShapeError(
            f"{active().user_line()}: the shape of the result of {op} depends on the data, but an IPU needs "
            "every shape when it compiles. Keep the whole tensor, and mask it with torch.where.",
            error.func,
        ) from None
    except DataDependentOutputException:
        raise unknown_value(str(op)) from None


def infer(op: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    try:
        return _call(op, args, keywords)
    except Error:
        raise
    except (RuntimeError, IndexError, AssertionError) as error:
        try:  # int32 is an IPU's widest integer, so it will do wherever PyTorch asks for int64
            return _call(op, [*args[:1], *tree_map_only(torch.Tensor, _widened, args[1:])], keywords)
        except (RuntimeError, IndexError, AssertionError):
            raise error from None
