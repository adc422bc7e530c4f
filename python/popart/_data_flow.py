"""How many batches a run takes, and which tensors it gives back."""

import enum
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from ipusim._enums import TileSet
from ipusim._errors import Error, suggestion

from ._input_settings import ExchangeStrategy
from .tensorinfo import TensorInfo


class AnchorReturnTypeId(enum.Enum):
    Final = 0
    EveryN = 1
    All = 2
    Sum = 3


_IDS = {kind.name.upper(): kind for kind in AnchorReturnTypeId}
_NO_PERIOD = "A return period should not be supplied for this anchor return type"


class AnchorReturnType:
    """ "All", "Final", "Sum", or "EveryN" followed by its period."""

    def __init__(
        self,
        anchorReturnTypeString: str,
        *rest: Any,
        returnPeriod: int | None = None,
        tileSet: TileSet = TileSet.Compute,
        exchangeStrategy: ExchangeStrategy = ExchangeStrategy.JustInTime,
    ) -> None:
        if anchorReturnTypeString.upper() not in _IDS:
            hint = suggestion(anchorReturnTypeString, AnchorReturnTypeId.__members__)
            raise Error(f"Invalid anchor return type ID supplied: {anchorReturnTypeString}{hint}")
        self._id = _IDS[anchorReturnTypeString.upper()]
        self._tile_set, self._strategy = tileSet, exchangeStrategy
        for value in rest:
            if isinstance(value, TileSet):
                self._tile_set = value
            elif isinstance(value, ExchangeStrategy):
                self._strategy = value
            else:
                returnPeriod = operator.index(value)
        if returnPeriod is None and self._id is AnchorReturnTypeId.EveryN:
            raise Error("Must specify return period with option 'EVERYN'")
        if returnPeriod is not None and returnPeriod < 1:
            raise Error("Anchor return period must be greater than zero")
        if returnPeriod is not None and self._id is not AnchorReturnTypeId.EveryN:
            raise Error(_NO_PERIOD)
        self._period = returnPeriod or 1

    def id(self) -> AnchorReturnTypeId:
        return self._id

    def rp(self) -> int:
        if self._id is not AnchorReturnTypeId.EveryN:
            raise Error(_NO_PERIOD)
        return self._period

    def tileSet(self) -> TileSet:
        return self._tile_set

    def exchangeStrategy(self) -> ExchangeStrategy:
        return self._strategy

    def __repr__(self) -> str:
        period = f", {self._period}" if self._id is AnchorReturnTypeId.EveryN else ""
        return f"AnchorReturnType({self._id.name!r}{period})"


class DataFlow:
    """The anchors are a mapping to their return types, or a list that shares one."""

    def __init__(
        self,
        batchesPerStep: int,
        anchorTensors: Mapping[str, AnchorReturnType] | Iterable[str] = (),
        anchorReturnType: AnchorReturnType | None = None,
        *,
        anchorIds: Iterable[str] = (),
    ) -> None:
        if isinstance(anchorTensors, str):
            raise TypeError(f"DataFlow takes a list or a dictionary of anchors, but got {anchorTensors!r}")
        self._anchors = (
            dict(anchorTensors)
            if isinstance(anchorTensors, Mapping)
            else dict.fromkeys((*anchorTensors, *anchorIds), anchorReturnType or AnchorReturnType("All"))
        )
        for name, kind in self._anchors.items():
            if not isinstance(name, str) or not isinstance(kind, AnchorReturnType):
                raise TypeError(f"an anchor is a name and an AnchorReturnType, but got {name!r} and {kind!r}")
        self.setBatchesPerStep(batchesPerStep)

    def setBatchesPerStep(self, batchesPerStep: int) -> None:
        batches = operator.index(batchesPerStep)
        if batches < 1:
            raise Error("'Batches per step' must be greater than zero")
        for kind in self._anchors.values():
            if kind._period > batches:
                raise Error("Return period must be <= to the number of batches per step")
            if batches % kind._period:
                raise Error("Return period must be a factor of the number of batches per step")
        self._batches = batches

    def batchesPerStep(self) -> int:
        return self._batches

    def anchors(self) -> list[str]:
        return sorted(self._anchors)

    def nAnchors(self) -> int:
        return len(self._anchors)

    def isAnchored(self, tensorId: str) -> bool:
        return tensorId in self._anchors

    def art(self, anchorId: str) -> AnchorReturnType:
        if anchorId not in self._anchors:
            raise Error(f"Tensor {anchorId} is not an anchor{suggestion(anchorId, self._anchors)}")
        return self._anchors[anchorId]


class InputShapeInfo:
    """The types of inputs whose shapes the model leaves open."""

    def __init__(self) -> None:
        self._infos: dict[str, TensorInfo] = {}

    def add(self, tensorId: str, info: TensorInfo) -> None:
        self._infos[tensorId] = info

    def has(self, tensorId: str) -> bool:
        return tensorId in self._infos

    def get(self, tensorId: str) -> TensorInfo:
        if tensorId not in self._infos:
            raise Error(f"No input shape info for Tensor `{tensorId}' in InputShapeInfo::get")
        return self._infos[tensorId]
