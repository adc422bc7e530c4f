"""Graphs, built again with PopXL.

The SDK neither checks a remote index nor says how often a branch used a stream. So the program counts
both, in tallies: scalars that pass through each graph ahead of its own parameters and results.
"""

from __future__ import annotations

from typing import Any, Dict, Sequence, Tuple

import numpy as np

import popxl
from bridge_ops import DTYPES, FIRST_KNOWN_INPUT, RULES
from bridge_protocol import Failure, Json, Payload
from popxl import ops
from popxl.tensor import Constant

Tally = Tuple[str, int, int]  # "transfers" and a stream, or "faults" and a state; then the IPU
Tallies = Dict[Tally, Any]
_MOST_TRIPS = 1 << 30  # the SDK counts them in 32 bits


def _number(value: int) -> Any:
    return popxl.constant(np.array(value, np.int32))


def _distinct(tensors: Sequence[Any], ipus: Sequence[int], taken: Sequence[Any] = ()) -> list[Any]:
    """The SDK connects graphs by their tensors' names, so none may come twice."""
    seen = {tensor.id for tensor in taken}
    copies = []
    for tensor, ipu in zip(tensors, ipus):
        with popxl.ipu(ipu):
            is_shared = tensor.id in seen or isinstance(tensor, Constant)
            copies.append(ops.identity(tensor) if is_shared else tensor)
        seen.add(tensor.id)
    return copies


class Replay:
    def __init__(self, graphs: list[Json], constants: Payload, streams: Json, buffers: Json) -> None:
        self._graphs, self._constants = graphs, constants
        self._streams, self._buffers = streams, buffers
        self._built: dict[Any, Any] = {}
        self._tallies: dict[int, list[Tally]] = {}
        self._branching_streams: set[int] = set()
        in_branch = [False] * len(graphs)
        for index, graph in enumerate(graphs):  # each comes before those that it runs
            for node in graph["nodes"]:
                for inner in node["attrs"].get("graphs", ()):
                    in_branch[inner] |= in_branch[index] or node["op"] == "If"
                if in_branch[index] and node["op"] in ("HostLoad", "HostStore"):
                    self._branching_streams.add(node["attrs"]["stream"])

    def _own_tally(self, node: Json) -> Tally | None:
        if node["op"] in ("RemoteLoad", "RemoteStore"):
            return "faults", node["attrs"]["state"], node["ipu"]
        if node["attrs"].get("stream") in self._branching_streams:
            return "transfers", node["attrs"]["stream"], node["ipu"]
        return None

    def tallies_of(self, index: int) -> list[Tally]:
        if index not in self._tallies:
            found: set[Tally] = set()
            for node in self._graphs[index]["nodes"]:
                found.update(filter(None, [self._own_tally(node)]))
                found.update(*map(self.tallies_of, node["attrs"].get("graphs", ())))
            self._tallies[index] = sorted(found)
        return self._tallies[index]

    def inline(self, index: int, arguments: Sequence[Any], tallies: Tallies) -> list[Any]:
        """Adds a graph's nodes to the current one, and returns its results."""
        graph = self._graphs[index]
        values = {p["tensor"]: tensor for p, tensor in zip(graph["parameters"], arguments)}
        known: dict[int, Any] = {}

        def tensor(number: int) -> Any:
            if number not in values:
                array, ipu = known[number]
                with popxl.ipu(ipu):
                    values[number] = popxl.constant(array)
            return values[number]

        for node in graph["nodes"]:
            op, attrs, inputs = node["op"], node["attrs"], node["in"]
            if op == "Constant":
                known[node["out"][0]] = self._constants.at(attrs["offset"], **attrs["type"]), node["ipu"]
                continue
            first_known = FIRST_KNOWN_INPUT.get(op, len(inputs))
            try:
                with popxl.ipu(node["ipu"]):
                    operands = [tensor(number) for number in inputs[:first_known]]
                    operands += [known[number][0].tolist() for number in inputs[first_known:]]
                    results = (
                        RULES[op](attrs, *operands) if op in RULES else self._add(node, operands, tallies)
                    )
            except Failure:
                raise
            except Exception as error:
                raise Failure("refused", f"the Poplar SDK refused {node['source']}: {error}") from error
            values.update(zip(node["out"], results if isinstance(results, (list, tuple)) else [results]))
        results = [tensor(result["tensor"]) for result in graph["results"]]
        return _distinct(results, [result["ipu"] for result in graph["results"]], arguments)

    def _add(self, node: Json, inputs: list[Any], tallies: Tallies) -> Any:
        op, attrs, tally = node["op"], node["attrs"], self._own_tally(node)
        if tally and "stream" in attrs:
            tallies[tally] = ops.add(tallies[tally], _number(1))
        if op == "HostLoad":
            return ops.host_load(self._streams[attrs["stream"]])
        if op == "HostStore":
            return ops.host_store(self._streams[attrs["stream"]], inputs[0])
        if op == "IpuCopy":
            with popxl.ipu(attrs["source"]):
                return ops.ipu_copy(inputs[0], node["ipu"], attrs["source"])
        if not tally:
            return self.run(op, attrs["graphs"], attrs["count"], inputs, tallies)
        buffer = self._buffers[attrs["state"]]
        spare = buffer.entries - 1  # an index out of range uses this entry, which is not the program's
        index = ops.cast(ops.reshape(inputs[0], ()), popxl.int32)
        is_outside = ops.logical_or(ops.greater(index, _number(spare - 1)), ops.greater(_number(0), index))
        tallies[tally] = ops.add(tallies[tally], ops.cast(is_outside, popxl.int32))
        offset = ops.cast(ops.where(is_outside, _number(spare), index), popxl.uint32)
        if op == "RemoteLoad":
            return ops.remote_load(buffer, offset)
        return ops.remote_store(buffer, offset, inputs[1])

    def _subgraph(self, index: int, keys: list[Tally], side: int = 0) -> Any:
        identity = index, tuple(keys), side
        if identity not in self._built:
            self._built[identity] = graph = popxl.gcg().ir.create_empty_graph(f"graph{index}")
            counters: list[Json] = [{"type": {"dtype": "int32", "shape": ()}, "ipu": key[2]} for key in keys]
            with graph, popxl.in_sequence():
                inputs = []
                for parameter in (*counters, *self._graphs[index]["parameters"]):
                    with popxl.ipu(parameter["ipu"]):
                        shape, dtype = parameter["type"]["shape"], parameter["type"]["dtype"]
                        inputs.append(popxl.graph_input(tuple(shape), DTYPES[dtype]))
                tallies = dict(zip(keys, inputs))
                results = self.inline(index, inputs[len(keys) :], tallies)
                for tensor in (*_distinct([*tallies.values()], [key[2] for key in keys], inputs), *results):
                    popxl.graph_output(tensor)
        return self._built[identity]

    def _most_trips_of(self, index: int) -> int:
        """Adds a graph that repeats another as often as the SDK can count."""
        body = self._graphs[index]
        results = [{"tensor": -1 - i, "ipu": result["ipu"]} for i, result in enumerate(body["results"])]
        node = {
            "op": "Repeat",
            "in": [parameter["tensor"] for parameter in body["parameters"]],
            "out": [result["tensor"] for result in results],
            "attrs": {"graphs": [index], "count": _MOST_TRIPS},
            "ipu": 0,
            "source": "a long repeat",
        }
        self._graphs.append({"parameters": body["parameters"], "nodes": [node], "results": results})
        return len(self._graphs) - 1

    def run(self, op: str, indices: list[int], count: int, inputs: list[Any], tallies: Tallies) -> list[Any]:
        """A "Call", a "Repeat" or an "If"."""
        body = self._graphs[indices[0]]
        carried = len(body["results"])
        if count > _MOST_TRIPS:
            laps, count = divmod(count, _MOST_TRIPS)
            inputs = self.run(op, [self._most_trips_of(indices[0])], laps, inputs, tallies) + inputs[carried:]
        if count == 0:
            return inputs[:carried]
        keys = sorted({key for index in indices for key in self.tallies_of(index)})
        ipus = [key[2] for key in keys] + [parameter["ipu"] for parameter in body["parameters"]]
        arguments = _distinct([tallies[key] for key in keys] + inputs[op == "If" :], ipus)
        graphs = [self._subgraph(index, keys, side) for side, index in enumerate(indices)]
        if op == "If":
            predicate = ops.reshape(inputs[0], ())
            outputs = ops.conditional(
                predicate, graphs[0], graphs[1], then_inputs=arguments, else_inputs=arguments
            )
        elif op == "Call":
            outputs = ops.call(graphs[0], *arguments)
        else:
            outputs = ops.repeat(graphs[0], count, *arguments)
        tallies.update(zip(keys, outputs))
        return list(outputs[len(keys) :])
