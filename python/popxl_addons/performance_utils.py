"""Counting a program's floating-point operations, for comparison with published throughputs.

Only matrix products, group and layer norms, and the four arithmetic ops count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Literal

import popxl
from popxl.utils import table_to_string
from popxl_addons._nodes import Node, nodes

_TOTAL = "TOT"
_ARITHMETIC = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div"}
_NORM_FLOPS_PER_ELEMENT = 7  # three for the moments, two to normalise, two for the weight and bias
_EXPONENTS = {"K": 3, "M": 6, "G": 9, "T": 12}
_Format = Literal["K", "M", "G", "T", "nearest3"]

# The op's type, the calls that lead to it, and the op; then its count.
_Entry = tuple[tuple[str | int, ...], int]


def _own_flops(node: Node) -> tuple[str, int] | None:
    if node.op in _ARITHMETIC:
        return _ARITHMETIC[node.op], node.outputs[0].nelms
    if node.op == "matmul":
        return "MatMul", 2 * node.inputs[0].shape[-1] * node.outputs[0].nelms
    if node.op in ("group_norm", "layer_norm"):
        return "GroupNormalization", _NORM_FLOPS_PER_ELEMENT * node.inputs[0].nelms
    return None


def _entries(graph: popxl.Graph, times: int) -> Iterator[_Entry]:
    for index, node in enumerate(nodes(graph)):
        if own := _own_flops(node):
            yield (own[0], index), own[1] * times
        # A branch counts as the dearer of its graphs.
        runs = [(callee, list(_entries(callee, times * node.integer("count", 1)))) for callee in node.callees]
        if runs:
            callee, inner = max(runs, key=lambda run: sum(flops for _, flops in run[1]))
            site = f"{node.op}_{index}({callee.name.partition('_subgraph')[0]})"
            yield from (((kind, site, *path), flops) for (kind, *path), flops in inner)


def _breakdown(graph: popxl.Graph, times: int) -> dict[str, Any]:
    root: dict[Any, Any] = {_TOTAL: 0}
    for (*path, last), flops in _entries(graph, times):
        level = root
        for key in path:
            level = level.setdefault(key, {})
        level[last] = flops
        root[_TOTAL] += flops
    return root


def evaluate_FLOPs(graph: popxl.Graph) -> dict[str, Any]:
    """The counts for one run of `graph`: the total as "TOT", and nested by op type, call and op."""
    return _breakdown(graph, 1)


def evaluate_ir_FLOPs(ir: popxl.Ir) -> dict[str, Any]:
    """`evaluate_FLOPs` of the main graph, over all replicas."""
    return _breakdown(ir.main_graph, ir.replication_factor)


def total_FLOPs(ir: popxl.Ir) -> int:
    return int(evaluate_ir_FLOPs(ir)[_TOTAL])


def _leaves(name: str, counts: Any) -> Iterator[tuple[str, int]]:
    if isinstance(counts, dict):
        for key, inner in counts.items():
            yield from _leaves(f"{name}.{key}", inner)
    else:
        yield name, counts


def print_FLOPs(
    flops_breakdown: dict[str, Any],
    mode: Literal["type", "flat"] = "type",
    numerical_format: _Format = "nearest3",
) -> None:
    """Prints a table, largest first, with a row for each op type or for each op."""
    by_type = {kind: list(_leaves(kind, counts)) for kind, counts in flops_breakdown.items()}
    if mode == "type":
        sums = {kind: sum(flops for _, flops in ops) for kind, ops in by_type.items()}
        rows = [(kind, flops, f"{100 * flops / (sums[_TOTAL] or 1):.1f}") for kind, flops in sums.items()]
    elif mode == "flat":
        rows = [(kind, flops, name) for kind, ops in by_type.items() for name, flops in ops]
    else:
        raise ValueError(f"`mode` must be 'type' or 'flat', not {mode!r}")
    rows.sort(key=lambda row: -row[1])
    body = [(kind, format_flops_scientific(flops, numerical_format), last) for kind, flops, last in rows]
    print(table_to_string([("Op Type", "FLOPs", "%" if mode == "type" else "Op Name"), *body]))


def format_flops_scientific(val: float, format: _Format = "nearest3") -> str:
    """Such as "9.072E+03". The exponent is the one named, or the nearest multiple of 3."""
    if format == "nearest3":
        exponent = 3 * round(math.floor(math.log10(val)) / 3) if val > 0 else 0
    elif format in _EXPONENTS:
        exponent = _EXPONENTS[format]
    else:
        raise ValueError(f"`format` must be 'K', 'M', 'G', 'T' or 'nearest3', not {format!r}")
    return f"{val / 10**exponent:.3f}E{exponent:+03d}"
