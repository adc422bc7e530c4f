"""A whole program: its graphs, variables, streams and options."""

from __future__ import annotations

import importlib
import itertools
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ipusim._errors import check, create
from ipusim._files import replacing
from ipusim._library import Pointer, decode, encode, ffi, lib
from ipusim._log import get_logger
from ipusim._session_options import SessionOptions, explicit_options

from . import dtypes
from ._dot import draw
from ._tracing import trace
from .graph import Graph, _each
from .module import Module
from .replica_grouping import ReplicaGrouping
from .streams import DeviceToHostStream, HostToDeviceStream, Stream
from .tensor import Tensor, Variable

if TYPE_CHECKING:
    from ipusim._printing import Printer

    from .context import _Group
    from .remote_buffer import RemoteBuffer

_Stream = TypeVar("_Stream", bound=Stream)

_IDS = itertools.count()


class _Internals:
    """`Ir._pb_ir`: private in name, but the only way that programs have to reach the session options."""

    def __init__(self, module: Pointer) -> None:
        self._module = module
        self._options = explicit_options()

    def getSessionOptions(self) -> SessionOptions:
        return self._options

    def logIr(self) -> None:
        get_logger("ir").debug(self._dump())

    def _dump(self) -> str:
        text = ffi.new("const char **")
        check(lib.ipu_module_dump(self._module, text))
        return decode(text[0])


class Ir:
    """A program. `replication` is a number of replicas, or "popdist" for what `popdist` says."""

    def __init__(self, replication: int | Literal["popdist"] = 1) -> None:
        self._module = create("ipu_module", lib.ipu_module_create_editable)
        self._pb_ir = _Internals(self._module)
        self._id = next(_IDS)
        self._serials = itertools.count()  # for names that must differ
        self._graphs: dict[Pointer, Graph] = {}
        self._tensors: dict[Pointer, Tensor] = {}
        self._off_device: list[Tensor] = []
        self._variables: list[Variable] = []
        self._remote_buffers: list[RemoteBuffer] = []
        self._printers: dict[str, Printer] = {}  # by the name of the stream that feeds each
        self._open_groups: tuple[_Group, ...] = ()
        self._num_host_transfers = 1
        self._is_prepared = False  # a Session sets these two
        self._host_is_current = True
        self._downloads = 0  # by all of its sessions, which share the variables' host arrays
        self._main_graph = Graph._new(self, lib.ipu_module_main(self._module), "")
        if replication == "popdist":
            importlib.import_module("popdist.popart").configureSessionOptions(self._options)
        else:
            self.replication_factor = replication

    @property
    def id(self) -> int:
        return self._id

    @property
    def main_graph(self) -> Graph:
        """The graph that a run executes."""
        return self._main_graph

    def create_graph(self, fn: Callable[..., Any] | Module, /, *args: Any, **kwargs: Any) -> Graph:
        """Builds a graph by calling `fn` once. What it returns are the outputs.

        Each Tensor or TensorSpec among the arguments, alone or in a list, `*args` or `**kwargs`, becomes an
        input, in order, followed by those that `fn` makes with `graph_input`.
        """
        return trace(self, fn, args, kwargs)

    def create_empty_graph(self, name: str | None = None) -> Graph:
        name = f"{(name or 'graph').replace('.<locals>', '')}_subgraph({len(self._graphs) - 1})"
        handle = lib.ipu_module_add_graph(self._module, encode(name))
        self._check()
        return Graph._new(self, handle, name)

    def dot_checkpoint(self, check: str, save_dir: Path | str | None = None) -> None:
        """Draws the graphs as they are now in `<check>.dot`. A Session is the checkpoint "Final".

        The option dotChecks or POPART_DOT_CHECKS chooses checkpoints. If neither does, this chooses "ALL".
        """
        if save_dir is not None:
            self._options.logDir = str(save_dir)
        if not self._options.dotChecks and "POPART_DOT_CHECKS" not in os.environ:
            self._options.dotChecks = {"ALL"}
        self._draw_if_chosen(check)

    def _draw_if_chosen(self, check: str) -> None:
        chosen = (*self._options.dotChecks, *os.environ.get("POPART_DOT_CHECKS", "").split(":"))
        if {name.upper() for name in chosen if name} & {"ALL", check.upper()}:
            folder = Path(self._options.logDir)
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / f"{check}.dot") as file:
                file.write(draw(self._all_graphs()).encode())

    def get_all_h2d_streams(self) -> set[HostToDeviceStream]:
        """Those that some op loads from."""
        return self._streams(HostToDeviceStream)

    def get_all_d2h_streams(self) -> set[DeviceToHostStream]:
        """Those that some op stores to."""
        return self._streams(DeviceToHostStream)

    @property
    def num_host_transfers(self) -> int:
        """How many items each stream moves in one run, for each replica."""
        return self._num_host_transfers

    @num_host_transfers.setter
    def num_host_transfers(self, value: int) -> None:
        self._num_host_transfers = _positive("num_host_transfers", value)

    @property
    def replication_factor(self) -> int:
        """How many copies of the program run side by side, each on its own IPUs."""
        return self._options.getGlobalReplicationFactor()

    @replication_factor.setter
    def replication_factor(self, value: int) -> None:
        if self._is_prepared:
            raise RuntimeError(f"The `Ir` {self.id} is already prepared: a Session has fixed its replicas.")
        self._options.replicatedGraphCount = _positive("replication_factor", value)
        self._options.enableReplicatedGraphs = bool(value > 1)

    @property
    def instance_replication_factor(self) -> int:
        """The replicas that this process runs."""
        return int(self._options.replicatedGraphCount)

    def replica_grouping(self, stride: int = 1, group_size: int | None = None) -> ReplicaGrouping:
        """Groups of `group_size` replicas that are `stride` apart. By default they are as large as can be."""
        return ReplicaGrouping._from_params(self, stride, group_size)

    def replica_grouping_from_assignments(self, assignment: Sequence[int]) -> ReplicaGrouping:
        """Equal groups, from the group of each replica. They are numbered in order of first appearance."""
        return ReplicaGrouping._from_assignment(self, assignment)

    def __eq__(self, value: object) -> bool:
        if not isinstance(value, Ir):
            raise TypeError(f"Value must be of type popxl.Ir. Type: {type(value)}. Value: {value}.")
        return value is self

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Ir[id={self.id}]"

    @property
    def _options(self) -> SessionOptions:
        return self._pb_ir._options

    @property
    def _has_read_only_memmap(self) -> bool:
        return not all(variable._storage.array.flags.writeable for variable in self._variables)

    def _check(self) -> None:
        """Raises the error that building has met, if any. Building can then go on."""
        check(lib.ipu_module_take_error(self._module))

    def _graph(self, handle: Pointer) -> Graph:
        """The Graph for an ipu_graph."""
        if handle not in self._graphs:
            name = decode(lib.ipu_graph_name(handle))
            Graph._new(self, handle, f"{name}_subgraph({len(self._graphs) - 1})")
        return self._graphs[handle]

    def _tensor(self, value: Pointer) -> Tensor:
        """The Tensor for an ipu_value."""
        if value not in self._tensors:
            shape = tuple(lib.ipu_value_dims(value)[0 : lib.ipu_value_rank(value)])
            Tensor._new(self, value, shape, dtypes._from_code(lib.ipu_value_dtype(value)))
        return self._tensors[value]

    def _all_graphs(self) -> list[Graph]:
        return [self._graph(handle) for handle in _each(lib.ipu_module_graph, self._module)]

    def _running_graphs(self) -> list[Graph]:
        """The main graph, and those that it runs at any depth."""
        found = [self._main_graph]
        for graph in found:
            found += [callee for callee in graph.called_graphs if callee not in found]
        return found

    def _streams(self, kind: type[_Stream]) -> set[_Stream]:
        graphs = self._running_graphs() if self._is_prepared else self._graphs.values()
        return {stream for graph in graphs for stream in graph._streams if isinstance(stream, kind)}


def _positive(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}.")
    return int(value)
