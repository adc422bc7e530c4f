"""Where a run's inputs come from, and where its anchors go."""

import abc
import collections
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ipusim._arrays import Array
from ipusim._errors import Error, popart_runtime_error, poplar_application_runtime_error, suggestion
from ipusim._session import Session, Stream
from ipusim._streaming import as_input, reinterpreted, run_on_arrays


@dataclass(frozen=True)
class Port:
    """An input or an anchor."""

    stream: Stream | None  # None if the program moves no data for it
    shape: tuple[int, ...]  # of one item
    steps: int  # how many items each replica moves in a run
    sources: int  # how many of the host's items make one step: 1 if it is broadcast, or else the replicas


@dataclass(frozen=True)
class Ports:
    session: Session
    replicas: int
    inputs: Mapping[str, Port]
    anchors: Mapping[str, Port]
    absent: frozenset[str]  # anchors of the session that this program lacks
    initializers: frozenset[str]  # ONNX counts them as inputs, but a run does not read them


def _contiguous(owner: str, name: str, kind: str, value: ArrayLike) -> Array:
    if kind == "output" and not isinstance(value, np.ndarray):
        raise TypeError(f"{owner} writes tensor '{name}' into a NumPy array, but got {type(value).__name__}")
    array = np.asarray(value)
    if not array.flags.c_contiguous:
        raise Error(
            f"{owner} is unable to use the numpy {kind} array for tensor '{name}' as it is not c-contiguous: "
            "numpy.ascontiguousarray makes a copy that is"
        )
    return array


def _wrong_size(kind: str, name: str, expected: int, array: Array) -> str:
    return (
        f"Unexpected number of {kind} elements for Tensor {name}. "
        f"Expected {expected}, but received {array.size}."
    )


class IStepIO(abc.ABC):
    @abc.abstractmethod
    def _run(self, ports: Ports) -> None: ...


class PyStepIO(IStepIO):
    """Arrays that hold all of a run's items. Only their sizes matter, not their shapes."""

    def __init__(self, inputs: Mapping[str, ArrayLike], outputs: Mapping[str, Array]) -> None:
        self._inputs = {name: _contiguous("PyStepIO", name, "input", x) for name, x in inputs.items()}
        self._outputs = {name: _contiguous("PyStepIO", name, "output", x) for name, x in outputs.items()}
        self._checks_sizes = True

    def enableRuntimeAsserts(self, enable: bool) -> None:
        """Without them, an array may hold any whole number of items, and transfers wrap at its end."""
        self._checks_sizes = enable

    def _check(self, kind: str, arrays: Mapping[str, Array], ports: Mapping[str, Port]) -> None:
        for name, port in ports.items():
            if name not in arrays:
                if port.stream:
                    raise popart_runtime_error(f"No tensor {name} provided in PyStepIO's {kind}s")
                continue
            size, item = arrays[name].size, math.prod(port.shape)
            expected = port.steps * port.sources * item
            is_tolerated = not self._checks_sizes and (not port.stream or (size and item and not size % item))
            if size != expected and not is_tolerated:
                raise popart_runtime_error(
                    f"{_wrong_size(kind, name, expected, arrays[name])}\nA run moves {port.steps} "
                    f"micro-batch(es) of shape {list(port.shape)} for {port.sources} replica(s)."
                )

    def _check_names(self, ports: Ports) -> None:
        for name in self._inputs.keys() - ports.inputs.keys() - ports.initializers:
            raise popart_runtime_error(
                f"The tensor '{name}' has been provided as one of the inputs to the stepIO, but the model's "
                f"inputs are {list(ports.inputs)}{suggestion(name, ports.inputs)}"
            )
        for name in self._outputs.keys() - ports.anchors.keys() - ports.absent:
            raise popart_runtime_error(
                f"the stepIO has an output '{name}', which is not an anchor{suggestion(name, ports.anchors)}"
            )

    def _run(self, ports: Ports) -> None:
        if self._checks_sizes:
            self._check_names(ports)
        self._check("input", self._inputs, ports.inputs)
        self._check("output", self._outputs, ports.anchors)
        arrays = {port.stream: self._outputs[name] for name, port in ports.anchors.items() if port.stream}
        for name, port in ports.inputs.items():
            if port.stream:
                array = self._inputs[name]
                if port.sources < ports.replicas and array.size:
                    array = array.reshape(-1, math.prod(port.shape)).repeat(ports.replicas, axis=0)
                arrays[port.stream] = array
        run_on_arrays(ports.session, arrays, ports.replicas)


class PyStepIOCallback(IStepIO):
    """Functions that are called for each item of each tensor, for the replicas in turn."""

    def __init__(
        self,
        input_callback: Callable[[str, bool], Array | None],
        input_complete_callback: Callable[[str], object],
        output_callback: Callable[[str], Array],
        output_complete_callback: Callable[[str], object],
    ) -> None:
        self._input, self._input_done = input_callback, input_complete_callback
        self._output, self._output_done = output_callback, output_complete_callback

    def _item(self, kind: str, stream: Stream, value: ArrayLike | None) -> Array:
        """The start of the array that a callback returned."""
        if value is None:
            raise popart_runtime_error(f"the {kind} callback returned no array for tensor '{stream.name}'")
        array = reinterpreted(stream, _contiguous("PyStepIO", stream.name, kind, value))
        elements = stream.item_bytes // stream.dtype.itemsize
        if array.size < elements:
            raise popart_runtime_error(_wrong_size(kind, stream.name, elements, array))
        return array.reshape(-1)[:elements]

    def _source(self, stream: Stream, port: Port, replicas: int) -> Callable[[int], Array]:
        waiting: list[collections.deque[Array]] = [collections.deque() for _ in range(replicas)]

        def take(replica: int) -> Array:
            if not waiting[replica]:
                for source in range(port.sources):
                    item = as_input(stream, self._item("input", stream, self._input(stream.name, False)))
                    for queue in waiting[source :: port.sources]:
                        queue.append(item.copy())
                    self._input_done(stream.name)
            return waiting[replica].popleft()

        return take

    def _sink(self, stream: Stream, replicas: int) -> Callable[[int, Array], None]:
        waiting: list[collections.deque[Array]] = [collections.deque() for _ in range(replicas)]

        def give(replica: int, item: Array) -> None:
            waiting[replica].append(item)
            for queue in waiting if all(waiting) else ():
                target = self._item("output", stream, self._output(stream.name))
                if not np.can_cast(stream.dtype, target.dtype):
                    raise Error(f"anchor '{stream.name}' is {stream.dtype}, but its array is {target.dtype}")
                target[...] = queue.popleft()
                self._output_done(stream.name)

        return give

    def _run(self, ports: Ports) -> None:
        session = ports.session
        used = {p.stream: p for p in (*ports.inputs.values(), *ports.anchors.values()) if p.stream}
        with session.turn():
            try:
                for stream, port in used.items():
                    if stream.is_output:
                        session.listen(stream, self._sink(stream, ports.replicas))
                    else:
                        session.feed(stream, self._source(stream, port, ports.replicas))
                session.run(poplar_application_runtime_error)
            finally:
                for stream in used:
                    session.unbind(stream)


class PyWeightsIO:
    """The arrays that readWeights fills, or that writeWeights reads."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._arrays = {name: _contiguous("PyWeightsIO", name, "output", x) for name, x in weights.items()}
