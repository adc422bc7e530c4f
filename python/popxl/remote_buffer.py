"""Buffers in streaming memory."""

import operator

from ipusim._library import Pointer, encode, lib

from . import dtypes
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
        self._ir = get_current_context().ir
        self._id = len(self._ir._remote_buffers) + 1
        self._is_used = False
        self._shard_over: int | None = None
        self.meta_shape: tuple[int, ...] = ()
        self._declare(_as_shape(tensor_shape), tensor_dtype, _checked(entries))
        self._ir._remote_buffers.append(self)

    def _declare(self, shape: tuple[int, ...], dtype: dtype, entries: int) -> None:
        module, graph = self._ir._module, self._ir.main_graph
        name = graph._claim_name(f"remote_buffer_{self._id}", scoped=False)
        arguments = encode(name), entries, dtypes._checked(dtype)._code, len(shape), shape
        self._handle = graph._emit(lambda _: lib.ipu_module_add_remote_buffer(module, *arguments))
        self._name, self._shape, self._dtype, self._entries = name, shape, dtype, entries

    def _use(self) -> Pointer:
        """The engine's buffer, whose type is fixed from now on."""
        if self._ir is not get_current_context().ir:
            raise ValueError(f"The remote buffer belongs to another Ir, {self._ir}.")
        self._is_used = True
        return self._handle

    def set_remote_buffer_info(
        self, tensor_dtype: dtype, tensor_shape: tuple[int, ...], entries: int
    ) -> None:
        """Changes the buffer. Once an op or a variable has used it, only `entries` can differ."""
        shape = _as_shape(tensor_shape)
        if (shape, tensor_dtype) == (self._shape, self._dtype):
            self.entries = entries
        elif self._is_used:
            raise ValueError(f"Remote buffer {self._id} is in use, so its shape and dtype cannot change.")
        else:
            replaced = self._handle
            self._declare(shape, tensor_dtype, _checked(entries))
            lib.ipu_remote_buffer_resize(replaced, 1)  # the engine cannot remove it

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("remote_buffer_id", "tensor_shape", "tensor_dtype"):
            raise AttributeError(f"can't set attribute '{name}'")  # Python's own wording varies by version
        super().__setattr__(name, value)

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
