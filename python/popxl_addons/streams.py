"""A program's streams, by name and by position."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import popxl
from popxl_addons.utils import OrderedDict

_Self = TypeVar("_Self", bound="_Streams")


class _Streams(OrderedDict[str, Any]):
    """Unlike a dictionary, it iterates over its values."""

    _create: ClassVar[Callable[..., Any]]

    def __init__(self, /, **streams: tuple[tuple[int, ...], popxl.dtype]) -> None:
        super().__init__((name, type(self)._create(*spec, name=name)) for name, spec in streams.items())

    @classmethod
    def from_streams(cls: type[_Self], streams: Iterable[Any]) -> _Self:
        """Collects streams that exist already."""
        collected = cls()
        collected.update((stream.tensor_id, stream) for stream in streams)
        return collected

    def __getitem__(self, key: str | int | slice) -> Any:
        if not isinstance(key, str):
            return [*self][key]
        if key not in self:
            raise KeyError(f"No key '{key}'. The streams are {[*self.keys()]}")
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"No attribute '{key}'. The streams are {[*self.keys()]}")
        return self[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.values()


class InputStreams(_Streams):
    """`InputStreams(x=(shape, dtype))` makes a stream from the host, which is then `.x`, `["x"]` or `[0]`."""

    _create = popxl.h2d_stream


class OutputStreams(_Streams):
    """As `InputStreams`, towards the host."""

    _create = popxl.d2h_stream
