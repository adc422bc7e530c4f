"""Running one of two graphs."""

from collections.abc import Iterable, Mapping
from typing import Any

from ipusim._library import Pointer, lib
from popxl import dtypes
from popxl._build import apply, user_op
from popxl.context import gcg
from popxl.graph import Graph
from popxl.tensor import Tensor, graph_input, graph_output

from ._arguments import match
from .call import CallSiteInfo, _add_node, _at


class ConditionalSiteInfo(CallSiteInfo):
    """The parent's inputs are the condition, then the `then` graph's arguments, then the `else` graph's."""

    def __init__(self, node: Pointer, cond: Tensor, then_branch: Graph, else_branch: Graph) -> None:
        self._cond, self._branches = cond, (then_branch, else_branch)
        super().__init__(cond.ir, node)

    @property
    def _graphs(self) -> tuple[Graph, ...]:
        return self._branches

    @property
    def called_graph(self) -> tuple[Graph, Graph]:
        return self._branches

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return (self._cond, *super().inputs[1:])

    def _inner_inputs(self) -> tuple[Tensor | None, ...]:
        return (None, *self._branches[0].inputs, *self._branches[1].inputs)

    def _positions(self, then_branch: bool) -> range:
        first_else = 1 + len(self._branches[0].inputs)
        return range(1, first_else) if then_branch else range(first_else, len(self._inner_inputs()))

    def is_parent_index_in_then_branch(self, idx: int) -> bool:
        if idx not in range(1, len(self.inputs)):
            raise IndexError(f"Invalid parent graph input index {idx}: neither branch takes it.")
        return idx in self._positions(True)

    def graph_to_parent_input_index(self, idx: int, then_branch: bool = True) -> int:
        return _at(self._positions(then_branch), idx, "graph input")

    def parent_to_graph_input_index(self, idx: int) -> int:
        return self._positions(self.is_parent_index_in_then_branch(idx)).index(idx)

    def graph_to_parent_output_index(self, idx: int, then_branch: bool = True) -> int:
        del then_branch  # both have the same outputs
        return super().graph_to_parent_output_index(idx)

    def parent_to_graph_output_index(self, idx: int, then_branch: bool = True) -> int:
        del then_branch
        return super().parent_to_graph_output_index(idx)

    def set_parent_input_modified(self, parent_tensor: Tensor, infer_modified_regions: bool = True) -> None:
        del infer_modified_regions
        raise NotImplementedError(f"A conditional cannot take {parent_tensor}, or any input, by reference.")


def conditional(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Iterable[Any] | None = None,
    else_inputs: Iterable[Any] | None = None,
    then_inputs_dict: Mapping[Tensor, Any] | None = None,
    else_inputs_dict: Mapping[Tensor, Any] | None = None,
) -> tuple[Tensor, ...]:
    """Calls `then_branch` if the one element of `cond` is true, or else `else_branch`.

    Each takes its own arguments, as in `call`. Their outputs must have the same types.
    """
    return conditional_with_info(
        cond, then_branch, else_branch, then_inputs, else_inputs, then_inputs_dict, else_inputs_dict
    ).outputs


@user_op("conditional")
def conditional_with_info(
    cond: Tensor,
    then_branch: Graph,
    else_branch: Graph,
    then_inputs: Iterable[Any] | None = None,
    else_inputs: Iterable[Any] | None = None,
    then_inputs_dict: Mapping[Tensor, Any] | None = None,
    else_inputs_dict: Mapping[Tensor, Any] | None = None,
    check_inputs: bool = True,
) -> ConditionalSiteInfo:
    """As `conditional`, but describes the site. A missing input is an error whatever `check_inputs` is."""
    del check_inputs
    for_then = match(then_branch, "then_branch", then_inputs, then_inputs_dict)
    arguments = [*for_then, *match(else_branch, "else_branch", else_inputs, else_inputs_dict)]
    _check_branches(then_branch, else_branch)
    is_bool = gcg()._require(cond).dtype is dtypes.bool
    predicate = gcg()._value_of(cond if is_bool else apply("cast", cond, to=dtypes.bool))
    sides = (
        _over_all_arguments(then_branch, arguments, slice(len(for_then)))._handle,
        _over_all_arguments(else_branch, arguments, slice(len(for_then), None))._handle,
    )
    node = _add_node(lib.ipu_branch, predicate, *sides, inputs=arguments, results=len(then_branch.outputs))
    return ConditionalSiteInfo(node, cond, then_branch, else_branch)


def _check_branches(then_branch: Graph, else_branch: Graph) -> None:
    counts = len(then_branch.outputs), len(else_branch.outputs)
    if counts[0] != counts[1]:
        raise ValueError(
            "`then_branch` graph and `else_branch` graph must have the same number of outputs: "
            f"{counts[0]} != {counts[1]}"
        )
    for t in (*then_branch._by_ref_inputs, *else_branch._by_ref_inputs):
        raise NotImplementedError(f"TensorByRef is not implemented for the conditional op, but {t} is one.")


def _over_all_arguments(branch: Graph, arguments: list[Tensor], own: slice) -> Graph:
    """The engine wants two graphs of one signature, so each side takes the other's arguments too."""
    with branch.ir.create_empty_graph(f"{branch.name}_branch") as side:
        inputs = [graph_input(t.shape, t.dtype, t.name, meta_shape=t.meta_shape) for t in arguments]
        node = _add_node(lib.ipu_call, branch._handle, inputs=inputs[own], results=len(branch.outputs))
        for output in CallSiteInfo(branch.ir, node).outputs:
            graph_output(output)
    return side
