"""Running a graph on one micro-batch after another, with the batches in streaming memory or on the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import popxl
from popxl import ReplicaGrouping, Tensor
from popxl.transforms import ExpectedConnectionType
from popxl_addons.graph import GraphWithNamedArgs
from popxl_addons.named_tensors import NamedTensors
from popxl_addons.remote import _grow, create_remote_buffer
from popxl_addons.transforms._serial_loop import RemoteHandle as RemoteHandle
from popxl_addons.transforms._serial_loop import SerialLoop
from popxl_addons.utils import suffix_graph_name

_IoMode = Literal["compute", "io", "io_overlapped"]


@dataclass
class BatchSerialResult:
    """The new graph, and where it leaves the tensors of the original that were asked for in buffers."""

    graph: GraphWithNamedArgs
    stored_buffers: dict[Tensor, RemoteHandle]
    _remap_dict: dict[Tensor, Tensor]

    def remap_tensors(self, ts: NamedTensors) -> NamedTensors:
        """The new graph's inputs for these inputs of the original."""
        return ts.remap(self._remap_dict)


def batch_serial_buffer(
    t: Tensor, steps: int = 1, rows: int = 1, shard_group: ReplicaGrouping | None = None
) -> popxl.RemoteBuffer:
    """A buffer for `t` whose entry `row * steps + step` is one micro-batch. Like layers take a row each."""
    return create_remote_buffer(t, steps * rows, shard_group, 1 if shard_group is None else None)


def _handle(tensor: Tensor, given: Any, argument: str) -> RemoteHandle:
    if isinstance(given, tuple | list) and given and isinstance(given[0], popxl.RemoteBuffer):
        return RemoteHandle(*given)
    if not isinstance(given, RemoteHandle):
        raise TypeError(f"Incompatible handle in `{argument}` for tensor {tensor}: {given!r}")
    return given


def _reserve(handle: RemoteHandle, steps: int, rows: int) -> None:
    offset = handle.row_offset
    used_rows = 1 if offset is None else rows if callable(offset) else rows + offset
    _grow(handle.buffer, steps * used_rows)


def _check(graph: popxl.Graph, steps: int, rows: int, io_mode: str, seed_input: Tensor | None) -> None:
    if io_mode not in ("compute", "io", "io_overlapped"):
        raise ValueError(f"Unknown 'io_mode' {io_mode}. It can be 'compute', 'io' or 'io_overlapped'")
    for name, count in ("rows", rows), ("steps", steps):
        if count < 1:
            raise ValueError(f"{name} must be >0, not {count}")
    if io_mode != "compute" and graph.ir._pb_ir.getSessionOptions().numIOTiles < 1:
        raise ValueError(f"IR must have IO tiles for io_mode='{io_mode}'. Set the option numIOTiles")
    if seed_input is not None and seed_input not in graph.inputs:
        raise ValueError(f"`seed_input` must be an input of '{graph.name}', and {seed_input} is not")


def batch_serialise(
    graph: GraphWithNamedArgs,
    steps: int,
    load_handles: Mapping[Tensor, Any],
    store_streams: Mapping[Tensor, popxl.DeviceToHostStream],
    store_buffers: Mapping[Tensor, Any],
    seed_input: Tensor | None = None,
    rows: int = 1,
    io_mode: _IoMode = "io",
) -> BatchSerialResult:
    """Wraps `graph` in a loop of `steps`. The new graph has no outputs.

    Each step loads the inputs in `load_handles`, from streams or `RemoteHandle`s, and stores inputs and
    outputs to `store_streams` and `store_buffers`. Buffers grow to hold `rows` rows. The new graph takes a
    row, then a seed if there is a `seed_input`, which each step splits, then the remaining inputs.
    `io_mode` puts the transfers on the compute tiles, on the I/O tiles, or there and beside the computation.
    """
    inner = graph.graph
    _check(inner, steps, rows, io_mode, seed_input)
    tensors = list(dict.fromkeys([*inner.inputs, *inner.outputs]))
    sources = {t: load_handles[t] for t in inner.inputs if t in load_handles}
    remote = {
        t: _handle(t, source, "load_handles")
        for t, source in sources.items()
        if not isinstance(source, popxl.HostToDeviceStream)
    }
    # What comes from a buffer is stored already.
    kept = {
        t: remote.get(t) or _handle(t, store_buffers[t], "store_buffers")
        for t in tensors
        if t in store_buffers
    }
    for handle in (remote | kept).values():
        _reserve(handle, steps, rows)
    stores: list[tuple[Tensor, Any]] = [(t, store_streams[t]) for t in tensors if t in store_streams]
    stores += [(t, handle) for t, handle in kept.items() if t not in remote]

    loop = SerialLoop(
        graph, steps, list((sources | remote).items()), stores, seed_input, io_mode != "compute"
    )
    outer = inner.ir.create_empty_graph(suffix_graph_name(inner.name, "batch_serial"))
    with outer, popxl.in_sequence():
        shared = loop.build(overlap=io_mode == "io_overlapped" and steps > 1)
    return BatchSerialResult(GraphWithNamedArgs(outer, graph.args.remap(shared)), kept, shared)


def batch_serialise_fwd_and_grad(
    forward_graph: GraphWithNamedArgs,
    gradient_graph: GraphWithNamedArgs,
    named_inputs_for_grad_graph: NamedTensors,
    steps: int,
    load_handles: Mapping[Tensor, Any],
    store_streams: Mapping[Tensor, popxl.DeviceToHostStream],
    store_buffers: Mapping[Tensor, Any],
    seed_input: Tensor | None = None,
    rows: int = 1,
    io_mode: _IoMode = "io",
) -> tuple[BatchSerialResult, BatchSerialResult]:
    """`batch_serialise` of both graphs, passing the activations from one to the other in buffers.

    `named_inputs_for_grad_graph`, usually `forward_graph.args`, become named inputs of the gradient graph
    instead. A `ReplicaGrouping` in `store_buffers` asks for that activation's buffer to be sharded.
    """
    info = gradient_graph.grad_graph_info
    names = {t: name for name, t in named_inputs_for_grad_graph.to_dict().items()}
    buffers = {t: end for t, end in store_buffers.items() if not isinstance(end, ReplicaGrouping)}
    named, activations, backward_loads = {}, {}, {}
    for index, (link, parameter) in enumerate(
        zip(info.expected_inputs, gradient_graph.graph.inputs, strict=False)
    ):
        tensor = link.fwd_tensor
        if link.connection_type is ExpectedConnectionType.FwdGrad:
            if parameter not in load_handles:
                raise ValueError(
                    f"FwdGrad input (idx={index} {parameter}) must have an entry in `load_handles`"
                )
            backward_loads[parameter] = load_handles[parameter]
        elif tensor in names:
            named[names[tensor]] = parameter
        else:
            activations[parameter] = tensor

    for tensor in activations.values():
        if isinstance(load_handles.get(tensor), RemoteHandle | tuple | list):
            buffers[tensor] = load_handles[tensor]
        elif tensor not in buffers:
            group = store_buffers.get(tensor)
            buffers[tensor] = RemoteHandle(batch_serial_buffer(tensor, steps, rows, group), 0, group)

    forward = batch_serialise(
        forward_graph, steps, load_handles, store_streams, buffers, seed_input, rows, io_mode
    )
    backward_loads.update((parameter, forward.stored_buffers[t]) for parameter, t in activations.items())
    gradient_graph.args = NamedTensors.from_dict(named | gradient_graph.args.named_tensors)
    backward = batch_serialise(
        gradient_graph, steps, backward_loads, store_streams, buffers, None, rows, io_mode
    )
    backward.graph.grad_graph_info = info
    return forward, backward
