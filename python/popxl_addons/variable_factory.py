"""Recipes for variables: a graph is built once, and each use of it gets variables of its own."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import popxl
from ipusim import _stop
from ipusim._arrays import Array
from popxl import ReplicaGrouping, Tensor, ops
from popxl.tensor import Variable
from popxl.utils import to_numpy
from popxl_addons._files import create_raw, map_raw
from popxl_addons.dot_tree import DotTree
from popxl_addons.named_replica_grouping import NamedReplicaGrouping, _or_all_replicas
from popxl_addons.named_tensors import NamedTensors

if TYPE_CHECKING:
    from popxl_addons.remote import NamedRemoteBuffers

_Source = Callable[[], Any] | Iterable[Any]
_Folder = str | os.PathLike[str] | None


def _calls(source: Callable[[], Any], drawn: list[Any]) -> Iterator[Any]:
    while True:
        yield drawn.pop() if drawn else source()


def _draws(source: _Source) -> Iterator[Any]:
    if callable(source):
        try:
            first = source()
        except Exception as error:
            raise ValueError(f"Passed callable via `data_iter` throws error: {error!r}") from error
        # The vendor discards one draw too, so a seed gives the same weights here as there.
        return _calls(source, [first] if _stop.is_next() else [])
    if not isinstance(source, Iterable):
        raise ValueError(
            f"`data_iter` must be an iterable or callable, such as `lambda: data`. Got {source!r}"
        )
    return iter(source)


class VariableFactory:
    """Makes variables, and graph inputs that stand for them.

    `data_iter` is a function or an iterable. It gives one array for each replica group of each variable.
    With `shard_over` above 1, the graph input is one flat shard of the array.
    """

    def __init__(
        self,
        data_iter: _Source,
        dtype: popxl.dtype | None = None,
        name: str | None = None,
        by_ref: bool = False,
        replica_grouping: ReplicaGrouping | None = None,
        shard_over: int = 1,
    ) -> None:
        self.name = name
        self.by_ref = by_ref
        self._draws = _draws(data_iter)
        first = self._draw(dtype)
        self._drawn_early = [] if _stop.is_next() else [first]  # an estimate needs only the shape
        self._whole_shape: tuple[int, ...] = first.shape
        self.dtype = dtype or popxl.dtype.as_dtype(first.dtype)
        self.replica_grouping = _or_all_replicas(replica_grouping)
        self.replica_sharded = shard_over > 1
        if shard_over > self.replica_grouping.group_size or first.size % shard_over:
            raise ValueError(
                f"Variable '{name}' has {first.size} elements, in groups of "
                f"{self.replica_grouping.group_size} replicas. It cannot be sharded over {shard_over}"
            )
        self.shape = (first.size // int(shard_over),) if self.replica_sharded else first.shape
        self.meta_shape = first.shape if self.replica_sharded else None

    def create_input(self, prefix: str | None = None) -> Tensor:
        """Adds an input to the current graph."""
        name = f"{prefix}.{self.name}" if prefix else self.name
        return popxl.graph_input(self.shape, self.dtype, name, self.by_ref, self.meta_shape)

    def create_tensor(
        self,
        name: str | None = None,
        empty: bool = False,
        memmap_dir: _Folder = None,
        read_only_if_exists: bool = False,
    ) -> Variable:
        """Makes a variable in tile memory. The arguments are as for `NamedVariableFactories.init`."""
        name = name or self.name
        data = self._initial(name, empty, memmap_dir, read_only_if_exists)
        return popxl.variable(data, self.dtype, name, replica_grouping=self.replica_grouping)

    def create_remote_tensor(
        self,
        buffer: popxl.RemoteBuffer,
        entry: int,
        name: str | None = None,
        empty: bool = False,
        memmap_dir: _Folder = None,
        read_only_if_exists: bool = False,
    ) -> Variable:
        """Makes a variable in an entry of `buffer`, sharded if the buffer is."""
        name = name or self.name
        data = self._initial(name, empty, memmap_dir, read_only_if_exists)
        make = popxl.remote_replica_sharded_variable if buffer.meta_shape else popxl.remote_variable
        return make(data, buffer, entry, self.dtype, name, replica_grouping=self.replica_grouping)

    def next_data(self, empty: bool = False) -> Array:
        """The next variable's data, with a leading axis if there are several replica groups."""
        if empty:
            return np.zeros(self._host_shape, self.dtype.as_numpy())
        parts = list(self._next_parts())
        return np.stack(parts) if len(parts) > 1 else parts[0]

    def next_memmap(
        self, memmap_dir: _Folder, name: str, empty: bool = False, read_only_if_exists: bool = False
    ) -> Array:
        """Maps `memmap_dir/name.npy`, having first filled it with the next data if it did not exist."""
        path = Path(memmap_dir or ".") / f"{name}.npy"
        dtype = np.dtype(self.dtype.as_numpy())
        is_new = not path.exists()
        if is_new:
            create_raw(
                path, math.prod(self._host_shape) * dtype.itemsize, () if empty else self._next_parts()
            )
        return map_raw(path, dtype, self._host_shape, writable=is_new or not read_only_if_exists)

    @property
    def _host_shape(self) -> tuple[int, ...]:
        groups = self.replica_grouping.num_groups
        return (groups, *self._whole_shape) if groups > 1 else self._whole_shape

    def _initial(self, name: str | None, empty: bool, memmap_dir: _Folder, read_only: bool) -> Array:
        if _stop.is_next():  # and no file of zeros is left for a later run to take as its weights
            return self.next_data(empty=True)
        if not memmap_dir:
            return self.next_data(empty)
        if not name:
            raise ValueError("A variable in `memmap_dir` needs a name, for its file")
        return self.next_memmap(memmap_dir, name, empty, read_only)

    def _draw(self, dtype: popxl.dtype | None) -> Array:
        data = next(self._draws, self)
        if data is self:
            raise ValueError(f"The `data_iter` of variable '{self.name}' has run out of data")
        if not (hasattr(data, "shape") or isinstance(data, int | float | list | tuple)):
            raise ValueError(f"The `data_iter` of variable '{self.name}' must give arrays. It gave {data!r}")
        return to_numpy(data, dtype, copy=False)

    def _next_parts(self) -> Iterator[Array]:
        for _ in range(self.replica_grouping.num_groups):
            part = self._drawn_early.pop() if self._drawn_early else self._draw(self.dtype)
            if part.shape != self._whole_shape:
                raise ValueError(
                    f"The `data_iter` of '{self.name}' gave shape {self._whole_shape}, then {part.shape}"
                )
            yield part


class NamedVariableFactories(DotTree[VariableFactory]):
    """A tree of factories. Its methods make trees of tensors with the same keys."""

    def init(
        self,
        prefix: str | None = None,
        empty: bool = False,
        memmap_dir: _Folder = None,
        read_only_if_exists: bool = False,
    ) -> NamedTensors:
        """Makes the variables `prefix.key`, in alphabetical order. `empty` ones draw no data.

        With `memmap_dir`, each lives in a file there. An existing file keeps its contents.
        """
        return self._make(
            prefix,
            lambda _, name, factory: factory.create_tensor(name, empty, memmap_dir, read_only_if_exists),
        )

    def init_remote(
        self,
        buffers: NamedRemoteBuffers,
        entry: int = 0,
        prefix: str | None = None,
        empty: bool = False,
        memmap_dir: _Folder = None,
        read_only_if_exists: bool = False,
    ) -> NamedTensors:
        """As `init`, with each variable in `entry` of the buffer that has its key."""
        options = empty, memmap_dir, read_only_if_exists
        return self._make(
            prefix,
            lambda key, name, factory: factory.create_remote_tensor(buffers[key], entry, name, *options),
        )

    def init_zero(self) -> NamedTensors:
        """Zeros instead of variables. This works in any graph."""
        return self._fill("zero")

    def init_undef(self) -> NamedTensors:
        """As `init_zero`, for tensors that are written before they are read."""
        return self._fill("undef")

    @property
    def replica_groupings(self) -> NamedReplicaGrouping:
        return NamedReplicaGrouping.pack(self.keys_flat(), [f.replica_grouping for f in self.values_flat()])

    def _make(self, prefix: str | None, make: Callable[[str, str, VariableFactory], Tensor]) -> NamedTensors:
        keys = sorted(self.keys_flat())
        return NamedTensors.pack(keys, [make(k, f"{prefix}.{k}" if prefix else k, self[k]) for k in keys])

    def _fill(self, kind: Any) -> NamedTensors:
        leaves = self.to_dict()
        return NamedTensors.pack(leaves, [ops.init(f.shape, f.dtype, key, kind) for key, f in leaves.items()])


def add_variable_input(
    name: str,
    data_iter: _Source,
    dtype: popxl.dtype | None = None,
    by_ref: bool = False,
    replica_grouping: ReplicaGrouping | None = None,
) -> tuple[Tensor, VariableFactory]:
    """A new input of the current graph, and the factory of the variables to pass to it."""
    return add_replica_sharded_variable_input(name, data_iter, dtype, by_ref, replica_grouping, shard_over=1)


def add_replica_sharded_variable_input(
    name: str,
    data_iter: _Source,
    dtype: popxl.dtype | None = None,
    by_ref: bool = False,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
) -> tuple[Tensor, VariableFactory]:
    """As `add_variable_input`, for one shard. By default each replica of a group has a different one."""
    grouping = _or_all_replicas(replica_grouping)
    factory = VariableFactory(data_iter, dtype, name, by_ref, grouping, shard_over or grouping.group_size)
    return factory.create_input(), factory
