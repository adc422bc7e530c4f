"""Grouping transfers."""

from collections.abc import Iterator
from contextlib import contextmanager

from ipusim._library import Pointer, decode, lib
from popxl.context import gcg, in_sequence, io_tiles
from popxl.graph import _CreatedOp, _each

_TRANSFERS = ("host_load", "host_store", "remote_load", "remote_load_", "remote_store")


@contextmanager
def merge_exchange() -> Iterator[None]:
    """Marks host and remote transfers that can share one synchronisation, as adjacent ones always do."""
    gcg()
    yield


@contextmanager
def io_tile_exchange(verify_overlap: bool = True) -> Iterator[None]:
    """`io_tiles`, `merge_exchange` and `in_sequence(False)` together.

    Only a block that becomes one step can overlap with computing. `verify_overlap` makes any other an error.
    """
    graph = gcg()
    added: list[_CreatedOp] = []
    hook = graph.register_op_created_hook(added.append)
    try:
        with io_tiles(), merge_exchange(), in_sequence(False):
            yield
    finally:
        graph.remove_op_created_hook(hook)
    steps = _steps([op for op in added if op.kind != "init"])
    if verify_overlap and len(steps) > 1:
        raise RuntimeError(
            f"More than one Op remained after `io_tile_exchange`, so it cannot overlap: {', '.join(steps)}"
        )


def _steps(added: list[_CreatedOp]) -> list[str]:
    """Transfers join the first one, unless they need something that is made in the block."""
    steps: list[str] = []
    made: set[Pointer] = set()
    for op in added:
        nodes = [lib.ipu_graph_node(op.graph._handle, index) for index in op._nodes]
        moves = [node for node in nodes if decode(lib.ipu_node_op(node)) in _TRANSFERS]
        waits = any(value in made for node in moves for value in _each(lib.ipu_node_input, node))
        if op.kind not in _TRANSFERS or waits or not any(step in _TRANSFERS for step in steps):
            steps.append(op.kind)
        made.update(t._value for t in op.outputs)
    return steps
