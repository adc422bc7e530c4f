"""What `with` blocks set for the ops made in them: the graph, the IPU, the order and the names."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

from ipusim._library import encode, ffi, lib

from .tensorlocation import ExecutionContext

if TYPE_CHECKING:
    from .graph import Graph
    from .ir import Ir

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OUR_FILES = (
    *(f"{Path(__file__).parents[1] / package}{os.sep}" for package in ("popxl", "popxl_addons")),
    contextmanager.__code__.co_filename,
)


@dataclass(eq=False)
class _Group:
    """One `in_sequence` block."""

    in_sequence: bool


@dataclass
class _OpenOp:
    """The call of the user's that is adding nodes."""

    kind: str
    graph: Graph
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def name_of(self, argument: object) -> str | None:
        bound = inspect.signature(self.function).bind(*self.args, **self.kwargs)
        return next((name for name, value in bound.arguments.items() if value is argument), None)


@dataclass
class Context(threading.local):
    """The settings in force, which each thread has its own of."""

    ipu_id: int | None = 0
    io_tile_set: bool = False
    _graphs: tuple[Graph, ...] = ()
    _scopes: tuple[str, ...] = ()
    _groups: tuple[_Group, ...] = ()
    _stages: dict[Graph, int] = field(default_factory=dict)
    _op: _OpenOp | None = None

    def _reset(self) -> None:
        vars(self).update(vars(Context()))

    def _innermost(self, wanted: str) -> Graph:
        if not self._graphs:
            raise RuntimeError(
                f"Trying to access {wanted}, but no graph has been selected. Build inside "
                "`with ir.main_graph:`, or in a function that is given to `ir.create_graph`."
            )
        return self._graphs[-1]

    @property
    def graph(self) -> Graph:
        return self._innermost("a graph")

    @property
    def main_graph(self) -> Graph:
        return self._innermost("the main_graph").main_graph

    @property
    def ir(self) -> Ir:
        return self._innermost("the ir").ir

    @property
    def name_scopes(self) -> list[str]:
        return list(self._scopes)

    @property
    def in_sequence(self) -> bool | None:
        return self._groups[-1].in_sequence if self._groups else None

    def push_graph(self, g: Graph) -> None:
        if self._graphs and self.ir is not g.ir:
            raise RuntimeError(f"Cannot enter a graph of {g.ir} inside a graph of another Ir, {self.ir}.")
        self._graphs += (g,)

    def pop_graph(self) -> Graph:
        left, self._graphs = self._graphs[-1], self._graphs[:-1]
        return left

    @contextmanager
    def _changed(self, setting: str, value: object) -> Iterator[None]:
        before = getattr(self, setting)
        setattr(self, setting, value)
        try:
            yield
        finally:
            setattr(self, setting, before)

    def _tell_engine(self, graph: Graph) -> None:
        """Blocks can be entered before there is a module, so it learns of them only when it needs to."""
        ir = graph.ir
        lib.ipu_module_set_placement(ir._module, self.ipu_id or 0, self._stages.get(graph, -1))
        lib.ipu_module_use_io_tiles(ir._module, self.io_tile_set)
        while ir._open_groups != self._groups[: len(ir._open_groups)]:
            lib.ipu_module_close_group(ir._module)
            ir._open_groups = ir._open_groups[:-1]
        for group in self._groups[len(ir._open_groups) :]:
            lib.ipu_module_open_group(ir._module, group.in_sequence)
        ir._open_groups = self._groups

    def _tell_source(self, ir: Ir, kind: str | None) -> None:
        frame: FrameType = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_OUR_FILES):
            frame = frame.f_back
        name = encode("/".join((*self._scopes, kind))) if kind and self._scopes else ffi.NULL
        lib.ipu_module_set_source(ir._module, name, encode(frame.f_code.co_filename), frame.f_lineno)

    @contextmanager
    def _inside(self, op: _OpenOp | None) -> Iterator[None]:
        """Builds as part of `op`, or of none, and then goes back to the op that was open."""
        outer = self._op
        self._switch_op(op)
        try:
            yield
        finally:
            self._switch_op(outer)

    def _switch_op(self, op: _OpenOp | None) -> None:
        if self._op:
            lib.ipu_module_close_op(self._op.graph.ir._module)
        self._op = op
        if op:
            self._tell_source(op.graph.ir, op.kind)
            self._tell_engine(op.graph)
            lib.ipu_module_open_op(op.graph.ir._module, encode(op.kind))


_CONTEXT = Context()


def get_current_context() -> Context:
    return _CONTEXT


def get_current_graph() -> Graph:
    """The graph that new ops join."""
    return _CONTEXT.graph


def get_main_graph() -> Graph:
    """The main graph of the Ir that is being built."""
    return _CONTEXT.main_graph


def get_ir() -> Ir:
    """The Ir that is being built."""
    return _CONTEXT.ir


gcg = get_current_graph
gmg = get_main_graph
gir = get_ir


@contextmanager
def ipu(ipu: int | None) -> Iterator[int | None]:
    """Places the block's ops on this IPU of each replica. None leaves that undefined, and they run on 0."""
    if ipu is not None and not 0 <= operator.index(ipu) < 2**31:
        raise ValueError(f"An IPU's number counts up from 0, so it cannot be {ipu}.")
    with _CONTEXT._changed("ipu_id", ipu):
        yield ipu


@contextmanager
def io_tiles() -> Iterator[None]:
    """Places the block's ops on the tiles that the session option numIOTiles sets aside."""
    with _CONTEXT._changed("io_tile_set", True):
        yield


@contextmanager
def in_sequence(mode: bool | Literal["pass"] = True) -> Iterator[bool | None]:
    """Promises that the block's ops run in the order in which they are made.

    With False or "pass" there is no promise among them, but an enclosing sequence still orders the block.
    """
    if mode is None:
        raise TypeError("`None` cannot be passed to `in_sequence`. Try `False` instead.")
    if mode not in (True, False, "pass"):
        raise ValueError(f"`in_sequence` mode not understood: {mode!r}. Use True, False or 'pass'.")
    with _CONTEXT._changed("_groups", (*_CONTEXT._groups, _Group(mode != "pass" and bool(mode)))):
        yield None if mode == "pass" else mode


@contextmanager
def name_scope(name: str) -> Iterator[list[str]]:
    """Puts `name/` before the names of the block's ops and tensors."""
    with _CONTEXT._changed("_scopes", (*_CONTEXT._scopes, name)):
        yield _CONTEXT.name_scopes


@contextmanager
def _pipeline_stage(stage: int) -> Iterator[None]:
    """Gives a stage to the ops that the block adds to the current graph, but not to other graphs."""
    with _CONTEXT._changed("_stages", {**_CONTEXT._stages, _CONTEXT.graph: stage}):
        yield


@contextmanager
def _execution_context(execution_context: ExecutionContext) -> Iterator[ExecutionContext]:
    if execution_context != ExecutionContext.Normal:
        raise NotImplementedError(f"Ops run only in the main program, not in {execution_context}.")
    yield execution_context


@contextmanager
def debug_context_frame_offset(i: int) -> Iterator[int]:
    """Has nothing to do: an op's source is the first frame outside popxl and popxl_addons."""
    yield i


def _as_one_op(kind: str, function: _Function) -> _Function:
    @functools.wraps(function)
    def build(*args: Any, **kwargs: Any) -> Any:
        if _CONTEXT._op:
            return function(*args, **kwargs)
        graph = _CONTEXT.graph
        first_node = graph._node_count
        with _CONTEXT._inside(_OpenOp(kind, graph, function, args, kwargs)):
            result = function(*args, **kwargs)
        graph._finish_op(kind, first_node, result)
        return result

    return cast("_Function", build)


@overload
def op_debug_context(name: str) -> Callable[[_Function], _Function]: ...
@overload
def op_debug_context(name: _Function) -> _Function: ...
def op_debug_context(name: Any) -> Any:
    """Decorates a function so that errors and reports treat all that it builds as one op."""
    return _as_one_op(name.__name__, name) if callable(name) else functools.partial(_as_one_op, name)
