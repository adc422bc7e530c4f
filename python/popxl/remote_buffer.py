"""Buffers in streaming memory."""

import operator

from ipusim._library import encode, lib

from .context import get_current_context
from .dtypes import dtype
from .tensor import Tensor, _as_shape


def _checked(entries: int) -> int:
    if operator.index(entries) < 1:
        raise ValueError(f"Entries must be a non-zero, positive integer. Got {entries}")
    return int(entries)


class RemoteBuffer:
    """`entries` tensors of one shape and dtype, which each replica has for itself.

    If they are shards, `meta_shape` is the shape of the whole.
    """

    def __init__(self, tensor_shape: tuple[int, ...], tensor_dtype: dtype, entries: int) -> None:
        self._entries = _checked(entries)
        self._ir = ir = get_current_context().ir
        self._shape, self._dtype = _as_shape(tensor_shape), tensor_dtype
        self._id = len(ir._remote_buffers) + 1
        self._name = ir.main_graph._claim_name(f"remote_buffer_{self._id}", scoped=False)
        self._shard_over: int | None = None
        self.meta_shape: tuple[int, ...] = ()
        self._handle = ir.main_graph._emit(
            lambda _: lib.ipu_module_add_remote_buffer(
                ir._module, encode(self._name), entries, tensor_dtype._code, len(self._shape), self._shape
            )
        )
        ir._remote_buffers.append(self)

    @property
    def remote_buffer_id(self) -> int:
        return self._id

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def tensor_dtype(self) -> dtype:
        return self._dtype

    @property
    def entries(self) -> int:
        """This can be changed until there is a Session."""
        return self._entries

    @entries.setter
    def entries(self, entries: int) -> None:
        lib.ipu_remote_buffer_resize(self._handle, _checked(entries))
        self._ir._check()
        self._entries = int(entries)

    def validate_tensor_matches_buffer(self, t: Tensor, num_shards: int = 1) -> None:
        """Raises ValueError unless `t` is like an entry or, given several shards, like their whole."""
        self._check_holds(t.id, t.shape, t.dtype, self._shape if num_shards == 1 else self.meta_shape)

    def _check_holds(self, name: str, shape: tuple[int, ...], dtype: dtype, wanted: tuple[int, ...]) -> None:
        if shape != tuple(wanted) or dtype._on_device is not self._dtype._on_device:
            raise ValueError(
                f"Tensor {name} does not match buffer.\n"
                f"Existing remote buffer has shape={wanted} and dtype={self._dtype}.\n"
                f"The tensor has shape={shape}, dtype={dtype}."
            )


def remote_buffer(tensor_shape: tuple[int, ...], tensor_dtype: dtype, entries: int = 1) -> RemoteBuffer:
    """Adds a buffer to the Ir that is being built."""
    return RemoteBuffer(tensor_shape, tensor_dtype, entries)
