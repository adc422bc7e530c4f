"""The loop that batch serialisation builds: load, compute and store, once for each step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import popxl
from popxl import Tensor, ops
from popxl_addons.graph import GraphWithNamedArgs, _input_like
from popxl_addons.remote import _one_exchange, _tiles
from popxl_addons.rts import gather_replica_sharded_tensor


@dataclass
class RemoteHandle:
    """Where a tensor lies in a buffer of rows that each have an entry for every step.

    Its row is the one that the graph is called with, plus `row_offset`. That may instead be a function of the
    row, or None for row 0 always. With `shard_group`, each replica keeps only a shard.
    """

    buffer: popxl.RemoteBuffer
    row_offset: int | Callable[[Tensor], Tensor] | None = 0
    shard_group: popxl.ReplicaGrouping | None = None


# A tensor of the user's graph, and the stream or RemoteHandle that it comes from or goes to.
Route = tuple[Tensor, Any]


def _shard_group(end: Any) -> popxl.ReplicaGrouping | None:
    group = end.shard_group if isinstance(end, RemoteHandle) else None
    return group if group is not None and group.group_size > 1 else None


@dataclass
class _Frame:
    """What the steps work with, as tensors of the graph that is being built."""

    row: Tensor
    step: Tensor
    seed: list[Tensor]  # one, or none
    shared: list[Tensor]


@dataclass
class SerialLoop:
    graph: GraphWithNamedArgs
    steps: int
    loads: list[Route]
    stores: list[Route]
    seed_input: Tensor | None
    use_io_tiles: bool

    def __post_init__(self) -> None:
        taken = {self.seed_input, *(t for t, _ in self.loads)}
        self._shared = [t for t in self.graph.graph.inputs if t not in taken]

    def build(self, overlap: bool) -> dict[Tensor, Tensor]:
        """Fills the current graph. Returns its inputs for those of the user's graph that all steps share."""
        row = popxl.graph_input((), popxl.int32, "batch_serial_loop_index")
        seed = [] if self.seed_input is None else [_input_like(self.seed_input)]
        shared = [_input_like(t, t in self.graph.graph._by_ref_inputs) for t in self._shared]
        with _tiles(self.use_io_tiles):
            frame = _Frame(self._cross([row])[0], ops.init((), popxl.int32, "step", "zero"), seed, shared)
        if overlap:
            self._overlapped(frame)
        else:
            self._repeat(self.steps, frame, [], self._plain_step)
        return dict(zip(self._shared, shared, strict=True))

    def _plain_step(self, frame: _Frame, _: list[Tensor]) -> list[Tensor]:
        sources, destinations = self._entries(self.loads, frame, 0), self._entries(self.stores, frame, 0)
        with _one_exchange(self.use_io_tiles):
            arrived = self._load(sources)
        outgoing = self._send(self._compute(frame, self._receive(arrived)))
        with _one_exchange(self.use_io_tiles):
            self._store(destinations, outgoing)
        return []

    def _overlapped(self, frame: _Frame) -> None:
        """While one step computes, the next one loads and the last one stores."""
        count = len(self.loads)

        def steady(inner: _Frame, carried: list[Tensor]) -> list[Tensor]:
            incoming, outgoing = self._beat(inner, 1, carried[:count], carried[count:], load=True)
            return incoming + outgoing

        incoming, _ = self._beat(frame, -1, None, None, load=True)
        incoming, outgoing = self._beat(frame, 0, incoming, None, load=True)
        if self.steps > 2:
            carried = self._repeat(self.steps - 2, frame, incoming + outgoing, steady)
            incoming, outgoing = carried[:count], carried[count:]
        _, outgoing = self._beat(frame, 1, incoming, outgoing, load=False)
        self._beat(frame, 2, None, outgoing, load=False)

    def _beat(
        self, frame: _Frame, ahead: int, inputs: list[Tensor] | None, results: list[Tensor] | None, load: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Computes step `frame.step + ahead` from `inputs`, and stores the `results` of the step before."""
        sources = self._entries(self.loads, frame, ahead + 1) if load else []
        destinations = self._entries(self.stores, frame, ahead - 1) if results else []
        with popxl.transforms.io_tile_exchange():
            arrived = self._load(sources) if load else []
            if results:
                self._store(destinations, results)
        computed = None if inputs is None else self._compute(frame, inputs)
        return self._receive(arrived) if load else [], [] if computed is None else self._send(computed)

    def _repeat(
        self,
        count: int,
        frame: _Frame,
        carried: list[Tensor],
        body: Callable[[_Frame, list[Tensor]], list[Tensor]],
    ) -> list[Tensor]:
        """Runs `body` in a loop, which advances the frame's step and seed."""
        graph = popxl.gcg().ir.create_empty_graph("batch_serial_step")
        with graph, popxl.in_sequence():
            step, *seed = [_input_like(t) for t in (frame.step, *frame.seed)]
            arrivals = [_input_like(t) for t in carried]
            row = _input_like(frame.row)
            shared = [_input_like(t, by_ref=True) for t in frame.shared]
            inner = _Frame(row, step, seed, shared)
            departures = body(inner, arrivals)
            with _tiles(self.use_io_tiles):
                popxl.graph_output(step + 1)
            for tensor in inner.seed + departures:
                popxl.graph_output(tensor)
        frame.step, *rest = ops.repeat(
            graph, count, frame.step, *frame.seed, *carried, frame.row, *frame.shared
        )
        frame.seed = rest[: len(seed)]
        return rest[len(seed) :]

    def _entries(self, routes: list[Route], frame: _Frame, ahead: int) -> list[Tensor | None]:
        """For each route to a buffer, the entry of step `frame.step + ahead`."""

        def entry(offset: Any) -> Tensor:
            if offset is None:
                return frame.step + ahead
            if callable(offset):
                return offset(frame.row) * self.steps + frame.step + ahead  # type: ignore[no-any-return]
            return frame.row * self.steps + frame.step + (offset * self.steps + ahead)  # type: ignore[no-any-return]

        offsets = dict.fromkeys(end.row_offset for _, end in routes if isinstance(end, RemoteHandle))
        with _tiles(self.use_io_tiles):
            entries = {offset: entry(offset) for offset in offsets}
        return [entries[end.row_offset] if isinstance(end, RemoteHandle) else None for _, end in routes]

    def _load(self, entries: list[Tensor | None]) -> list[Tensor]:
        return [
            ops.host_load(end, t.name) if entry is None else ops.remote_load(end.buffer, entry, t.name)
            for (t, end), entry in zip(self.loads, entries, strict=True)
        ]

    def _store(self, entries: list[Tensor | None], values: list[Tensor]) -> None:
        for (_, end), entry, value in zip(self.stores, entries, values, strict=True):
            if entry is None:
                ops.host_store(end, value)
            else:
                ops.remote_store(end.buffer, entry, value)

    def _receive(self, arrived: list[Tensor]) -> list[Tensor]:
        """Makes what was loaded fit to compute on."""
        groups = [_shard_group(end) for _, end in self.loads]
        with _tiles(self.use_io_tiles):
            whole = [
                t if group is None else gather_replica_sharded_tensor(t, replica_group=group)
                for t, group in zip(arrived, groups, strict=True)
            ]
        return self._cross(whole)

    def _send(self, computed: list[Tensor]) -> list[Tensor]:
        """Makes what was computed fit to store."""
        groups = [_shard_group(end) for _, end in self.stores]
        moved = self._cross(computed)
        with _tiles(self.use_io_tiles):
            return [
                t if group is None else ops.collectives.replica_sharded_slice(t, group)
                for t, group in zip(moved, groups, strict=True)
            ]

    def _cross(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [ops.io_tile_copy(t) if self.use_io_tiles else t for t in tensors]

    def _compute(self, frame: _Frame, inputs: list[Tensor]) -> list[Tensor]:
        arguments = dict(zip([t for t, _ in self.loads] + self._shared, inputs + frame.shared, strict=True))
        if self.seed_input is not None:
            arguments[self.seed_input], frame.seed[0] = ops.split_random_seed(frame.seed[0])
        site = self.graph.call_with_info(args=arguments)
        return [site.graph_to_parent(t) for t, _ in self.stores]
