"""Building a graph once for all the calls that would build the same one."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import popxl
from popxl import Tensor, ops
from popxl.context import get_current_context
from popxl_addons.graph import BoundGraph, GraphWithNamedArgs

_Built = TypeVar("_Built")


def _fingerprint(value: Any) -> Hashable:
    """Equal for arguments that lead to the same graph."""
    kind: Any = type(value)
    if isinstance(value, Tensor | popxl.TensorSpec):
        return Tensor, tuple(value.shape), value.dtype, tuple(value.meta_shape or ())
    if isinstance(value, BoundGraph):
        return kind, value.graph, _fingerprint(value.args)
    if isinstance(value, GraphWithNamedArgs):
        return kind, value.graph
    if isinstance(value, dict):
        return dict, tuple((key, _fingerprint(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return list, tuple(map(_fingerprint, value))
    if kind.__eq__ is object.__eq__ and kind.__hash__ is not object.__hash__:
        return kind, hash(value)  # modules say that they are interchangeable with `__hash__` alone
    return kind, value


def _arguments(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By parameter, so that it does not matter how each was passed."""
    signature = inspect.signature(fn.build if isinstance(fn, popxl.Module) else fn)
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ValueError(f"The arguments do not match the signature {signature}: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _tensors_among(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    """The arguments that `create_graph` makes inputs for, in its order."""
    parameters = inspect.signature(fn.build if isinstance(fn, popxl.Module) else fn).parameters
    found: list[Any] = []
    for name, value in _arguments(fn, args, kwargs).items():
        if parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            found += value.values()
        else:
            found += value if isinstance(value, list | tuple) else [value]
    return [value for value in found if isinstance(value, Tensor)]


class GraphCache:
    """Stands in for `Ir.create_graph`. Whoever changes a graph from it changes it for all its users."""

    def create_graph(self, fn: Any, *args: Any, **kwargs: Any) -> popxl.Graph:
        """Builds a graph, unless `fn` has had such arguments before, in this IR and on these tiles."""
        return self._once(fn, args, kwargs, lambda: popxl.gcg().ir.create_graph(fn, *args, **kwargs))

    def _once(
        self, fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any], build: Callable[[], _Built]
    ) -> _Built:
        # The entries refer to their IR, so the IR holds them: a long-lived cache must not keep it alive.
        caches = vars(popxl.gcg().ir).setdefault("_graph_caches", weakref.WeakKeyDictionary())
        entries: dict[Hashable, _Built] = caches.setdefault(self, {})
        context = get_current_context()
        key = _fingerprint([fn, context.ipu_id, context.io_tile_set, _arguments(fn, args, kwargs)])
        if key not in entries:
            entries[key] = build()
        return entries[key]


def function(fn: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
    """A decorator that turns each use of `fn` into a call of a cached graph."""
    graphs = GraphCache()

    @functools.wraps(fn)
    def outlined(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return ops.call(graphs.create_graph(fn, *args, **kwargs), *_tensors_among(fn, args, kwargs))

    return outlined
