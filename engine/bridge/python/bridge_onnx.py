"""An annotated ONNX model, run by PopART."""

from __future__ import annotations

from typing import Any

import popart
from bridge_protocol import Json, Payload, leading_axes


class OnnxProgram:
    def __init__(self, request: Json, payload: Payload, device: Any) -> None:
        settings = request["settings"]
        self._settings, self._passes = settings, request["passes"]
        self._streams = [stream for stream, items in zip(request["streams"], request["items"]) if items]
        self._moved = [items * self._passes for items in request["items"]]
        options = popart.SessionOptions()
        for name, value in settings["session_options"].items():
            is_mode = name == "virtualGraphMode"
            setattr(options, name, getattr(popart.VirtualGraphMode, value) if is_mode else value)
        if self._passes == 1:
            options.enablePipelining = False
        options.instrumentWithHardwareCycleCounter = True
        anchors = {output["name"]: popart.AnchorReturnType("All") for output in settings["outputs"]}
        self._session = popart.InferenceSession(
            fnModel=payload.data,
            dataFlow=popart.DataFlow(self._passes, anchors),
            deviceInfo=device,
            userOptions=options,
        )
        self._session.prepareDevice()
        self._seed_rounding(settings["seed"])
        self._session.weightsFromHost()

    def _seed_rounding(self, seed: int) -> None:
        if self._settings["session_options"]["enableStochasticRounding"]:
            self._session.setRandomSeed(seed)

    def run(self, request: Json, payload: Payload) -> tuple[Json, list[Any]]:
        if request["seed"] is not None:
            self._seed_rounding(request["seed"])
        leading = leading_axes(self._passes, self._settings["replicas"])
        inputs = {
            stream["name"]: payload.take(stream["dtype"], (*leading, *stream["shape"]))
            for stream in self._streams
            if not stream["is_output"]
        }
        anchors = self._session.initAnchorArrays()
        self._session.run(popart.PyStepIO(inputs, anchors))
        outputs = [anchors[s["name"]].astype(s["dtype"], copy=False) for s in self._streams if s["is_output"]]
        return {"moved": self._moved, "cycles": self._session.getCycleCount()}, outputs
