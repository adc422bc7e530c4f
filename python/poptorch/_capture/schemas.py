"""What the schemas of PyTorch's ops say about them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

_OTHER_LOSSES = frozenset({"binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div"})


def name_of(op: OpOverload) -> str:
    return str(op.overloadpacket.__name__)


def is_loss(op: OpOverload) -> bool:
    return op.namespace == "aten" and ("_loss" in name_of(op) or name_of(op) in _OTHER_LOSSES)


def with_defaults(
    op: OpOverload, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    rest = op._schema.arguments[len(args) :]
    positional = [keywords.get(a.name, a.default_value) for a in rest if not a.kwarg_only]
    return [*args, *positional], {a.name: keywords.get(a.name, a.default_value) for a in rest if a.kwarg_only}


def out_names(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


def writes_first(op: OpOverload) -> bool:
    alias = op._schema.arguments[0].alias_info if op._schema.arguments else None
    return bool(alias and alias.is_write and not out_names(op))


def _signature(op: OpOverload) -> list[str]:
    factory_options = {"dtype", "layout", "device", "pin_memory"}
    return [
        f"{argument.type}{'*' * argument.kwarg_only}"
        for argument in op._schema.arguments
        if not argument.is_out and not (argument.kwarg_only and argument.name in factory_options)
    ]


@functools.cache
def pure_twin(op: OpOverload) -> OpOverload | None:
    """The op that returns what an in-place or out= op writes."""
    name = name_of(op)
    if writes_first(op):
        names = [f"__{name[3:]}"] if name.startswith("__i") else [f"{name[:-1]}_functional", name[:-1]]
    else:
        names = [name] if out_names(op) else []
    for packet in filter(None, (getattr(getattr(torch.ops, op.namespace), n, None) for n in names)):
        for twin in (getattr(packet, overload) for overload in packet.overloads()):
            if not twin._schema.is_mutable and _signature(twin) == _signature(op):
                return twin  # type: ignore[no-any-return]
    return None
