"""The simulated system's IPUs. They have no power or temperature, so those keys are absent."""

from ipusim._devices import SYSTEM_IPUS as _SYSTEM_IPUS
from ipusim._library import lib as _lib
from ipusim._options import Options as _Options


class gcipuinfo:
    def setUpdateMode(self, update: bool) -> None:
        """Nothing here changes with time."""

    def updateData(self) -> None:
        """Nothing here changes with time."""

    def getDevices(self) -> list[dict[str, str]]:
        options = _Options({})
        megahertz = round(_lib.ipu_options_clock_hz(options.handle) / 1e6)
        board = {"board type": f"ipusim {options.get('target')}", "clock": f"{megahertz}MHz"}
        return [{"id": str(ipu), "board ipu index": str(ipu % 4), **board} for ipu in range(_SYSTEM_IPUS)]

    def getAttributesForDevice(self, device_id: int) -> dict[str, str]:
        return self.getDevices()[device_id]

    def getNamedAttributeForAll(self, name: str) -> list[str]:
        return [device.get(name, "") for device in self.getDevices()]
