"""Comparing two training runs from their saved models."""

import os

import numpy as np

from ipusim._errors import Error

from . import _model_io


class NumericsReport:
    """How far each weight's change in run A, from model A0 to A1, is from its change in run B."""

    def __init__(
        self,
        A0: str | os.PathLike[str],
        A1: str | os.PathLike[str],
        B0: str | os.PathLike[str],
        B1: str | os.PathLike[str],
    ) -> None:
        runs = [
            {
                tensor.name: _model_io.read_array(tensor)
                for tensor in _model_io.load_model(path).graph.initializer
            }
            for path in (A0, A1, B0, B1)
        ]
        self._errors: dict[str, float] = {}
        self._reports: dict[str, str] = {}
        for name, first in sorted(runs[0].items()):
            if any(name not in run or run[name].shape != first.shape for run in runs):
                raise Error(f"the four models do not all have an initializer '{name}' of one shape")
            if first.dtype.kind == "f":
                a0, a1, b0, b1 = (run[name].astype(np.float64) for run in runs)
                self._compare(
                    name, *(float(np.linalg.norm(d)) for d in (a1 - a0, b1 - b0, a1 - a0 - b1 + b0))
                )

    def _compare(self, name: str, a: float, b: float, difference: float) -> None:
        self._errors[name] = difference**2 / (a * b + 1e-8)
        self._reports[name] = (
            f"|dA - dB|^2 / (|dA||dB| + 1e-8) = {self._errors[name]}, where |dA| = {a} and |dB| = {b}"
        )

    def getRelativeErrors(self) -> dict[str, float]:
        return dict(self._errors)

    def report(self, tensor: str) -> str:
        if tensor not in self._reports:
            raise Error(f"No report available for {tensor}")
        return self._reports[tensor]

    def fullReport(self) -> str:
        return "".join(f"\n{name} : \n{text}" for name, text in self._reports.items())
