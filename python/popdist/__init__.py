"""PopDist for a single instance, whose replicas the POPDIST_* variables give."""

import os as _os
from collections.abc import Callable as _Callable
from collections.abc import Collection as _Collection
from typing import TypeVar as _TypeVar

from ipusim import Error as _Error

_Result = _TypeVar("_Result")
_is_initialised = False


def _count(name: str, default: int) -> int:
    text = _os.environ.get(f"POPDIST_{name}")
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise _Error(f"POPDIST_{name} must be a whole number above 0, but is '{text}'")
    return int(text)


def isPopdistEnvSet() -> bool:
    return bool(_os.environ.get("POPDIST_NUM_TOTAL_REPLICAS"))


def getNumTotalReplicas() -> int:
    total = _count("NUM_TOTAL_REPLICAS", 1)
    local = _count("NUM_LOCAL_REPLICAS", total)
    if local != total:
        raise _Error(
            f"ipusim runs one instance, so POPDIST_NUM_LOCAL_REPLICAS ({local}) must equal "
            f"POPDIST_NUM_TOTAL_REPLICAS ({total})"
        )
    return total


def getNumLocalReplicas() -> int:
    return getNumTotalReplicas()


def getNumIpusPerReplica() -> int:
    return _count("NUM_IPUS_PER_REPLICA", 1)


def checkNumIpusPerReplica(expected: int) -> bool:
    return _count("NUM_IPUS_PER_REPLICA", expected) == expected


def getNumInstances() -> int:
    return getNumTotalReplicas() // getNumLocalReplicas()


def getInstanceIndex() -> int:
    return 0


def getLocalInstanceIndex() -> int:
    return 0


def getReplicaIndexOffset() -> int:
    return 0


def isUniformReplicasPerInstance() -> bool:
    return True


def getDeviceId(ipusPerReplica: int = 0) -> int:
    if ipusPerReplica and not checkNumIpusPerReplica(ipusPerReplica):
        raise _Error(
            f"a replica needs {ipusPerReplica} IPUs, but POPDIST_NUM_IPUS_PER_REPLICA is "
            f"{getNumIpusPerReplica()}"
        )
    return 0


def init() -> None:
    global _is_initialised
    getNumInstances()  # refuses a setting of several
    _is_initialised = True


def initializeBackend() -> None:
    init()


def finalizeBackend() -> None:
    global _is_initialised
    _is_initialised = False


def isBackendInitialized() -> bool:
    return _is_initialised


def synchronize() -> None:
    """There is no other instance to wait for."""


def execute_on_instances(
    instances: _Collection[int], function: _Callable[..., _Result], *args: object, **kwargs: object
) -> _Result | None:
    """Calls `function` if this instance, number 0, is among `instances`."""
    return function(*args, **kwargs) if getInstanceIndex() in instances else None
