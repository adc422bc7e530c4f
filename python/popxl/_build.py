"""What the wrappers of ops are made of.

`apply` checks that its inputs are tensors of the current graph, on one IPU and tile set, and its errors name
the arguments of the enclosing `user_op`. For other engine functions there are `gcg()._emit`,
`gcg()._value_of` and `gir()._tensor`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ipusim._attributes import attribute_fields
from ipusim._library import Pointer, encode, lib

from . import dtypes
from .context import gcg
from .context import op_debug_context as user_op
from .graph import _argument_name, _each
from .tensor import Tensor, constant

__all__ = [
    "apply",
    "apply_across_ipus",
    "apply_all",
    "as_tensor",
    "check_together",
    "set_attr",
    "shared",
    "user_op",
    "write",
]

Attribute: TypeAlias = float | Iterable[int] | dtypes.dtype | None


def _to_c(name: str, value: Attribute, keep: list[Pointer]) -> dict[str, Any]:
    return attribute_fields(name, value._code if isinstance(value, dtypes.dtype) else value, keep)


def check_together(tensors: Sequence[Tensor], names: Sequence[str] = ()) -> None:
    """Raises ValueError if two of the tensors are known to be on different IPUs or tile sets."""
    placed = [(index, t) for index, t in enumerate(tensors) if t._ipu >= 0]
    for place, what in (("ipu", "IPUs"), ("tile_set", "tile sets")):
        for index, t in placed[1:]:
            here, there = getattr(placed[0][1], place), getattr(t, place)
            if here != there:
                a, b = (names[i] if names else _argument_name(tensors[i]) for i in (placed[0][0], index))
                raise ValueError(
                    f"The input tensors `{a}` and `{b}` are located on different {what}: {here} != {there}."
                )


def apply_all(op: str, /, *tensors: Tensor, **attrs: Attribute) -> tuple[Tensor, ...]:
    """Adds an op of docs/ops.md. An attribute that is None is left out, and a dtype becomes its code."""
    for t in tensors:
        gcg()._value_of(t)
    check_together(tensors)
    return apply_across_ipus(op, *tensors, **attrs)


def apply_across_ipus(op: str, /, *tensors: Tensor, **attrs: Attribute) -> tuple[Tensor, ...]:
    """`apply_all`, for an op whose inputs need not be together."""
    graph = gcg()
    values = [graph._value_of(t) for t in tensors]
    keep: list[Pointer] = []
    fields = [_to_c(name, value, keep) for name, value in attrs.items() if value is not None]
    first = graph._emit(lib.ipu_apply, encode(op), len(values), values, len(fields), fields)
    node = lib.ipu_value_producer(first) if first else None
    results = tuple(map(graph.ir._tensor, _each(lib.ipu_node_output, node))) if node else ()
    for result in results:  # what is computed from a shard, element for element, is a shard
        shards = (t for t in tensors if t._meta_shape and t._shape == result._shape)
        result._meta_shape = next((t._meta_shape for t in shards), ())
    return results


def apply(op: str, /, *tensors: Tensor, **attrs: Attribute) -> Tensor:
    """The first result of `apply_all`."""
    return apply_all(op, *tensors, **attrs)[0]


def set_attr(result: Tensor, name: str, value: Attribute) -> None:
    """Adds or replaces an attribute of the node that made `result`."""
    keep: list[Pointer] = []
    lib.ipu_node_set_attr(lib.ipu_value_producer(result._value), [_to_c(name, value, keep)])
    result.ir._check()


def write(dest: Tensor, source: Tensor) -> Tensor:
    """Overwrites `dest`. The result shares its storage."""
    graph = gcg()
    result = graph.ir._tensor(graph._emit(lib.ipu_write, graph._value_of(dest), graph._value_of(source)))
    result._meta_shape = dest._meta_shape
    return result


def shared(view: Tensor) -> Tensor:
    """Makes a new view share the storage of its inputs."""
    lib.ipu_share_storage(view._value)
    view.ir._check()
    return view


def as_tensor(value: Any, like: Tensor | dtypes.dtype | None = None) -> Tensor:
    """A tensor as it is, or else a constant with the dtype of `like`."""
    if isinstance(like, Tensor):
        return like._ensure_tensor(value)
    return value if isinstance(value, Tensor) else constant(value, like)
