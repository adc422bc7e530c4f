"""The engine's module that a capture fills, and the place in it that the next op goes to."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ipusim._errors import check, create
from ipusim._library import Pointer, encode, ffi, lib
from ipusim._session import Session

from .._errors import Error
from .source import user_frame

_thread = threading.local()


class Builder:
    def __init__(self, is_training: bool) -> None:
        self.is_training = is_training  # of the executor, whatever mode the model's layers are in
        self.module = create("ipu_module", lib.ipu_module_create_model)
        self.main: Pointer = lib.ipu_module_main(self.module)
        self.graph = self.main
        self.op_count = 0  # of the user's ops
        self.seed_count = 0
        self.layers: list[str] = []
        self.name_scopes: list[str] = []
        self.makes_views = False  # reshapes, slices and the like share their input's storage
        self.connectors: list[Callable[[Session], None]] = []  # for ops that need the host during a run
        self.tensors: Any = None  # the capture's Tensors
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

    def check(self) -> None:
        check(lib.ipu_module_take_error(self.module), Error)

    def place(self, ipu: int, stage: int = -1, phase: int = -1) -> None:
        """For the ops that follow. -1 leaves the choice to the schedule."""
        lib.ipu_module_set_placement(self.module, ipu, stage)
        lib.ipu_module_set_phase(self.module, phase)
        self._refusal = None
        self.check()

    def refuse_ops(self, reason: str | None) -> None:
        """Until the next `place`, any of the user's ops is an error."""
        self._refusal = reason

    @staticmethod
    def user_line() -> str:
        return "{}:{}".format(*user_frame())

    @property
    def is_in_op(self) -> bool:
        return self._open_ops > 0

    @contextmanager
    def op(self, kind: str) -> Iterator[None]:
        """What is added inside is one op of the user's, in errors and profiles. The outermost counts."""
        if not self._open_ops:
            file, line = user_frame()
            if self._refusal:
                raise Error(f"{self._refusal}\nThe op is {kind}, at {file}:{line}")
            name = "/".join(filter(None, [*self.name_scopes, *self.layers[-1:]]))
            lib.ipu_module_set_source(self.module, encode(name) if name else ffi.NULL, encode(file), line)
            self.op_count += 1
        lib.ipu_module_open_op(self.module, encode(kind))
        self._open_ops += 1
        try:
            yield
        finally:
            self._open_ops -= 1
            lib.ipu_module_close_op(self.module)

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
