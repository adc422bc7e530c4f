"""The engine's module that a capture fills, and the place in it that the next op goes to."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ipusim._errors import check, create
from ipusim._library import Pointer, encode, ffi, lib
from ipusim._session import Session

from .._errors import Error
from .._logging import WarnOnce
from .after_loss import AfterLoss
from .source import user_frame

_thread = threading.local()


@dataclass
class Body:
    """Of a loop, or the two sides of a branch. Each outer value that it uses becomes a parameter."""

    graphs: list[Pointer]
    is_loop: bool
    side: int = 0
    arguments: list[Pointer] = field(default_factory=list)

    def parameter_for(self, outer: Pointer) -> Pointer:
        if outer not in self.arguments:
            self.arguments.append(outer)
            for graph in self.graphs:
                lib.ipu_parameter_set_by_reference(add_parameter(graph, outer))
        return lib.ipu_graph_parameter(self.graphs[self.side], self.arguments.index(outer))


def add_parameter(graph: Pointer, like: Pointer) -> Pointer:
    dtype, rank, dims = lib.ipu_value_dtype(like), lib.ipu_value_rank(like), lib.ipu_value_dims(like)
    return lib.ipu_graph_add_parameter(graph, dtype, rank, dims)


class Builder:
    def __init__(self, is_training: bool) -> None:
        self.is_training = is_training  # of the executor, whatever mode the model's layers are in
        self.module = create("ipu_module", lib.ipu_module_create_model)
        self.main: Pointer = lib.ipu_module_main(self.module)
        self.bodies: list[Body] = []  # of the loops and branches that are open, innermost last
        self.op_count = 0  # of the user's ops
        self.seed_count = 0
        self.has_strided_groups = False  # in a group norm, channel i is in group i mod groups
        self.inputs: list[Any] = []  # their Values
        self.wants_overlap = False
        self.layers: list[str] = []
        self.layer_starts: list[tuple[str, int]] = []  # each call, and the main graph's nodes by then
        self.name_scopes: list[str] = []
        self.makes_views = False  # reshapes, slices and the like share their input's storage
        self.connectors: list[Callable[[Session], None]] = []  # for ops that need the host during a run
        self.tensors: Any = None  # the capture's Tensors
        self.last_checks: list[Callable[[list[Any]], None]] = []  # called with the Values of the results
        self.after_loss = AfterLoss()
        self._name_uses: Counter[str] = Counter()
        self.warn_once = WarnOnce()
        self._scope = ""
        self._open_ops = 0
        self._refusal: str | None = None

    @contextmanager
    def activated(self) -> Iterator[None]:
        if current():
            raise Error(f"{self.user_line()}: a PopTorch model cannot be compiled inside another's forward")
        _thread.builder = self
        try:
            yield
        finally:
            _thread.builder = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        _thread.builder = None
        try:
            yield
        finally:
            _thread.builder = self

    @property
    def graph(self) -> Pointer:
        return self.bodies[-1].graphs[self.bodies[-1].side] if self.bodies else self.main

    @contextmanager
    def inside(self, bodies: list[Body]) -> Iterator[None]:
        before, self.bodies = self.bodies, bodies
        try:
            yield
        finally:
            self.bodies = before

    def check(self) -> None:
        check(lib.ipu_module_take_error(self.module), Error)

    def place(self, ipu: int, stage: int = -1, phase: int = -1) -> None:
        """For the ops that follow. -1 leaves the choice to the schedule."""
        lib.ipu_module_set_placement(self.module, ipu, stage)
        lib.ipu_module_set_phase(self.module, phase)
        self._refusal = None
        self.check()

    def note_layer(self, name: str) -> None:
        start = (name, lib.ipu_graph_node_count(self.main))
        self.layer_starts += [start] * (
            2 if self.bodies else 1
        )  # one in a loop or a branch counts as repeated

    def refuse_ops(self, reason: str | None) -> None:
        """Until the next `place`, any of the user's ops is an error."""
        self._refusal = reason

    @staticmethod
    def user_line() -> str:
        return "{}:{}".format(*user_frame())

    @contextmanager
    def op(self, kind: str) -> Iterator[None]:
        """What is added inside is one op of the user's, in errors and profiles. The outermost counts."""
        if not self._open_ops:
            file, line = user_frame()
            if self._refusal:
                raise Error(f"{self._refusal}\nThe op is {kind}, at {file}:{line}")
            self._scope = "/".join(filter(None, [*self.name_scopes, *self.layers[-1:]]))
            name = encode(self._scope) if self._scope else ffi.NULL
            lib.ipu_module_set_source(self.module, name, encode(file), line)
            self.op_count += 1
        lib.ipu_module_open_op(self.module, encode(kind))
        self._open_ops += 1
        try:
            yield
        finally:
            self._open_ops -= 1
            lib.ipu_module_close_op(self.module)

    def name(self, value: Pointer, kind: str) -> None:
        """For anchors and profiles: "fc/linear", and then "fc/linear/1" if the layer runs again."""
        if lib.ipu_value_name(value):
            return
        name = f"{self._scope}/{kind}".lstrip("/")
        uses = self._name_uses[name]
        self._name_uses[name] += 1
        lib.ipu_value_set_name(value, encode(f"{name}/{uses}" if uses else name))

    @contextmanager
    def making_views(self, makes_views: bool = True) -> Iterator[None]:
        before, self.makes_views = self.makes_views, makes_views
        try:
            yield
        finally:
            self.makes_views = before


def current() -> Builder | None:
    """None unless this thread is capturing a model."""
    return getattr(_thread, "builder", None)


def active() -> Builder:
    builder = current()
    if builder is None:
        raise Error("a tensor from inside a model's forward has no data, and cannot be used afterwards")
    return builder
