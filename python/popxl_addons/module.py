"""Layers with variables."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import popxl
from ipusim._library import lib
from popxl import ReplicaGrouping, Tensor
from popxl.transforms import GradGraphInfo
from popxl_addons._build_grad import Aux, VariableGradients, build_backward
from popxl_addons.dot_tree import DotTree
from popxl_addons.graph import GraphWithNamedArgs
from popxl_addons.graph_cache import GraphCache, _tensors_among
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.variable_factory import (
    NamedVariableFactories,
    VariableFactory,
    _Source,
    add_replica_sharded_variable_input,
    add_variable_input,
)

_Tree = TypeVar("_Tree", bound=DotTree[Any])
_Chooser = Callable[[GraphWithNamedArgs], Iterable[Tensor]] | None


@dataclass
class _Declared:
    """What one module has added to the graph that is being built."""

    factories: NamedVariableFactories = field(default_factory=NamedVariableFactories)
    inputs: NamedTensors = field(default_factory=NamedTensors)
    gradients: dict[popxl.Graph, GradGraphInfo] = field(default_factory=dict)

    def add(self, name: str | int, factory: Any, tensor: Any, overwrite: bool = False) -> None:
        self.factories.insert(name, factory, overwrite)
        self.inputs.insert(name, tensor, overwrite)


def _in_name_scope(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
        if self._name_scope is None:
            return build(self, *args, **kwargs)
        with popxl.name_scope(self._name_scope):
            return build(self, *args, **kwargs)

    return scoped


class Module(popxl.Module):
    """A layer. Its `build` declares the variables that it needs, as inputs of the graph.

    A module that is an attribute of another is its child, whose variables are named after the attribute.
    With `cache`, `create_graph` reuses graphs. `grad_inlining_error` is what happens when a module with a
    `build_grad` is called inline, where that cannot be used.
    """

    _name_scope: str | None = None
    _cache: GraphCache | None = None
    _members: list[Module] | None = None
    _is_outlining = False

    def __init__(
        self, cache: bool = False, grad_inlining_error: Literal["error", "warning", "none"] = "error"
    ) -> None:
        if grad_inlining_error not in ("error", "warning", "none"):
            raise ValueError(
                f"grad_inlining_error should be one of 'error', 'warning', 'none': {grad_inlining_error!r}"
            )
        if cache and self.implements_grad_graph:
            raise ValueError("You cannot use graph caching if you have implemented `build_grad`.")
        self.grad_inlining_error = grad_inlining_error
        self._cache = GraphCache() if cache else None
        self._start_afresh()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if callable(vars(cls).get("build")):
            cls.build = _in_name_scope(cls.build)  # type: ignore[method-assign]

    def __setattr__(self, key: str, value: Any) -> None:
        if isinstance(value, Module):
            value.set_name_scope(key)
        super().__setattr__(key, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Adds the module's ops to the current graph."""
        if self.implements_grad_graph and not self._is_outlining:
            problem = (
                f"`build_grad` has been implemented by {type(self).__name__}, but autodiff cannot see it if "
                "the module is called inline. Use `call_module`, or set `grad_inlining_error='none'`"
            )
            if self.grad_inlining_error == "error":
                raise RuntimeError(problem)
            if self.grad_inlining_error == "warning":
                warnings.warn(problem, stacklevel=2)
        return self.build(*args, **kwargs)

    def set_name_scope(self, name: str) -> None:
        self._name_scope = name

    def create_graph(self, *args: Any, **kwargs: Any) -> tuple[NamedVariableFactories, GraphWithNamedArgs]:
        """Builds a graph. Returns the factories of its variables, and the graph with those inputs named."""
        outline = functools.partial(self._outline, args, kwargs)
        factories, graph = self._cache._once(self, args, kwargs, outline) if self._cache else outline()
        return factories.copy(), graph.copy()

    def build_grad(self, *args: Any, **kwargs: Any) -> Any:
        """Override this to write the gradient by hand.

        It takes the gradients of the outputs, and reads from `self.aux` what `build` saved there. It puts the
        gradients of variables in `self.var_grad`, and returns those of the other inputs.
        """
        raise NotImplementedError(f"{type(self).__name__} has no `build_grad` method")

    @property
    def implements_grad_graph(self) -> bool:
        return type(self).build_grad is not Module.build_grad

    def create_grad_graph(
        self,
        fwd_graph: GraphWithNamedArgs,
        grads_provided: Iterable[Tensor] | None = None,
        grads_required: Iterable[Tensor] | None = None,
    ) -> GraphWithNamedArgs:
        """Runs `build_grad`, and makes the tensors in `aux` outputs of `fwd_graph`."""
        if not self.implements_grad_graph:
            raise NotImplementedError(f"{type(self).__name__} has no `build_grad` method")
        try:
            return build_backward(self, fwd_graph, grads_provided, grads_required)
        finally:
            self.aux, self.var_grad = Aux(), VariableGradients()

    def add_variable_input(
        self,
        name: str,
        data_iter: _Source,
        dtype: popxl.dtype | None = None,
        by_ref: bool = False,
        replica_grouping: ReplicaGrouping | None = None,
        overwrite: bool = False,
    ) -> Tensor:
        """Declares a variable: see `VariableFactory`. `overwrite` lets a dotted name join a branch."""
        tensor, factory = add_variable_input(name, data_iter, dtype, by_ref, replica_grouping)
        self._declared.add(name, factory, tensor, overwrite)
        return tensor

    def add_replica_sharded_variable_input(
        self,
        name: str,
        data_iter: _Source,
        dtype: popxl.dtype | None = None,
        by_ref: bool = False,
        replica_grouping: ReplicaGrouping | None = None,
        shard_over: int | None = None,
    ) -> Tensor:
        """Declares a variable of which the graph sees one flat shard."""
        options = dtype, by_ref, replica_grouping, shard_over
        tensor, factory = add_replica_sharded_variable_input(name, data_iter, *options)
        self._declared.add(name, factory, tensor)
        return tensor

    def add_variable_factory(self, variable_f: VariableFactory, name: str | None = None) -> Tensor:
        """Declares a variable from its factory."""
        name = name or variable_f.name
        if not name:
            raise ValueError("The factory has no name, so `add_variable_factory` needs one")
        tensor = variable_f.create_input()
        self._declared.add(name, variable_f, tensor)
        return tensor

    def add_variable_inputs(
        self, name: str | int, variable_f: NamedVariableFactories, overwrite: bool = False
    ) -> NamedTensors:
        """Declares a tree of variables under `name`, to bind to a graph that this one calls."""
        inputs = NamedTensors.pack(
            variable_f.keys_flat(), [f.create_input() for f in variable_f.values_flat()]
        )
        self._declared.add(name, variable_f.copy(), inputs.copy(), overwrite)
        return inputs

    def call_module(
        self,
        module: Module,
        name: str | None = None,
        autodiff: Literal["auto", "build_grad", "autodiff", "none"] = "auto",
        grads_provided: _Chooser = None,
        grads_required: _Chooser = None,
    ) -> _OutlinedCall:
        """A function that gives `module` a graph of its own and calls it, so that its `build_grad` is used.

        Its variables go under `name`, or its class's name. The last two arguments pick tensors of that graph.
        """
        return _OutlinedCall(
            self, module, name or type(module).__name__, autodiff, grads_provided, grads_required
        )

    @classmethod
    def from_list(cls, sub_modules: Iterable[Module]) -> Module:
        """A module with these children, to index and to iterate over."""
        container = cls()
        container._members = list(sub_modules)
        for position, member in enumerate(container._members):
            setattr(container, str(position), member)
        return container

    @classmethod
    def from_variable_factories(cls, inputs: Iterable[VariableFactory]) -> Module:
        """A module that has declared these variables. Indexing it gives their tensors."""
        container = cls()
        for position, factory in enumerate(inputs):
            setattr(container, str(position), container.add_variable_factory(factory, str(position)))
        return container

    def get(self, key: str | int) -> Any:
        return getattr(self, str(key))

    __getitem__ = get

    def __iter__(self) -> Iterator[Module]:
        if self._members is None:
            raise TypeError("Only a module from `Module.from_list` can be iterated over")
        return iter(self._members)

    def _children(self) -> dict[str, Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Module)}

    def _family(self) -> list[Module]:
        return [member for child in self._children().values() for member in child._family()] + [self]

    def _start_afresh(self) -> None:
        self._declared = _Declared()
        self.aux, self.var_grad = Aux(), VariableGradients()

    def _collect(self, own_tree: Callable[[_Declared], _Tree]) -> _Tree:
        own = own_tree(self._declared)
        tree = type(own)(**{name: child._collect(own_tree) for name, child in self._children().items()})
        for name in own.keys():  # noqa: SIM118 (a tree is not iterable)
            tree.insert(name, own[name], overwrite=name in tree and tree[name].len_flat() == 0)
        return tree

    def _outline(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[NamedVariableFactories, GraphWithNamedArgs]:
        self._is_outlining = True
        try:
            graph = popxl.gcg().ir.create_graph(self, *args, **kwargs)
            if self.implements_grad_graph:
                graph._emit(lib.ipu_graph_require_known_gradient)
            known = {g: info for member in self._family() for g, info in member._declared.gradients.items()}
            named = GraphWithNamedArgs(
                graph, self._collect(lambda d: d.inputs), None, self, self.aux._saved, known
            )
            return self._collect(lambda d: d.factories), named
        finally:
            self._is_outlining = False
            for member in self._family():
                member._start_afresh()


@dataclass
class _OutlinedCall:
    """After the call, `graph` and `var_factories` are there to be used again."""

    caller: Module
    callee: Module
    name: str
    method: Literal["auto", "build_grad", "autodiff", "none"]
    grads_provided: _Chooser
    grads_required: _Chooser

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        self.var_factories, self.graph = self.callee.create_graph(*args, **kwargs)
        self.n_outputs_pre_autodiff = len(self.graph.graph.outputs)
        known = self.caller._declared.gradients
        known.update(self.graph.called_graphs_grad_info)
        if self.method != "none" and (self.method != "auto" or self.callee.implements_grad_graph):
            provided, required = (
                pick and pick(self.graph) for pick in (self.grads_provided, self.grads_required)
            )
            known[self.graph.graph] = self.graph.autodiff(
                provided, required, None, self.method
            ).grad_graph_info
        layer = self.graph.bind(self.caller.add_variable_inputs(self.name, self.var_factories))
        return layer.call(*_tensors_among(self.callee, args, kwargs))[: self.n_outputs_pre_autodiff]
