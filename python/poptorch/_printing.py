"""Modules as text, with their blocks."""

import textwrap
from typing import Any, cast

import torch

from ._blocks import hooks_of


def module_repr(m: torch.nn.Module) -> str:
    """Like repr, but a module that starts a block has its BeginBlock in front."""
    children = [f"({name}): {module_repr(c) if c is not None else None}" for name, c in m._modules.items()]
    inside = "\n".join(m.extra_repr().splitlines() + children)
    if children or "\n" in inside:
        inside = f"\n{textwrap.indent(inside, '  ')}\n"
    return "".join(f"{hook!r} " for hook in hooks_of(m).values()) + f"{cast(Any, m)._get_name()}({inside})"
