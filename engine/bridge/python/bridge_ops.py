"""The nodes that compute or move elements, as PopXL ops."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

import popxl
from bridge_protocol import Json
from popxl import ops

DTYPES = {
    "float32": popxl.float32,
    "float16": popxl.float16,
    "bool": popxl.bool,
    "int8": popxl.int8,
    "uint8": popxl.uint8,
    "int16": popxl.int16,
    "uint16": popxl.uint16,
    "int32": popxl.int32,
    "uint32": popxl.uint32,
}
# The inputs from this one on are known numbers, and come as Python's.
FIRST_KNOWN_INPUT = {"Expand": 1, "Reshape": 1, "Slice": 1, "TopK": 1}


def _expand(_: Json, x: Any, shape: list[int]) -> Any:
    """PopXL broadcasts only operands. Each axis takes a turn, so that the constants stay small."""
    dtype = x.dtype
    y = ops.reshape(x, (1,) * (len(shape) - x.rank) + tuple(x.shape))
    is_narrow = dtype not in (popxl.float32, popxl.float16, popxl.int32, popxl.uint32)
    y = ops.cast(y, popxl.int32) if is_narrow else y
    for axis, extent in enumerate(shape):
        if y.shape[axis] != extent:
            ones = np.ones([extent if a == axis else 1 for a in range(len(shape))], y.dtype.as_numpy())
            y = ops.mul(y, popxl.constant(ones))
    return ops.cast(y, dtype) if is_narrow else y


def _matmul(attrs: Json, left: Any, right: Any) -> Any:
    partials = {"half": popxl.float16, "float": popxl.float32}.get(attrs.get("__partials_type", ""))
    proportion = attrs.get("__available_memory")
    return ops.matmul(left, right, available_memory_proportion=proportion, partials_type=partials)


def _conv(attrs: Json, x: Any, weights: Any) -> Any:
    proportion, partials = attrs.get("__available_memory"), attrs.get("__partials_type")
    return ops.conv(
        x,
        weights,
        stride=tuple(attrs["strides"]),
        padding=tuple(attrs["pads"]),
        dilation=tuple(attrs["dilations"]),
        groups=attrs["group"],
        available_memory_proportions=[proportion] if proportion else None,
        partials_types=[partials] if partials else None,
    )


def _window(attrs: Json) -> tuple[Any, Any, Any]:
    return tuple(attrs["kernel_shape"]), tuple(attrs["strides"]), tuple(attrs["pads"])


def _group(attrs: Json) -> Any:
    return popxl.gcg().ir.replica_grouping_from_assignments(attrs["groups"])


def _reduction(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda attrs, x: op(x, axis=attrs["axes"], keepdims=True)


def _plain(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *inputs: op(*inputs)


# Each takes the node's attributes, then its inputs.
RULES: dict[str, Callable[..., Any]] = {
    "Abs": _plain(ops.abs),
    "Add": _plain(ops.add),
    "AllGather": lambda a, x: ops.collectives.replicated_all_gather(
        x, group=_group(a), output_shape="new_axis"
    ),
    "AllReduce": lambda a, x: ops.collectives.replicated_all_reduce(x, op=a["reduction"], group=_group(a)),
    "And": _plain(ops.logical_and),
    "AveragePool": lambda a, x: ops.average_pool(x, *_window(a)),
    "Cast": lambda a, x: ops.cast(x, DTYPES[a["to"]]),
    "Ceil": _plain(ops.ceil),
    "Concat": lambda a, *parts: ops.concat(parts, axis=a["axis"]),
    "Conv": _conv,
    "Cos": _plain(ops.cos),
    "Div": _plain(ops.div),
    "Equal": _plain(ops.equal),
    "Exp": _plain(ops.exp),
    "Expand": _expand,
    "Fmod": _plain(ops.fmod),
    "Gather": lambda a, table, indices: ops.gather(table, indices, axis=a["axis"]),
    "Gelu": _plain(ops.gelu),
    "GeluErf": _plain(ops.geluerf),
    "Less": lambda _, x, y: ops.greater(y, x),
    "Log": _plain(ops.log),
    "MatMul": _matmul,
    "Max": _plain(ops.maximum),
    "MaxPool": lambda a, x: ops.max_pool(x, *_window(a)),
    "Mul": _plain(ops.mul),
    "Neg": _plain(ops.negate),
    "Not": _plain(ops.logical_not),
    "Or": _plain(ops.logical_or),
    "Pow": _plain(ops.pow),
    "ReduceMax": _reduction(ops.max),
    "ReduceMean": _reduction(ops.mean),
    "ReduceMin": _reduction(ops.min),
    "ReduceProd": _reduction(ops.prod),
    "ReduceScatter": lambda a, x: ops.collectives.replicated_reduce_scatter(
        x, op=a["reduction"], group=_group(a)
    ),
    "ReduceSum": _reduction(ops.sum),
    "Relu": _plain(ops.relu),
    "ReplicatedSlice": lambda a, x: ops.collectives.replicated_slice(x, group=_group(a)),
    "Reshape": lambda _, x, shape: ops.reshape(x, tuple(shape)),
    "ScatterElements": lambda _, table, indices, updates: ops.scatter(table, indices, updates, axis=0),
    "ScatterReduce": lambda a, table, indices, updates: ops.scatter_reduce(
        updates, indices, a["reduction"], initial_values=table, axis=0
    ),
    "Sign": _plain(ops.sign),
    "Sin": _plain(ops.sin),
    "Slice": lambda _, x, start, stop, axis, step: ops.slice(x, start=start, stop=stop, step=step, axis=axis),
    "Softmax": lambda a, x: ops.softmax(x, axis=a["axis"]),
    "Sqrt": _plain(ops.sqrt),
    "Sub": _plain(ops.sub),
    "Tanh": _plain(ops.tanh),
    "TopK": lambda a, x, k: ops.topk(x, k=k[0], axis=a["axis"], largest=bool(a["largest"]), sorted=True),
    "Transpose": lambda a, x: ops.transpose(x, tuple(a["perm"])),
    "Where": _plain(ops.where),
}
