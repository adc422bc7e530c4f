"""Trees of tensors and of their data."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy.typing as npt

from popxl import Tensor, ops
from popxl_addons.dot_tree import DotTree

TensorMap = Mapping[Tensor, Tensor]


class NamedTensorData(DotTree[npt.NDArray[Any]]):
    """A tree of host arrays."""


class NamedTensors(DotTree[Tensor]):
    """A tree of tensors."""

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Sorted by the tensors' own names, which need not be their keys."""
        return tuple(sorted(self.values_flat(), key=attrgetter("name")))

    @property
    def named_tensors(self) -> dict[str, Tensor]:
        return dict(self.to_dict())

    def remap(self, mapping: TensorMap) -> NamedTensors:
        """The same names for `mapping[tensor]`."""
        return self._with_leaves(mapping.__getitem__)


def print_named_tensors(named_tensors: NamedTensors) -> NamedTensors:
    """Prints each tensor under its key when the program runs."""
    leaves = named_tensors.to_dict()
    return NamedTensors.pack(leaves, [ops.print_tensor(t, name) for name, t in leaves.items()])
