"""Checks for those who write ops of their own."""

from popxl import _build
from popxl.dtypes import dtype
from popxl.graph import Graph
from popxl.tensor import Tensor


def cast_if_needed(t: Tensor, data_type: dtype) -> Tensor:
    return t if t.dtype is data_type else _build.apply("cast", t, to=data_type)


def check_in_graph(graph: Graph, *args: object, **tensors: Tensor) -> None:
    """Raises unless each keyword argument is a tensor of `graph`."""
    _refuse_positional(args)
    for name, t in tensors.items():
        graph._require(t, name)


def check_tensor_ipu_and_tile_set(*args: object, **tensors: Tensor) -> None:
    """Raises if two keyword arguments are known to be on different IPUs or tile sets."""
    _refuse_positional(args)
    _build.check_together(list(tensors.values()), list(tensors))


def handle_negative_axis(t: Tensor, axis: int) -> int:
    return axis + t.rank if axis < 0 else axis


def _refuse_positional(args: tuple[object, ...]) -> None:
    if args:
        raise TypeError("Pass the tensors as keyword arguments, so that an error can name them.")
