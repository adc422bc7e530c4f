"""PopART's rules for the settings of inputs and anchors, and those of them that ipusim does not follow."""

from collections.abc import Collection, Iterator
from typing import Protocol

from ipusim._enums import TileSet, VirtualGraphMode
from ipusim._option_rules import is_explicit
from ipusim._session_options import SessionOptions

from ._input_settings import ExchangeStrategy


class StreamSettings(Protocol):
    """Of an input or an anchor."""

    def tileSet(self) -> TileSet: ...

    def exchangeStrategy(self) -> ExchangeStrategy: ...


def unmodelled(streams: Collection[StreamSettings]) -> Iterator[str]:
    if any(stream.tileSet() is not TileSet.Compute for stream in streams):
        yield "a stream's tileSet"
    if any(stream.exchangeStrategy() is not ExchangeStrategy.JustInTime for stream in streams):
        yield "a stream's exchangeStrategy"


def objections(given: SessionOptions, streams: Collection[StreamSettings]) -> Iterator[str]:
    overlaps = {stream.exchangeStrategy() for stream in streams} - {ExchangeStrategy.JustInTime}
    if ExchangeStrategy.OverlapStep in overlaps:
        yield "ExchangeStrategy::OverlapStep is not yet supported."
    if overlaps and not (is_explicit(given) and given.virtualGraphMode is not VirtualGraphMode.Off):
        yield (
            "ExchangeStrategy::OverlapInnerLoop, ExchangeStrategy::OverlapLoops require useHostCopyOps, "
            "enableExplicitMainLoops and a virtualGraphMode"
        )
