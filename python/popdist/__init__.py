"""Which replicas this instance has, from the POPDIST_* variables that poprun sets."""

import os as _os
from collections.abc import Callable as _Callable
from collections.abc import Collection as _Collection
from typing import TypeVar as _TypeVar

from ipusim import Error as _Error
from ipusim import _instances

_Result = _TypeVar("_Result")
_is_initialised = False


def _count(name: str, default: int, least: int = 1) -> int:
    text = _os.environ.get(f"POPDIST_{name}")
    if not text:
        return default
    if not text.isdecimal() or int(text) < least:
        raise _Error(f"POPDIST_{name} must be a whole number, at least {least}, but is '{text}'")
    return int(text)


def isPopdistEnvSet() -> bool:
    return bool(_os.environ.get("POPDIST_NUM_TOTAL_REPLICAS"))


def getNumTotalReplicas() -> int:
    return _count("NUM_TOTAL_REPLICAS", 1)


def getNumLocalReplicas() -> int:
    total = getNumTotalReplicas()
    local = _count("NUM_LOCAL_REPLICAS", total)
    if total % local:
        raise _Error(
            f"instances have equal shares, so POPDIST_NUM_LOCAL_REPLICAS ({local}) must divide "
            f"POPDIST_NUM_TOTAL_REPLICAS ({total})"
        )
    return local


def getNumIpusPerReplica() -> int:
    return _count("NUM_IPUS_PER_REPLICA", 1)


def checkNumIpusPerReplica(expected: int) -> bool:
    return _count("NUM_IPUS_PER_REPLICA", expected) == expected


def getNumInstances() -> int:
    return getNumTotalReplicas() // getNumLocalReplicas()


def getInstanceIndex() -> int:
    return getReplicaIndexOffset() // getNumLocalReplicas()


def getLocalInstanceIndex() -> int:
    """Among the instances on this computer."""
    return _count("LOCAL_INSTANCE_INDEX", getInstanceIndex(), least=0)


def getReplicaIndexOffset() -> int:
    offset = _count("REPLICA_INDEX_OFFSET", 0, least=0)
    firsts = range(0, getNumTotalReplicas(), getNumLocalReplicas())
    if offset not in firsts:
        raise _Error(f"POPDIST_REPLICA_INDEX_OFFSET must be one of {list(firsts)}, but is {offset}")
    return offset


def isUniformReplicasPerInstance() -> bool:
    return True


def getDeviceId(ipusPerReplica: int = 0) -> int:
    if ipusPerReplica and not checkNumIpusPerReplica(ipusPerReplica):
        raise _Error(
            f"a replica needs {ipusPerReplica} IPUs, but POPDIST_NUM_IPUS_PER_REPLICA is "
            f"{getNumIpusPerReplica()}"
        )
    return 0


def _has_partners() -> bool:
    count, started = getNumInstances(), _os.environ.get("OMPI_COMM_WORLD_SIZE", "1")
    if count > 1 and str(count) != started:
        raise _Error(
            f"the POPDIST_* variables describe {count} instances, but the job has {started}: "
            f"use `poprun --num-instances {count}`"
        )
    return count > 1


def init() -> None:
    """Connects to the other instances. Whatever needs them does that too."""
    global _is_initialised
    if _has_partners():
        _instances.join()
    _is_initialised = True


def initializeBackend() -> None:
    init()


def finalizeBackend() -> None:
    """The connection itself lasts until the process exits, since MPI cannot start twice."""
    global _is_initialised
    _is_initialised = False


def isBackendInitialized() -> bool:
    return _is_initialised


def synchronize() -> None:
    """Returns once every instance has called it."""
    if _has_partners():
        _instances.synchronize()


def execute_on_instances(
    instances: _Collection[int], function: _Callable[..., _Result], *args: object, **kwargs: object
) -> _Result | None:
    """Every instance calls this. Those among `instances` call `function`, and the others wait for them."""
    result = function(*args, **kwargs) if getInstanceIndex() in instances else None
    synchronize()
    return result
