"""Graphs whose inputs have names, or arguments already."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import popxl
from popxl import Tensor, ops
from popxl.ops.call import CallSiteInfo
from popxl.transforms import GradGraphInfo
from popxl_addons._nodes import describe_graph
from popxl_addons.named_tensors import NamedTensors, TensorMap

if TYPE_CHECKING:
    from popxl_addons.module import Module


class BoundGraph:
    """A graph, and in `args` the tensors to pass to some of its inputs."""

    def __init__(self, graph: popxl.Graph, args: TensorMap | None = None) -> None:
        self.graph = graph
        self.args = {**args} if args else {}

    def bind(self, args: TensorMap) -> BoundGraph:
        """A copy with more inputs bound, or bound anew."""
        return BoundGraph(self.graph, self.args | dict(args))

    def call(self, *targs: Any, args: TensorMap | None = None) -> tuple[Tensor, ...]:
        """Calls the graph. `targs` are its first inputs, and `args` binds others for this call."""
        return self.call_with_info(*targs, args=args).outputs

    def call_with_info(self, *targs: Any, args: TensorMap | None = None) -> CallSiteInfo:
        """As `call`, returning the call site."""
        return ops.call_with_info(self.graph, *targs, inputs_dict=self.bind(args or {}).args)

    def subgraph_io_map(
        self, *targs: Tensor, args: TensorMap | None = None, outs: Iterable[Tensor] | None = None
    ) -> dict[Tensor, Tensor]:
        """The caller's tensor for each input and output, for a call with these arguments and results."""
        results = dict(zip(self.graph.outputs, outs or (), strict=False))
        return results | self.bind(args or {}).args | dict(zip(self.graph.inputs, targs, strict=False))


class GraphWithNamedArgs:
    """A graph, and in `args` the names of some of its inputs."""

    def __init__(
        self,
        graph: popxl.Graph,
        args: NamedTensors | None = None,
        grad_graph_info: GradGraphInfo | None = None,
        from_module: Module | None = None,
        aux: Mapping[str, Any] | None = None,
        called_graphs_grad_info: Mapping[Any, Any] | None = None,
    ) -> None:
        self.graph = graph
        self.args = NamedTensors() if args is None else args
        self.called_graphs_grad_info = {} if called_graphs_grad_info is None else called_graphs_grad_info
        self.autodiff_applied = False
        self._gradient = grad_graph_info
        self._module = from_module
        self._saved = dict(aux or {})

    @classmethod
    def from_grad_graph(
        cls, grad_graph_info: GradGraphInfo, args: NamedTensors | None = None
    ) -> GraphWithNamedArgs:
        return cls(grad_graph_info.graph, args=args, grad_graph_info=grad_graph_info)

    @property
    def grad_graph_info(self) -> GradGraphInfo:
        """What the inputs and outputs of a gradient graph mean."""
        if self._gradient is None:
            raise AttributeError(f"'{self.graph.name}' has no `grad_graph_info`. Not a gradient graph.")
        return self._gradient

    @grad_graph_info.setter
    def grad_graph_info(self, grad_graph_info: GradGraphInfo) -> None:
        self._gradient = grad_graph_info

    def copy(self) -> GraphWithNamedArgs:
        """The same graph, with a tree of names that can be changed apart."""
        known = dict(self.called_graphs_grad_info)
        return GraphWithNamedArgs(
            self.graph, self.args.copy(), self._gradient, self._module, self._saved, known
        )

    def bind(self, args: NamedTensors | None = None) -> BoundGraph:
        """Binds each named input to its namesake in `args`, if it has one."""
        return BoundGraph(self.graph, self.args.to_mapping(args) if args else None)

    def call(self, *targs: Any, args: TensorMap | None = None) -> tuple[Tensor, ...]:
        return BoundGraph(self.graph).call(*targs, args=args)

    def call_with_info(self, *targs: Any, args: TensorMap | None = None) -> CallSiteInfo:
        return BoundGraph(self.graph).call_with_info(*targs, args=args)

    def autodiff(
        self,
        grads_provided: Iterable[Tensor] | None = None,
        grads_required: Iterable[Tensor] | None = None,
        called_graphs_grad_info: Mapping[Any, Any] | None = None,
        method: Literal["auto", "build_grad", "autodiff"] = "auto",
        force: bool = False,
    ) -> GraphWithNamedArgs:
        """The gradient graph: from the module's `build_grad` if it has one, or as `method` says.

        This adds outputs to the forward graph, so a second time needs `force`.
        """
        if method not in ("auto", "build_grad", "autodiff"):
            raise ValueError(f"`method` should be one of 'auto', 'build_grad' or 'autodiff', not {method!r}")
        if self.autodiff_applied and not force:
            raise RuntimeError(f"Autodiff has already been applied to '{self.graph.name}'. Pass `force=True`")
        if method != "autodiff" and self._module is not None and self._module.implements_grad_graph:
            backward = self._module.create_grad_graph(self, grads_provided, grads_required)
        elif method == "build_grad":
            raise RuntimeError("This method works only if `from_module` is specified, and has a `build_grad`")
        else:
            backward = self._differentiate(grads_provided, grads_required, called_graphs_grad_info)
        self.autodiff_applied = True
        return backward

    def print_schedule(self) -> str:
        """Returns the graph's ops as text, in the order in which they run."""
        return describe_graph(self.graph, {t: name for name, t in self.args.to_dict().items()})

    def _differentiate(
        self,
        provided: Iterable[Tensor] | None,
        required: Iterable[Tensor] | None,
        more_known: Mapping[Any, Any] | None,
    ) -> GraphWithNamedArgs:
        known = _unwrap_gradients(self.called_graphs_grad_info) | _unwrap_gradients(more_known or {})
        return self.from_grad_graph(popxl.transforms.autodiff(self.graph, provided, required, known))


def _unwrap_gradients(known: Mapping[Any, Any]) -> dict[popxl.Graph, GradGraphInfo]:
    """Users may give either side in the wrappers of this file."""
    return {
        forward if isinstance(forward, popxl.Graph) else forward.graph: getattr(back, "grad_graph_info", back)
        for forward, back in known.items()
    }


def _input_like(tensor: Tensor, by_ref: bool = False) -> Tensor:
    """Adds to the current graph an input that can take `tensor`."""
    return popxl.graph_input(tensor.shape, tensor.dtype, tensor.name, by_ref, tensor.meta_shape)
