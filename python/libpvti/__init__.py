"""Tracepoints and graphs of a script's own. PVTI_OPTIONS turns them on, and they go into a Perfetto trace."""

import functools as _functools
import typing as _typing
from collections.abc import Callable as _Callable
from collections.abc import Iterable as _Iterable

from . import _trace

_Function = _typing.TypeVar("_Function", bound=_Callable[..., _typing.Any])


class Channel:
    def __init__(self, name: str) -> None:
        self._name, self._is_enabled = name, True


def createTraceChannel(name: str) -> Channel:
    return Channel(name)


def enableTraceChannel(channel: Channel) -> None:
    channel._is_enabled = True


def disableTraceChannel(channel: Channel) -> None:
    channel._is_enabled = False


def checkTraceChannel(channel: Channel) -> bool:
    return channel._is_enabled and _trace.is_on()


def _mark(channel: Channel, label: str, phase: str) -> None:
    if checkTraceChannel(channel):
        _trace.add(name=label, cat=channel._name, ph=phase)


class Tracepoint:
    """A span of the host's time, as a context manager."""

    def __init__(self, channel: Channel, label: str) -> None:
        self._channel, self._label = channel, label

    def __enter__(self) -> "Tracepoint":
        self.begin(self._channel, self._label)
        return self

    def __exit__(self, *_exception: object) -> None:
        self.end(self._channel, self._label)

    @staticmethod
    def begin(channel: Channel, label: str) -> None:
        _mark(channel, label, "B")

    @staticmethod
    def end(channel: Channel, label: str) -> None:
        _mark(channel, label, "E")

    @staticmethod
    def event(channel: Channel, label: str) -> None:
        _mark(channel, label, "i")


def instrument_fn(channel: Channel) -> _Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        @_functools.wraps(function)
        def traced(*args: object, **keywords: object) -> object:
            with Tracepoint(channel, getattr(function, "__name__", type(function).__name__)):
                return function(*args, **keywords)

        return _typing.cast(_Function, traced)

    return decorate


def instrument(obj: object, methods: _Iterable[str], channel: Channel) -> None:
    """Puts a tracepoint around each of these methods of one object."""
    for name in methods:
        setattr(obj, name, instrument_fn(channel)(getattr(obj, name)))


class Series:
    def __init__(self, graph: str, name: str) -> None:
        self._graph, self._name = graph, name

    def add(self, value: float) -> None:
        _trace.add(name=self._graph, ph="C", args={self._name: _trace.number(value)})


class Graph:
    def __init__(self, name: str, unit: str = "") -> None:
        self._title = f"{name} ({unit})" if unit else name

    def addSeries(self, name: str) -> Series:
        return Series(self._title, name)


class HeatmapDouble(Graph):
    """Each call of `add` becomes one event, which holds the values and the edges of the bins."""

    def __init__(self, name: str, edges: _Iterable[float], unit: str = "") -> None:
        super().__init__(name, unit)
        self._edges = [_trace.number(edge) for edge in edges]

    def add(self, values: _Iterable[float]) -> None:
        numbers = [_trace.number(value) for value in values]
        _trace.add(name=self._title, ph="i", args={"edges": self._edges, "values": numbers})
