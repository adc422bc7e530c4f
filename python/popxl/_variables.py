"""Making variables: on the IPU or in a remote buffer, whole or sharded over replicas.

The data is converted as `popxl.utils.to_numpy` does and copied, except that an np.memmap is used in place.
With several replica groups, it has a first axis with one value for each.
"""

import math

import numpy as np

from ipusim import Error, _stop
from ipusim._arrays import Array, check_fits, narrowed
from ipusim._errors import suggestion
from ipusim._library import Pointer, encode, ffi, lib
from ipusim._log import get_logger

from . import dtypes
from ._storage import Storage
from .context import gcg, gir
from .remote_buffer import RemoteBuffer
from .replica_grouping import ReplicaGrouping
from .tensor import HostScalarTensor, Tensor, Variable, _as_shape
from .utils import to_numpy


def variable(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: str | None = None,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """A variable in tile memory. With the `retrieval_mode` "all_replicas", the host reads every copy."""
    array = _host_array(data, dtype, downcast, log2_scale, nan_on_overflow)
    storage = _describe(array, replica_grouping, retrieval_mode)
    value = _add_state(storage, name or "t", storage.shape)
    return _register(
        Variable._new(gir(), value, storage.shape, _dtype(storage))._set_name(storage.name), storage
    )


def remote_variable(
    data: HostScalarTensor,
    remote_buffer: RemoteBuffer,
    offset: int = 0,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: str | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """A variable that is entry `offset` of a remote buffer. Ops reach it by loading and storing that."""
    array = _host_array(data, dtype, downcast, log2_scale, nan_on_overflow)
    storage = _describe(array, replica_grouping, retrieval_mode)
    entry_shape = remote_buffer.tensor_shape
    fills_entry = math.prod(storage.shape) == math.prod(entry_shape)  # loads take the buffer's shape
    remote_buffer._check_holds(
        name or "t", entry_shape if fills_entry else storage.shape, _dtype(storage), entry_shape
    )
    return _in_buffer(storage, remote_buffer, offset, name)


def remote_replica_sharded_variable(
    data: HostScalarTensor,
    remote_buffer: RemoteBuffer,
    offset: int = 0,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: str | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """As `remote_variable`, but each replica's entry holds one flat shard. The host sees the whole."""
    _require_replicas()
    array = _host_array(data, dtype, downcast, log2_scale, nan_on_overflow)
    storage = _describe(array, replica_grouping, retrieval_mode)
    if tuple(remote_buffer.meta_shape) not in ((), storage.shape):
        raise ValueError(
            f"Cannot use RemoteBuffer[id={remote_buffer.remote_buffer_id}] for replica sharded variable of "
            f"shape {storage.shape}: its meta_shape is already {remote_buffer.meta_shape}."
        )
    remote_buffer._check_holds(name or "t", storage.shape, _dtype(storage), storage.shape)
    storage.shard_count = _shards_that_fill(remote_buffer, storage)
    remote_buffer.meta_shape = storage.shape
    return _in_buffer(storage, remote_buffer, offset, name)


def replica_sharded_variable(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
    retrieval_mode: str | None = "one_per_group",
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> tuple[Variable, Tensor]:
    """A variable split over the tile memory of `shard_over` replicas, by default all in a group.

    Returns the whole, which is for the host, and this replica's flat shard, which is for ops.
    """
    _require_replicas()
    array = _host_array(data, dtype, downcast, log2_scale, nan_on_overflow)
    storage = _describe(array, replica_grouping, retrieval_mode)
    storage.shard_count = _shard_count(storage.grouping, shard_over)
    shard_shape = _shard_shape(storage.shape, storage.shard_count)
    value = _add_state(storage, f"{name or 't'}_rts", shard_shape)
    shard = Tensor._new(gir(), value, shard_shape, _dtype(storage))._set_name(storage.name)
    shard._meta_shape = storage.shape
    return _register(Variable._off_device(gir(), name or "t", storage.shape, shard.dtype), storage), shard


def replica_sharded_buffer(
    shape: tuple[int, ...],
    dtype: dtypes.dtype,
    replica_grouping: ReplicaGrouping | None = None,
    shard_over: int | None = None,
    entries: int = 1,
) -> RemoteBuffer:
    """A buffer for `remote_replica_sharded_variable`s whose host data has this `shape`."""
    grouping = replica_grouping or gir().replica_grouping()
    whole = _as_shape(shape)[1 if grouping.num_groups > 1 else 0 :]
    shard_count = _shard_count(grouping, shard_over)
    buffer = RemoteBuffer(_shard_shape(whole, shard_count), dtype, entries)
    buffer.meta_shape, buffer._shard_over = whole, shard_count
    return buffer


def _host_array(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None,
    downcast: bool,
    log2_scale: int | None,
    nan_on_overflow: bool | None,
) -> Array:
    if _stop.is_next() and type(data) is np.ndarray and data.ndim:
        # Converting would fill memory with values that an estimate never reads.
        corner = to_numpy(data[(slice(1),) * data.ndim], dtype, downcast, False, log2_scale, nan_on_overflow)
        return np.zeros(data.shape, corner.dtype)
    copies = not isinstance(data, np.memmap) and not _stop.is_next()
    return to_numpy(data, dtype, downcast, copies, log2_scale, nan_on_overflow)


def _describe(array: Array, grouping: ReplicaGrouping | None, retrieval_mode: str | None) -> Storage:
    if gcg() is not gir().main_graph:
        raise ValueError(
            "You cannot initialise a variable tensor within a graph other than the main graph. "
            "Make it there, and pass it to a `popxl.graph_input` of this one."
        )
    modes = ("one_per_group", "all_replicas")
    if retrieval_mode not in (None, *modes):
        raise ValueError(f"Invalid retrieval_mode: {retrieval_mode}{suggestion(retrieval_mode, modes)}")
    if isinstance(array, np.memmap) and grouping and not grouping.is_const:
        get_logger().warn(
            "For a variable, you have passed np.memmap data and a non-const replica grouping. "
            "ipusim uses the file in place, but the Poplar SDK would use a copy."
        )
    check_fits("the data", array, narrowed(array.dtype))
    shape = array.shape
    if grouping and grouping.num_groups > 1:
        if shape[:1] != (grouping.num_groups,):
            raise Error(
                f"a variable with {grouping.num_groups} replica groups needs one value for each along the "
                f"first axis of its data, which has shape {shape}"
            )
        shape = shape[1:]
    return Storage(gir(), array, shape, grouping, retrieval_mode or "one_per_group")


def _dtype(storage: Storage) -> dtypes.dtype:
    return dtypes.dtype.as_dtype(storage.array.dtype)


def _add_state(storage: Storage, name: str, shape: tuple[int, ...]) -> Pointer:
    code = _dtype(storage)._code
    storage.name = gcg()._claim_name(name)
    return gcg()._emit(lib.ipu_variable, encode(storage.name), code, len(shape), shape, ffi.NULL)


def _in_buffer(storage: Storage, buffer: RemoteBuffer, offset: int, name: str | None) -> Variable:
    buffer._use()
    if offset < 0:
        raise ValueError(f"An offset into a remote buffer cannot be negative: {offset}.")
    storage.name, storage.entry = buffer._name, int(offset)
    return _register(Variable._off_device(storage.ir, name or "t", storage.shape, _dtype(storage)), storage)


def _register(made: Variable, storage: Storage) -> Variable:
    made._storage = storage
    storage.ir._variables.append(made)
    return made


def _require_replicas() -> None:
    if gir().replication_factor == 1:
        raise ValueError("The IR's global replication factor is 1, so there are no replicas to shard over.")


def _shard_shape(whole: tuple[int, ...], shard_count: int) -> tuple[int]:
    return (-(-math.prod(whole) // shard_count),)


def _shard_count(grouping: ReplicaGrouping, shard_over: int | None) -> int:
    size = grouping.const_rg.group_size
    if shard_over is None:
        return size
    if not 0 < shard_over <= size:
        raise ValueError(
            f"The sharding group size ({shard_over}) must be less than or equal to the replica group size "
            f"({size}), and positive."
        )
    if size % shard_over:
        raise ValueError(
            f"The replica group size ({size}) must be divisible by the sharding group size ({shard_over})."
        )
    return int(shard_over)


def _shards_that_fill(buffer: RemoteBuffer, storage: Storage) -> int:
    size, entry = storage.grouping.const_rg.group_size, (math.prod(buffer.tensor_shape),)
    for count in [buffer._shard_over] if buffer._shard_over else range(size, 0, -1):
        if size % count == 0 and _shard_shape(storage.shape, count) == entry:
            return count
    raise ValueError(
        f"Entries of shape {buffer.tensor_shape} cannot be the shards of a variable of shape {storage.shape} "
        f"in groups of {size} replicas. Make the buffer with popxl.replica_sharded_buffer."
    )
