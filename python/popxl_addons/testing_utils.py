"""Helpers for testing modules."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import popxl
from ipusim._arrays import Array
from popxl_addons.graph_cache import _tensors_among
from popxl_addons.module import Module
from popxl_addons.ops.streams import host_store


@dataclass
class TensorInput:
    """Marks an argument of `run_module` as the data of a tensor."""

    data: Array
    dtype: popxl.dtype | None = None


def ops_of_type(ops: Iterable[Any], op_type: type) -> int:
    return sum(isinstance(op, op_type) for op in ops)


def _as_argument(value: Any) -> Any:
    return popxl.variable(value.data, value.dtype) if isinstance(value, TensorInput) else value


def run_module(module: Module, *args: Any, weights: Any = None, **kwargs: Any) -> list[Array]:
    """Builds `module` with these arguments, runs it once, and returns its outputs.

    `weights` is a function from the tree of its variables to their data by variable.
    """
    ir = popxl.Ir()
    with ir.main_graph:
        args = tuple(map(_as_argument, args))
        kwargs = {name: _as_argument(value) for name, value in kwargs.items()}
        factories, graph = module.create_graph(*args, **kwargs)
        variables = factories.init()
        streams = [host_store(t) for t in graph.bind(variables).call(*_tensors_among(module, args, kwargs))]
    with popxl.Session(ir, "ipu_hw") as session:
        if weights:
            session.write_variables_data(weights(variables) if callable(weights) else weights)
        results = session.run()
    return [results[stream] for stream in streams]
