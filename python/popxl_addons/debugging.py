"""Prints that the environment variable MODEL_LOG_LEVEL turns on."""

from __future__ import annotations

import os
from typing import Any

import popxl

_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN")


def _is_shown(level: str) -> bool:
    threshold = os.environ.get("MODEL_LOG_LEVEL") or "INFO"
    for what, value in ("`level`", level), ("MODEL_LOG_LEVEL", threshold):
        if value not in _LEVELS:
            raise ValueError(f"{what} is {value!r}, but must be one of {', '.join(_LEVELS)}")
    return _LEVELS.index(level) >= _LEVELS.index(threshold)


def print_tensor(t: popxl.Tensor, *args: Any, level: str = "DEBUG", **kwargs: Any) -> popxl.Tensor:
    """`popxl.ops.print_tensor`, if `level` is shown."""
    return popxl.ops.print_tensor(t, *args, **kwargs) if _is_shown(level) else t


def print_text(text: str, num: popxl.Tensor | None = None, level: str = "DEBUG") -> None:
    """Prints `text`, and `num` if given, when the program gets here."""
    if _is_shown(level):
        popxl.ops.print_tensor(popxl.constant(()) if num is None else num, text)
