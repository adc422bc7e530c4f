"""Tracepoints for host code, which libpvti records."""

import typing as _typing

import libpvti as _libpvti

_T = _typing.TypeVar("_T")


class Channel:
    """A named group of tracepoints."""

    def __init__(self, name: str) -> None:
        self._name, self._channel = name, _libpvti.createTraceChannel(name)

    def instrument(self, obj: _T, *methods: str) -> _T:
        """While tracing is off it leaves `obj` as it is, and so able to be pickled."""
        if _libpvti.checkTraceChannel(self._channel):
            _libpvti.instrument(obj, methods, self._channel)
        return obj

    def tracepoint(self, name: str) -> _libpvti.Tracepoint:
        return _libpvti.Tracepoint(self._channel, f"{self._name}.{name}")
