"""PopDist's settings as PopART's options and devices."""

import popdist
from ipusim._devices import DeviceInfo, DeviceManager
from ipusim._enums import DeviceConnectionType, SyncPattern
from ipusim._session_options import SessionOptions

__all__ = ["configureSessionOptions", "getDevice"]


def configureSessionOptions(opts: SessionOptions) -> None:
    opts.replicatedGraphCount = popdist.getNumLocalReplicas()
    opts.enableReplicatedGraphs = opts.replicatedGraphCount > 1
    opts.enableDistributedReplicatedGraphs = popdist.getNumInstances() > 1
    opts.globalReplicationFactor = popdist.getNumTotalReplicas()
    opts.globalReplicaOffset = popdist.getReplicaIndexOffset()


def getDevice(
    ipusPerReplica: int = 0,
    syncPattern: SyncPattern = SyncPattern.Full,
    connectionType: DeviceConnectionType = DeviceConnectionType.Always,
) -> DeviceInfo:
    popdist.getDeviceId(ipusPerReplica)
    ipus = (ipusPerReplica or popdist.getNumIpusPerReplica()) * popdist.getNumLocalReplicas()
    return DeviceManager().acquireAvailableDevice(
        1 << (ipus - 1).bit_length(), 0, syncPattern, connectionType
    )
