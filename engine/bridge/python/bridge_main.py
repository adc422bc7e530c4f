"""Answers ipusim's requests with the vendor's SDK."""

from __future__ import annotations

import fcntl
import os
import signal
import sys
from typing import Any, BinaryIO

from bridge_protocol import VERSION, Failure, Json, Payload, receive, send

_CHANNEL, _LIFELINE = 3, 4


def _die_with_ipusim() -> None:
    """When the lifeline closes, the kernel ends this process group, even during a call into the SDK."""
    os.set_inheritable(_CHANNEL, False)
    os.set_inheritable(_LIFELINE, False)
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(_LIFELINE, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(_LIFELINE, fcntl.F_SETFL, fcntl.fcntl(_LIFELINE, fcntl.F_GETFL) | os.O_ASYNC)


def _attach(settings: Json) -> Any:
    """A PopXL session would compile first, and then wait for hours."""
    import popart

    count, pattern = settings["ipus"], getattr(popart.SyncPattern, settings["sync_pattern"])
    device = popart.DeviceManager().tryAcquireAvailableDevice(numIpus=count, pattern=pattern)
    if device is None:
        wanted = "IPU" if count == 1 else f"device of {count} IPUs"
        raise Failure(
            "unavailable", f"the Poplar SDK found no free {wanted}: gc-monitor shows what is in use"
        )
    return device


class _Bridge:
    def __init__(self) -> None:
        self.device: Any = None
        self._program: Any = None

    def _load(self, request: Json, payload: Payload) -> None:
        self.device = _attach(request["settings"])
        import popart

        try:
            if request["api"] == "popart":
                from bridge_onnx import OnnxProgram

                self._program = OnnxProgram(request, payload, self.device)
            else:
                from bridge_explicit import ExplicitProgram

                self._program = ExplicitProgram(request, payload, self.device)
        except popart.OutOfMemoryException as error:
            raise Failure("does_not_fit", f"the Poplar SDK cannot fit the program: {error}") from error

    def answer(self, request: Json, payload: Payload) -> tuple[Json, list[Any]]:
        kind = request["request"]
        try:
            if kind == "load":
                self._load(request, payload)
                return {}, []
            header, arrays = (
                self._program.run(request, payload) if kind == "run" else self._program.read(request)
            )
            return header, arrays
        except Failure as error:
            return {"error": error.kind, "message": str(error)}, []
        except ImportError as error:
            advice = "IPUSIM_SDK_PYTHON must name an interpreter that can import the SDK's packages"
            return {"error": "unavailable", "message": f"{sys.executable}: {error}. {advice}"}, []
        except Exception as error:
            message = f"the Poplar SDK failed to {kind} the program: {type(error).__name__}: {error}"
            return {
                "error": "refused" if kind == "load" and self.device else "unavailable",
                "message": message,
            }, []


def main(requests: BinaryIO) -> None:
    _die_with_ipusim()
    bridge = _Bridge()
    with open(_CHANNEL, "wb", closefd=False) as replies:
        send(replies, {"protocol": VERSION})
        while message := receive(requests):
            send(replies, *bridge.answer(*message))
    if bridge.device is not None:
        bridge.device.detach()
