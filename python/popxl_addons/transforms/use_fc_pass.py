"""On hardware, matrix products can keep their weights transposed for the backward pass."""

from __future__ import annotations

import popxl


def enable_fc_pass(ir: popxl.Ir) -> None:
    """Warns that this is not modelled."""
    ir._options._use_unmodelled("enableFullyConnectedPass")


def disable_fc_pass(ir: popxl.Ir) -> None:
    """Asks for what ipusim always does: it plans each product on its own."""
    if not isinstance(ir, popxl.Ir):
        raise TypeError(f"`ir` must be a popxl.Ir, not {type(ir).__name__}")
