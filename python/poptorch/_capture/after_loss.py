"""Notices a forward that returns arithmetic on its loss, such as `loss + penalty`, which is not trained."""

from collections.abc import Callable, Sequence

import torch

from .._logging import logger

_ARITHMETIC = frozenset({"add", "sub", "rsub", "mul", "div", "neg"})


class AfterLoss:
    """Tensors are known by id, since a capture keeps them all alive."""

    def __init__(self) -> None:
        self._loss: int | None = None  # the newest
        self._lines: dict[int, str] = {}  # where each result of arithmetic on it began

    def note_loss(self, loss: torch.Tensor) -> None:
        self._loss, self._lines = id(loss), {}

    def note_op(
        self, name: str, inputs: Sequence[torch.Tensor], result: object, line: Callable[[], str]
    ) -> None:
        if self._loss is None or name.removesuffix("_") not in _ARITHMETIC:
            return
        for key in map(id, inputs):
            if key == self._loss or key in self._lines:
                self._lines[id(result)] = self._lines.get(key) or line()

    def check(self, results: Sequence[torch.Tensor]) -> None:
        returned = [*map(id, results)]
        if self._loss in returned and self._loss not in self._lines:
            return
        if lines := [self._lines[key] for key in returned if key in self._lines]:
            logger.warning(
                "%s: arithmetic after the loss changes what forward returns, but not what is trained. To "
                'train the result, pass it to poptorch.identity_loss(x, "none").',
                lines[0],
            )
