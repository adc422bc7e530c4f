"""Tracepoints for host code. They record nothing, as when the vendor's tracing library is absent."""

import contextlib as _contextlib
import typing as _typing

_T = _typing.TypeVar("_T")


class Channel:
    """A named group of tracepoints."""

    def __init__(self, name: str) -> None:
        self._name = name

    def instrument(self, obj: _T, *methods: str) -> _T:  # noqa: ARG002
        """Returns `obj`, with its methods as they were."""
        return obj

    def tracepoint(self, name: str) -> _contextlib.AbstractContextManager[None]:  # noqa: ARG002
        """A context manager that only runs its body."""
        return _contextlib.nullcontext()
