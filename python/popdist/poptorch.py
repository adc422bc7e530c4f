"""PopDist's settings as PopTorch's options."""

from typing import NoReturn as _NoReturn

import popdist
import poptorch
from poptorch.options import _DistributedOptions

__all__ = ["Options"]


def _refuse(method: str) -> _NoReturn:
    raise RuntimeError(f"Cannot call `{method}` with popdist.poptorch.Options: poprun's flags decide that")


class _FixedDistributedOptions(_DistributedOptions):
    def __init__(self) -> None:
        super().configureProcessId(popdist.getInstanceIndex(), popdist.getNumInstances())

    def configureProcessId(self, *_arguments: object, **_named: object) -> _NoReturn:
        _refuse("Distributed.configureProcessId")

    def setEnvVarNames(self, *_arguments: object, **_named: object) -> _NoReturn:
        _refuse("Distributed.setEnvVarNames")

    def disable(self) -> _NoReturn:
        _refuse("Distributed.disable")


class Options(poptorch.Options):
    """For this instance's replicas. `ipus_per_replica`, if given, must be what poprun was told."""

    def __init__(self, ipus_per_replica: int | None = None) -> None:
        super().__init__()
        popdist.getDeviceId(ipus_per_replica or 0)
        super().replicationFactor(popdist.getNumLocalReplicas())
        self._distributed = _FixedDistributedOptions()

    def replicationFactor(self, *_arguments: object, **_named: object) -> _NoReturn:
        _refuse("replicationFactor")

    def useIpuId(self, *_arguments: object, **_named: object) -> _NoReturn:
        _refuse("useIpuId")

    def checkIsFrozen(self) -> None:
        self._check_unfrozen()
