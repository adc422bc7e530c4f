"""How an input's data reaches the device."""

from ipusim._enums import TileSet, _Choice


class ExchangeStrategy(_Choice):
    JustInTime = 0
    OverlapInnerLoop = 1
    OverlapLoops = 2
    OverlapStep = 3


class ReplicatedStreamMode(_Choice):
    Replicate = 0
    Broadcast = 1


class InputSettings:
    """Takes a tile set and an exchange strategy, or a stream mode alone."""

    def __init__(
        self,
        tileSet: TileSet | ReplicatedStreamMode = TileSet.Compute,
        exchangeStrategy: ExchangeStrategy = ExchangeStrategy.JustInTime,
        relicatedStreamMode: ReplicatedStreamMode = ReplicatedStreamMode.Replicate,  # the vendor's spelling
    ) -> None:
        if isinstance(tileSet, ReplicatedStreamMode):
            relicatedStreamMode = tileSet
            tileSet = TileSet.Compute
        self._tile_set = TileSet(tileSet)
        self._strategy = ExchangeStrategy(exchangeStrategy)
        self._mode = ReplicatedStreamMode(relicatedStreamMode)

    def tileSet(self) -> TileSet:
        return self._tile_set

    def exchangeStrategy(self) -> ExchangeStrategy:
        return self._strategy

    def replicatedStreamMode(self) -> ReplicatedStreamMode:
        return self._mode
