"""The IPUs that a program believes the machine has, and which of them a model gets."""

import os

from ipusim._devices import SYSTEM_IPUS, DeviceInfo, device_with_id
from ipusim._enums import DeviceConnectionType, DeviceType, SyncPattern

from ._errors import Error
from ._logging import logger
from ._option_group import require
from .enums import ConnectionType
from .options import Options

_SMALL_MODEL_TILES = 4


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip() not in ("", "0")


def _environment_asks_for_model() -> bool:
    return _is_on("POPTORCH_IPU_MODEL") or _is_on("POPTORCH_SMALL_IPU_MODEL")


def ipuHardwareIsAvailable(num_ipus: int = 1) -> bool:
    """The simulated system counts as hardware, unless the environment asks for the IPU Model."""
    return not _environment_asks_for_model() and num_ipus in (2**n for n in range(SYSTEM_IPUS.bit_length()))


def ipuHardwareVersion() -> int:
    """1 if IPUSIM_TARGET is a Mk1, and otherwise 2."""
    require(ipuHardwareIsAvailable(), "No IPU hardware available on this system")
    return 1 if os.environ.get("IPUSIM_TARGET") == "mk1" else 2


def _uses_model(options: Options) -> bool:
    if not options.exists("use_model"):
        return _environment_asks_for_model()
    logger.info("From the user configuration: Ipu model: %s", "Enabled" if options.use_model else "Disabled")
    return options.use_model


def _model_device(options: Options, ipus: int) -> DeviceInfo:
    if options.connection_type == ConnectionType.Never:
        raise Error(
            "ConnectionType.Never / poptorch.Options.useOfflineIpuTarget not supported for the IPU model"
        )
    version = os.environ.get("POPTORCH_IPU_MODEL_VERSION") or "ipu2"
    tiles = _SMALL_MODEL_TILES if _is_on("POPTORCH_SMALL_IPU_MODEL") else 0
    return DeviceInfo(DeviceType.IpuModel, ipus, tiles, version)


def _offline_device(options: Options, ipus: int) -> DeviceInfo:
    if options.exists("ipu_id"):
        raise Error("Offline compilation targeting a specific id not supported: drop useIpuId")
    version = f"ipu{getattr(options, 'ipu_version', 2)}"
    return DeviceInfo(DeviceType.OfflineIpu, ipus, 0, version, SyncPattern(options.sync_pattern))


def _rounded(options: Options, ipus: int, reason: str) -> int:
    rounded = 1 << (ipus - 1).bit_length()
    if rounded == ipus:
        return ipus
    rule = f"because PopTorch must reserve a power of 2 or maximum of {SYSTEM_IPUS} IPUs per process"
    if not options.auto_round_num_ipus:
        raise Error(
            f"{reason} The model specifies the use of {ipus} IPUs, however PopTorch must reserve a minimum "
            f"of {rounded} in order to allow the model to run, {rule}. Please reconfigure your model to use "
            "a different number of IPUs or set poptorch.Options().autoRoundNumIPUs(True)."
        )
    logger.warning("Reserving %d IPUs when the model specifies the use of only %d, %s.", rounded, ipus, rule)
    return rounded


def _real_device(options: Options, ipus: int, reason: str) -> DeviceInfo:
    pattern, connection = SyncPattern(options.sync_pattern), DeviceConnectionType(options.connection_type)
    if not options.exists("ipu_id"):
        count = _rounded(options, ipus, reason)
        return DeviceInfo(DeviceType.Ipu, count, pattern=pattern, connection=connection)
    device = device_with_id(options.ipu_id, pattern, connection)
    chosen = f"The device of useIpuId({options.ipu_id}) has {device.numIpus}"
    if device.numIpus < ipus:
        raise Error(f"The model needs {ipus} IPUs. {chosen}. {reason}")
    if device.numIpus > _rounded(options, ipus, reason):
        logger.warning("The model needs %d IPUs. %s, so some of them will not be used.", ipus, chosen)
    return device


def choose_device(options: Options, ipus: int, reason: str) -> DeviceInfo:
    """Not attached yet. `reason` tells the user why the model needs that many IPUs."""
    if ipus > SYSTEM_IPUS:
        raise Error(
            f"Too many IPUs requested ({ipus}). Experiments that need more than {SYSTEM_IPUS} IPUs require "
            f"distributed execution. {reason}"
        )
    uses_model = _uses_model(options)
    if not uses_model and options.connection_type != ConnectionType.Never:
        return _real_device(options, ipus, reason)
    if options._Popart.options.get("instrumentWithHardwareCycleCounter"):
        raise Error("Cycle count logging is only supported on actual IPU hardware.")
    return _model_device(options, ipus) if uses_model else _offline_device(options, ipus)
