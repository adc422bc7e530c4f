"""An explicit program's streams, state and runs, under PopXL."""

from __future__ import annotations

from typing import Any

import numpy as np

import popxl
from bridge_ops import DTYPES
from bridge_protocol import Failure, Json, Payload, leading_axes
from bridge_replay import Replay, Tally
from popxl import ops


class ExplicitProgram:
    def __init__(self, request: Json, constants: Payload, device: Any) -> None:
        self._replicas = request["settings"]["replicas"]
        self._items = {i: items * request["passes"] for i, items in enumerate(request["items"]) if items}
        self._stream_types = request["streams"]
        self._buffer_types = {buffer["state"]: buffer for buffer in request["buffers"]}
        self._ir = popxl.Ir(replication=self._replicas)
        self._ir.num_host_transfers = self._transfers = max(self._items.values(), default=1)
        self._streams: dict[Any, Any] = {}
        self._tally_streams: dict[Tally, Any] = {}
        self._states: dict[int, tuple[Json, list[Any]]] = {}  # a variable for each entry
        self._device_is_ahead = False
        with self._ir.main_graph, popxl.in_sequence():
            self._build(request, constants)
        main = request["graphs"][0]
        self._session = None
        if main["results"] or self._streams or self._tally_streams:  # the SDK refuses a program that is empty
            self._session = popxl.Session(self._ir, device, weights_to_host_on_exit=False)

    def _add_state(self, item: Json, buffer: Any = None) -> list[Any]:
        zeros = np.zeros((*leading_axes(self._replicas), *item["type"]["shape"]), item["type"]["dtype"])
        apart = self._ir.replica_grouping(group_size=1)
        with popxl.ipu(item["ipu"]):
            variables = [
                popxl.variable(zeros, replica_grouping=apart)
                if buffer is None
                else popxl.remote_variable(zeros.copy(), buffer, offset=entry, replica_grouping=apart)
                for entry in range(item.get("entries", 1))
            ]
        self._states[item["state"]] = item["type"], variables
        return variables

    def _build(self, request: Json, constants: Payload) -> None:
        for index in self._items:
            stream = self._stream_types[index]
            make = popxl.d2h_stream if stream["is_output"] else popxl.h2d_stream
            self._streams[index] = make(
                tuple(stream["shape"]), DTYPES[stream["dtype"]], name=f"stream{index}"
            )
        buffers: dict[Any, Any] = {}
        for state, item in self._buffer_types.items():
            shape, dtype = tuple(item["type"]["shape"]), DTYPES[item["type"]["dtype"]]
            buffers[state] = popxl.remote_buffer(shape, dtype, entries=item["entries"] + 1)
            self._add_state(item, buffers[state])
        main = request["graphs"][0]
        variables = [self._add_state(parameter)[0] for parameter in main["parameters"]]
        replay = Replay(request["graphs"], constants, self._streams, buffers)
        tallies = {}
        for tally in replay.tallies_of(0):
            with popxl.ipu(tally[2]):
                tallies[tally] = ops.init((), popxl.int32, init_type="zero")
        if request["passes"] == 1:
            results = replay.inline(0, variables, tallies)
        else:
            results = replay.run("Repeat", [0], request["passes"], variables, tallies)
        for parameter, variable, result in zip(main["parameters"], variables, results):
            with popxl.ipu(parameter["ipu"]):
                ops.var_updates.copy_var_update_(variable, result)
        for tally, total in tallies.items():
            self._tally_streams[tally] = popxl.d2h_stream((), popxl.int32, name="tally")
            with popxl.ipu(tally[2]):
                ops.host_store(self._tally_streams[tally], total)

    def _write(self, session: Any, states: list[int], payload: Payload) -> None:
        data = {}
        for state in states:
            kind, variables = self._states[state]
            array = payload.take(kind["dtype"], (self._replicas, len(variables), *kind["shape"]))
            shape = (*leading_axes(self._replicas), *kind["shape"])
            data.update({v: array[:, entry].reshape(shape).copy() for entry, v in enumerate(variables)})
        if self._device_is_ahead:  # writing any variable sends them all
            session.weights_to_host()
        session.write_variables_data(data)

    def read(self, request: Json) -> tuple[Json, list[Any]]:
        assert self._session is not None
        variables = self._states[request["state"]][1]
        data = self._session.get_tensors_data(variables)
        self._device_is_ahead = False
        return {}, [np.stack([np.reshape(data[v], (self._replicas, -1)) for v in variables], axis=1)]

    def _take_input(self, index: int, payload: Payload) -> Any:
        """Every stream's array must have room for as many transfers as the busiest."""
        stream, items = self._stream_types[index], self._items[index]
        array = payload.take(stream["dtype"], (items, self._replicas, *stream["shape"]))
        if items < self._transfers:
            array = np.concatenate(
                [array, np.zeros((self._transfers - items, *array.shape[1:]), array.dtype)]
            )
        return array.reshape((*leading_axes(self._transfers, self._replicas), *stream["shape"]))

    def run(self, request: Json, payload: Payload) -> tuple[Json, list[Any]]:
        session = self._session
        if session is None:
            return {"moved": [], "cycles": 0}, []
        if request["states"]:
            self._write(session, request["states"], payload)
        stored = [index for index in self._items if self._stream_types[index]["is_output"]]
        inputs = {self._streams[i]: self._take_input(i, payload) for i in self._items if i not in stored}
        outputs = session.create_host_outputs()
        for array in outputs.values():
            array.fill(0)
        session.run_with_outputs(inputs, outputs)
        self._device_is_ahead = True
        counts: dict[tuple[str, int], Any] = {}
        for (kind, index, _), stream in self._tally_streams.items():
            counts[kind, index] = counts.get((kind, index), 0) + outputs[stream].reshape(-1)[: self._replicas]
        for state, buffer in self._buffer_types.items():
            if np.any(counts["faults", state]):
                name, last = buffer["name"], buffer["entries"] - 1
                raise Failure("invalid", f"remote buffer '{name}' was given an index outside 0 to {last}")
        moved = [
            int(np.max(counts.get(("transfers", index), self._items.get(index, 0))))
            for index in range(len(self._stream_types))
        ]
        arrays = [outputs[self._streams[i]].reshape(self._transfers, -1)[: moved[i]] for i in stored]
        return {"moved": moved, "cycles": 0}, arrays
