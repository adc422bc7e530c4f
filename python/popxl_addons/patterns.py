"""The vendor's graph patterns, which programs apply to make gradient graphs compile."""

from __future__ import annotations

import popxl

_LEVELS = ("no_patterns", "minimal", "default", "all")


def apply_pre_alias_patterns(ir: popxl.Ir, level: str = "default") -> None:
    """Leaves `ir` as it is: compiling always expands, folds and fuses its ops."""
    if not isinstance(ir, popxl.Ir):
        raise TypeError(f"`ir` must be a popxl.Ir, not {type(ir).__name__}")
    if level not in _LEVELS:
        raise ValueError(f"`level` is {level!r}, but must be one of {', '.join(_LEVELS)}")
