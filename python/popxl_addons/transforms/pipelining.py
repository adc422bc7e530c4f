"""Pipelines. The engine's pipeline pass writes the fill, the steady state, the drain and the stashes."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import popxl
from ipusim._library import lib
from popxl import Tensor, ops
from popxl._build import apply, user_op
from popxl.context import _pipeline_stage
from popxl.ops.call import CallSiteInfo
from popxl.transforms import GradGraphInfo
from popxl_addons._nodes import nodes
from popxl_addons.module import Module

_NOT_RUN = ("variable", "constant")


@user_op("stash")
def _snapshot(t: Tensor) -> Tensor:
    return apply("identity", t)


def _producing_stage(t: Tensor) -> int | None:
    node = lib.ipu_value_producer(t._value) if t._value else None
    is_computed = node and not isinstance(t, popxl.tensor.Variable | popxl.tensor.Constant)
    stage = int(lib.ipu_node_stage(node)) if is_computed else -1
    return stage if stage >= 0 else None


class StageContext:
    """What `pipelined_execution` gives its block."""

    def __init__(self) -> None:
        self._graph = popxl.gcg()
        self._current: int | None = None
        self._used: set[int] = set()

    @contextmanager
    def stage(self, i: int) -> Iterator[None]:
        """Puts the block's ops in stage `i`. Their IPU is a separate matter, for `popxl.ipu`."""
        if not 0 <= operator.index(i) < 2**31:
            raise ValueError(f"Stages count up from 0, so there is no stage {i}")
        outer, self._current = self._current, i
        try:
            with _pipeline_stage(i):
                yield
        finally:
            self._current = outer

    def stash_and_restore_tensor(self, t: Tensor, from_stage: int | None = None) -> Tensor:
        """`t` as it was when `from_stage`, by default its producer, had the item now in this stage."""
        now = self._require_stage("`stash_and_restore_tensor` must be called")
        made = _producing_stage(t)
        start = made if from_stage is None else from_stage
        if start is None:
            raise RuntimeError(f"No stage produces {t}, so `from_stage` must be specified")
        if start > now:
            raise ValueError(f"Stage {now} cannot restore {t} from stage {start}, which comes later")
        if made is not None:
            return t
        with self.stage(start):
            return _snapshot(t)

    def stash_and_restore_activations(
        self, call_info: CallSiteInfo, grad_info: GradGraphInfo
    ) -> dict[Tensor, Tensor]:
        """The activations for a gradient graph in this stage. Those from outside are not stashed."""
        self._require_stage("`stash_and_restore_activations` must be called")
        return grad_info.inputs_dict(call_info)

    def _require_stage(self, what: str) -> int:
        if self._current is None:
            raise RuntimeError(f"{what} in a stage context.")
        return self._current

    def _note_op(self, created: Any) -> None:
        if any(node.op not in _NOT_RUN for node in nodes(self._graph, created._nodes.start)):
            self._used.add(self._require_stage("Operation must be created"))


@contextmanager
def pipelined_execution(steps: int) -> Iterator[StageContext]:
    """Runs the block's ops `steps` times, with stage s on item i while stage s + 1 has item i - 1.

    Each op must be inside `with pipeline.stage(s)`, and its results are not for use afterwards.
    """
    pipeline = StageContext()
    graph, first_node = popxl.gcg(), popxl.gcg()._node_count
    hook = graph.register_op_created_hook(pipeline._note_op)
    try:
        yield pipeline
    finally:
        graph.remove_op_created_hook(hook)
    if steps < 2 * len(pipeline._used):
        raise ValueError(
            f"Pipelining requires the steps at least 2x the number of stages: steps={steps} "
            f"stages={len(pipeline._used)}"
        )
    graph._emit(lib.ipu_graph_pipeline_tail, first_node, steps)


class _Ring(Module):
    def _add_counter(self) -> Tensor:
        return self.add_variable_input("counter", lambda: np.zeros(1), popxl.uint32, by_ref=True)


class Stash(_Ring):
    """Writes its input to the next of the `stash_size` slots of its variable `stash`, round and round."""

    @popxl.in_sequence()
    def build(self, t: Tensor, stash_size: int) -> None:
        if stash_size < 2:
            raise TypeError(f"Stash must be larger than 1, not {stash_size}, for {t}")
        slot, shape = self._add_counter(), t.shape or (1,)
        ring = self.add_variable_input("stash", lambda: np.zeros((stash_size, *shape)), t.dtype, by_ref=True)
        ops.dynamic_update_(ring, slot, t.reshape((1, *shape)), [0], [1], True)
        ops.increment_mod_(slot, 1, stash_size)


class Restore(_Ring):
    """Reads the slots of a `Stash`'s variable in turn."""

    @popxl.in_sequence()
    def build(self, stash: popxl.TensorByRef) -> Tensor:
        slot = self._add_counter()
        item = ops.dynamic_slice(stash, slot, [0], [1], True).reshape(stash.shape[1:])
        ops.increment_mod_(slot, 1, stash.shape[0])
        return item
