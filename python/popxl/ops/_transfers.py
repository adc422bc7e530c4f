"""Moving tensors to and from the host, streaming memory, other IPUs and I/O tiles."""

import operator
from typing import Literal

from ipusim import Error
from ipusim._library import Pointer, encode, lib
from popxl import dtypes
from popxl._build import apply, shared, user_op, write
from popxl.context import gcg, get_current_context, ipu
from popxl.graph import Graph
from popxl.remote_buffer import RemoteBuffer
from popxl.streams import DeviceToHostStream, HostToDeviceStream, Stream
from popxl.tensor import Constant, Tensor, constant


def _check_stream(stream: Stream, kind: type[Stream]) -> None:
    if not isinstance(stream, kind):
        raise TypeError(f"The stream must be a {kind.__name__}, not {stream!r}.")
    if stream._stream_tensor.ir is not gcg().ir:
        raise ValueError(f"The stream {stream.tensor_id} belongs to another Ir.")


@user_op
def host_load(h2d_stream: HostToDeviceStream, name: str | None = None) -> Tensor:
    """The stream's next item."""
    _check_stream(h2d_stream, HostToDeviceStream)
    graph, shape, dtype = gcg(), h2d_stream.shape, h2d_stream.dtype
    value = graph._emit(lib.ipu_host_load, encode(h2d_stream.tensor_id), dtype._code, len(shape), shape)
    graph._streams.append(h2d_stream)
    return Tensor._new(graph.ir, value, shape, dtype)._named(f"{name or h2d_stream.tensor_id}_hostload")


@user_op
def host_store(d2h_stream: DeviceToHostStream, t: Tensor) -> None:
    """Appends `t` to the stream."""
    _check_stream(d2h_stream, DeviceToHostStream)
    graph, stream_id = gcg(), d2h_stream.tensor_id
    value = graph._value_of(t)
    for what, wanted, given in (
        ("dtype", d2h_stream.dtype._on_device, t.dtype._on_device),
        ("shape", d2h_stream.shape, t.shape),
    ):
        if wanted != given:
            raise ValueError(
                f"{what} of stream {stream_id} `{wanted}` does not match {what} of provided tensor `{given}`"
            )
    graph._emit(lib.ipu_host_store, encode(stream_id), value)
    graph._streams.append(d2h_stream)


def _index(offset: int | Tensor) -> Pointer:
    if isinstance(offset, Tensor):
        return gcg()._value_of(offset)
    if not 0 <= operator.index(offset) < 2**32:
        raise ValueError(f"The offset {offset} is out of range for any remote buffer.")
    return constant(offset, dtypes.uint32, "offset")._value


@user_op
def remote_load(remote_buffer: RemoteBuffer, offset: int | Tensor, name: str | None = None) -> Tensor:
    """Entry `offset` of the buffer."""
    graph = gcg()
    loaded = graph.ir._tensor(graph._emit(lib.ipu_remote_load, remote_buffer._use(), _index(offset)))
    loaded._meta_shape = tuple(remote_buffer.meta_shape)
    return loaded._named(f"{name or remote_buffer._name}_remote_loaded")


@user_op
def remote_load_(remote_buffer: RemoteBuffer, offset: int | Tensor, t: Tensor) -> Tensor:
    """Overwrites `t` with entry `offset` of the buffer."""
    remote_buffer.validate_tensor_matches_buffer(gcg()._require(t))
    t._meta_shape = tuple(remote_buffer.meta_shape)
    return write(t, remote_load(remote_buffer, offset))


@user_op
def remote_store(remote_buffer: RemoteBuffer, offset: int | Tensor, t: Tensor) -> None:
    """Overwrites entry `offset` of the buffer with `t`."""
    value = gcg()._value_of(t)
    remote_buffer.validate_tensor_matches_buffer(t)
    gcg()._emit(lib.ipu_remote_store, remote_buffer._use(), _index(offset), value)


@user_op
def ipu_copy(t: Tensor, destination: int, source: int | None = None) -> Tensor:
    """A copy on another IPU. `source` is needed for a tensor that no op has made or used yet."""
    graph = gcg()
    origin = graph._require(t)._ipu
    if source is None and origin < 0:
        raise ValueError(
            f'Could not infer the ipu for Tensor to be copied "{t}". Please specify `source` for this copy.'
        )
    if source not in (None, origin) and origin >= 0 and not isinstance(t, Constant):
        raise Error(f"cannot copy {t} from IPU {source}: it is on IPU {origin}")
    with ipu(origin if source is None else source):
        placed = t if source in (None, origin) else shared(apply("identity", t))
        copy = graph.ir._tensor(graph._emit(lib.ipu_copy_to_ipu, graph._value_of(placed), destination))
    copy._meta_shape = t.meta_shape
    return copy._named(f"{t.name}_c{destination}")


@user_op
def io_tile_copy(t: Tensor) -> Tensor:
    """A copy on the I/O tiles of a tensor on the compute tiles, or the reverse.

    If `t` is on neither yet, the copy is on the tiles of the enclosing block.
    """
    context = get_current_context()
    is_placed = gcg()._require(t)._ipu >= 0
    to_io_tiles = t.tile_set == "compute" if is_placed else context.io_tile_set
    with ipu(t.ipu if is_placed else context.ipu_id), context._changed("io_tile_set", to_io_tiles):
        return apply("io_tile_copy", t)._named(f"{t.name}_iotilecopy")


def remote_code_load(graph: Graph, destination: Literal["executable", "compute_buffer", "io_buffer"]) -> None:
    """On hardware, fetches a graph's code from streaming memory. Here code stays on the tiles."""
    if graph == gcg():
        raise ValueError(
            f"The remote_code_load op cannot load the code that is running it: call it outside graph "
            f"{graph.id}."
        )
    if destination != "executable":
        raise NotImplementedError(f"remote_code_load can load only to 'executable', not to {destination!r}.")
    graph.ir._options._use_unmodelled("remote_code_load")
