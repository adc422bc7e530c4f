"""The modelled times of a call's transfers, and the latencies between them."""

from typing import NamedTuple

import numpy as np

from ipusim._arrays import Array

Latency = tuple[float, float, float]  # least, most and mean, in seconds

# Whether it is about the outputs, whether it is a transfer's end, and which of the tensors decides it.
_EVENTS = {
    "first asked": (False, 0, np.min),
    "last in": (False, 1, np.max),
    "first ready": (True, 0, np.min),
    "last ready": (True, 0, np.max),
    "last out": (True, 1, np.max),
}


class Timing(NamedTuple):
    """Each tensor has the start and the end of each of its items."""

    inputs: list[Array]
    outputs: list[Array]

    def counters(self) -> dict[str, list[list[float]]]:
        return {
            f"{side}{suffix}": [times[:, column].tolist() for times in tensors] or [[]]
            for side, tensors in (("input", self.inputs), ("output", self.outputs))
            for column, suffix in enumerate(("", "_complete"))
        }

    def _times(self, event: str) -> Array:
        is_output, column, decide = _EVENTS[event]
        moved = [times[:, column] for times in self[is_output] if len(times)]
        return np.asarray(decide(moved, axis=0) if moved else [])

    def latency(self, start: str, end: str) -> Latency:
        """An output that stands for several micro-batches counts from the first of them."""
        starts, ends = self._times(start), self._times(end)
        if not (len(starts) and len(ends)):
            return 0.0, 0.0, 0.0
        spans = ends - starts[np.arange(len(ends)) * len(starts) // len(ends)]
        least, most = float(spans.min()), float(spans.max())
        return least, most, min(max(float(spans.mean()), least), most)
