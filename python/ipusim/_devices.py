"""The devices that a program believes it has. The option `device` says what really runs it."""

import os
import weakref
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from ipusim._errors import suggestion

from ._enums import DeviceConnectionType, DeviceSelectionCriterion, DeviceType, SyncPattern
from ._errors import Error, poplar_exception
from ._library import lib
from ._options import Options

_VERSIONS = ("ipu1", "ipu2", "ipu21")
SYSTEM_IPUS = 64
# The IPUs of each device id: first every IPU alone, then the pairs, and so on.
_IPUS_BY_ID = [range(at, at + n) for n in (1, 2, 4, 8, 16, 32, 64) for at in range(0, SYSTEM_IPUS, n)]
_acquired_by_id: "weakref.WeakSet[DeviceInfo]" = weakref.WeakSet()


def _unless_overridden(variable: str, value: str) -> str | None:
    return None if os.environ.get(variable) else value


class DeviceInfo:
    """Made by a DeviceManager. Any number can be attached at once, but for those with overlapping ids."""

    def __init__(
        self,
        kind: DeviceType,
        ipus: int = 1,
        tiles: int = 0,
        version: str = "ipu2",
        pattern: SyncPattern = SyncPattern.Full,
        connection: DeviceConnectionType = DeviceConnectionType.Always,
    ) -> None:
        if ipus < 1 or tiles < 0:
            raise Error(f"a device cannot have {ipus} IPUs of {tiles} tiles")
        if version not in _VERSIONS:
            hint = suggestion(version, _VERSIONS)
            raise Error(f"'{version}' is not an IPU version{hint}; the versions are {', '.join(_VERSIONS)}")
        self.type = kind
        self.numIpus = ipus
        self.ipuVersion = version
        self.connectionType = connection
        self.id = 0
        self.numWorkerContexts = 6
        self._tiles = tiles  # 0 for all that the target has
        self._pattern = pattern
        self._is_attached = False
        self._rounding_state = 0  # as on hardware, the sessions of a device share it

    @property
    def _is_hardware(self) -> bool:
        return self.type in (DeviceType.Ipu, DeviceType.OfflineIpu)

    def _is_like(self, other: "DeviceInfo") -> bool:
        """Whether a program compiled for one runs on the other, given enough IPUs."""
        return self.type is other.type or (self._is_hardware and other._is_hardware)

    def _online(self) -> "DeviceInfo":
        return DeviceInfo(DeviceType.Ipu, self.numIpus, self._tiles, self.ipuVersion, self._pattern)

    def _options(self) -> dict[str, object]:
        """None leaves an option to the environment."""
        return {
            "device": _unless_overridden("IPUSIM_DEVICE", "cpu" if self.type is DeviceType.Cpu else "sim"),
            "target": _unless_overridden("IPUSIM_TARGET", "mk1") if self.ipuVersion == "ipu1" else None,
            "tiles": self._tiles or None,
            "allow-oom": None if self._is_hardware else True,
            "ipu-model-arithmetic": self.type is DeviceType.IpuModel or None,
        }

    @property
    def tilesPerIPU(self) -> int:
        if self.type is DeviceType.Cpu:
            return 1
        options = Options(self._options())
        return int(lib.ipu_options_tiles(options.handle))

    tilesPerIpu = tilesPerIPU

    @property
    def version(self) -> str:
        return self.ipuVersion if self.type is DeviceType.IpuModel else f"<{self.type.name.lower()}>"

    @property
    def driverIds(self) -> list[int]:
        return list(range(self.numIpus))

    @property
    def isAttached(self) -> bool:
        return self._is_attached

    @property
    def _is_taken(self) -> bool:
        """Whether another device that was chosen by id is attached to any of this one's IPUs."""
        others = (held for held in _acquired_by_id if held.isAttached and held is not self)
        taken = {ipu for held in others for ipu in _IPUS_BY_ID[held.id]}
        return self in _acquired_by_id and not taken.isdisjoint(_IPUS_BY_ID[self.id])

    def attach(self) -> bool:
        """False if its IPUs are in use."""
        if self.type is DeviceType.OfflineIpu:
            raise Error("Cannot attach to offline device")
        if self._is_taken:
            return False
        self._is_attached = True
        return True

    def tryAttachUntilTimeout(self) -> bool:
        return self.attach()

    def detach(self) -> None:
        self._is_attached = False

    def __enter__(self) -> "DeviceInfo":
        return self

    def __exit__(self, _kind: object, _error: BaseException | None, _traceback: TracebackType | None) -> None:
        self.detach()

    def __repr__(self) -> str:
        return f"DeviceInfo({self.type.name}, {self.numIpus} IPUs)"


def device_with_id(id: int, pattern: SyncPattern, connection: DeviceConnectionType) -> DeviceInfo:
    """Not attached yet."""
    if not 0 <= id < len(_IPUS_BY_ID):
        raise poplar_exception(f"No such device set id: '{id}'")
    device = DeviceInfo(DeviceType.Ipu, len(_IPUS_BY_ID[id]), pattern=pattern, connection=connection)
    device.id = id
    _acquired_by_id.add(device)
    return device


def _check_online(connection: DeviceConnectionType) -> None:
    if connection is DeviceConnectionType.Never:
        raise Error("cannot acquire IPUs with DeviceConnectionType.Never: create an offline device")


def _from_settings(kind: DeviceType, settings: Mapping[str, object]) -> DeviceInfo:
    known = ("compileIPUCode", "ipuVersion", "numIPUs", "syncPattern", "tilesPerIPU")
    for name in settings:
        if name not in known:
            hint = suggestion(name, known)
            raise Error(f"'{name}' is not an option of a device{hint}; the options are {', '.join(known)}")
    try:
        ipus, tiles = int(str(settings.get("numIPUs", 1))), int(str(settings.get("tilesPerIPU") or 0))
    except ValueError:
        raise Error(f"numIPUs and tilesPerIPU are whole numbers, but got {dict(settings)}") from None
    patterns = {pattern.name.lower(): pattern for pattern in SyncPattern}
    pattern = patterns.get(str(settings.get("syncPattern", "full")).lower().removeprefix("syncpattern."))
    if pattern is None:
        typed = settings["syncPattern"]
        raise Error(f"'{typed}' is not a syncPattern{suggestion(typed, SyncPattern.__members__)}")
    return DeviceInfo(kind, ipus, tiles, str(settings.get("ipuVersion", "ipu2")), pattern)


class DeviceManager:
    """Every device that is asked for is free at once."""

    def createCpuDevice(self) -> DeviceInfo:
        return DeviceInfo(DeviceType.Cpu)

    def createIpuModelDevice(self, options: Mapping[str, object]) -> DeviceInfo:
        return _from_settings(DeviceType.IpuModel, options)

    def createSimDevice(self, options: Mapping[str, object]) -> DeviceInfo:
        return _from_settings(DeviceType.Sim, {"tilesPerIPU": 4, **options})

    def createOfflineIPUDevice(self, opts: Mapping[str, object]) -> DeviceInfo:
        return _from_settings(DeviceType.OfflineIpu, opts)

    def createOfflineIpuFromDeviceInfo(self, device: DeviceInfo) -> DeviceInfo:
        return DeviceInfo(
            DeviceType.OfflineIpu, device.numIpus, device._tiles, device.ipuVersion, device._pattern
        )

    def createOfflineIpuFromSystemString(self, system: str, numIpus: int) -> DeviceInfo:
        """`system` is an IPU version, or a name such as "IPU-POD16" or "Bow-POD64"."""
        is_pod = system.upper().startswith(("IPU-POD", "BOW-POD"))
        return DeviceInfo(DeviceType.OfflineIpu, numIpus or 1, version="ipu2" if is_pod else system)

    def enumerateDevices(
        self,
        pattern: SyncPattern = SyncPattern.Full,
        numIpus: int = 1,
        deviceType: DeviceType = DeviceType.Ipu,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
        tilesPerIPU: int = 0,
    ) -> list[DeviceInfo]:
        if deviceType is DeviceType.Ipu and (numIpus & (numIpus - 1) or numIpus > SYSTEM_IPUS):
            return []
        return [DeviceInfo(deviceType, numIpus, tilesPerIPU, pattern=pattern, connection=connectionType)]

    def acquireAvailableDevice(
        self,
        numIpus: int = 1,
        tilesPerIpu: int | None = 0,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
        selectionCriterion: DeviceSelectionCriterion = DeviceSelectionCriterion.First,  # noqa: ARG002
    ) -> DeviceInfo:
        _check_online(connectionType)
        devices = self.enumerateDevices(pattern, numIpus, DeviceType.Ipu, connectionType, tilesPerIpu or 0)
        if not devices:
            raise Error(
                f"Failed to acquire device with {numIpus} IPUs. Ensure that there are sufficient IPUs "
                f"available: the number must be a power of two, and at most {SYSTEM_IPUS}"
            )
        if connectionType is DeviceConnectionType.Always:
            devices[0].attach()
        return devices[0]

    def tryAcquireAvailableDevice(self, numIpus: int = 1, *rest: Any, **named: Any) -> DeviceInfo | None:
        return None if numIpus > SYSTEM_IPUS else self.acquireAvailableDevice(numIpus, *rest, **named)

    def tryAcquireDeviceById(
        self,
        id: int,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
    ) -> DeviceInfo | None:
        """None while this process is attached to any of its IPUs, and acquired that by id too."""
        _check_online(connectionType)
        device = device_with_id(id, pattern, connectionType)
        return device if connectionType is DeviceConnectionType.OnDemand or device.attach() else None

    def acquireDeviceById(
        self,
        id: int,
        pattern: SyncPattern = SyncPattern.Full,
        connectionType: DeviceConnectionType = DeviceConnectionType.Always,
    ) -> DeviceInfo:
        device = self.tryAcquireDeviceById(id, pattern, connectionType)
        if device is None:
            raise Error(f"Failed to acquire device with id '{id}'. It is in use: detach it first")
        return device

    def setOnDemandAttachTimeout(self, attachTimeout: int) -> None:
        """Nothing ever waits for a device."""
