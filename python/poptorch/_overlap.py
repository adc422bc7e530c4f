"""Asking for transfers to overlap with computing. The rules are hardware's, but the gain is not modelled."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from ipusim import _unmodelled
from ipusim._library import lib

from ._capture import Builder, current
from ._capture.tensors import value_of
from ._capture.values import Value
from ._errors import Error
from ._markers import nop
from ._strategies import PhasedExecution, ShardedExecution
from ._structure import map_tensors
from .enums import OverlapMode
from .options import Options

# From the builder, the tensor, the marker's result and the model's results to what is wrong, if anything.
_Rule = Callable[[Builder, Value, Value, list[Value]], str | None]


def _reader_count(builder: Builder, value: Value) -> int:
    nodes = (lib.ipu_graph_node(builder.main, n) for n in range(lib.ipu_graph_node_count(builder.main)))
    return sum(
        value.pointer in itertools.takewhile(bool, (lib.ipu_node_input(node, i) for i in itertools.count()))
        for node in nodes
    )


def _input_fault(builder: Builder, given: Value, _marked: Value, _results: list[Value]) -> str | None:
    if given not in builder.inputs:
        return "set_overlap_for_input applied on a node which is not a tensor input to the model."
    if _reader_count(builder, given) > 1:
        return (
            "set_overlap_for_input must be the only op applied to an input. This is not the case for input "
            f"{builder.inputs.index(given)} to the model."
        )
    return None


def _output_fault(_builder: Builder, given: Value, marked: Value, results: list[Value]) -> str | None:
    if marked not in results:
        return "set_overlap_for_output applied on a node which is not a tensor output to the model."
    if results.count(marked) + results.count(given) > 1:
        return (
            "set_overlap_for_output cannot be used with a tensor that is returned twice. Please check all "
            "returned tensors including those nested in tuples/lists."
        )
    return None


def _mark(tensors: Any, mode: OverlapMode, find_fault: _Rule) -> Any:
    builder = current()
    if builder is None:
        return tensors
    builder.wants_overlap |= OverlapMode(mode) is not OverlapMode.NoOverlap
    line = builder.user_line()

    def mark(tensor: torch.Tensor) -> torch.Tensor:
        result = nop(tensor)
        given, marked = value_of(tensor), value_of(result)

        def check(results: list[Value]) -> None:
            if fault := find_fault(builder, given, marked, results):
                raise Error(f"{line}: poptorch.{fault}")

        builder.last_checks.append(check)
        return result

    return map_tensors(mark, tensors)


def set_overlap_for_input(input_tensors: Any, mode: OverlapMode) -> Any:
    return _mark(input_tensors, mode, _input_fault)


def set_overlap_for_output(output_tensors: Any, mode: OverlapMode) -> Any:
    return _mark(output_tensors, mode, _output_fault)


def check_options(builder: Builder, options: Options) -> None:
    if not builder.wants_overlap:
        return
    if not isinstance(options._execution_strategy, ShardedExecution | PhasedExecution):
        raise Error(
            "Overlapped IO is not supported with poptorch.PipelinedExecution. If you are using only one IPU, "
            "please switch to poptorch.ShardedExecution."
        )
    if not options.toDict().get("numIOTiles"):
        raise Error(
            "No IO tiles allocated. You must allocate at least 32 IO tiles using "
            "poptorch.Options().TensorLocations.numIOTiles."
        )
    _unmodelled.warn("set_overlap", "set_overlap_for_input and set_overlap_for_output")
