"""Tensors, and the inputs, outputs and constants of graphs."""

from __future__ import annotations

import importlib
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np

from ipusim._arrays import Array, check_fits
from ipusim._library import Pointer, decode, encode, ffi, lib

from . import dtypes
from ._operators import Operators
from .context import gcg
from .errors import UndefinedValue
from .tensorlocation import ReplicatedTensorSharding, TensorLocation, TensorStorage
from .utils import to_numpy

if TYPE_CHECKING:
    from ._storage import Storage
    from .graph import Graph
    from .ir import Ir
    from .replica_grouping import ReplicaGrouping

ScalarType: TypeAlias = int | float | bool
HostTensor: TypeAlias = Array | Iterable[Any]  # PyTorch's tensors are iterable
HostScalarTensor: TypeAlias = ScalarType | HostTensor
host_tensor_types = (np.ndarray, Iterable)

_Shape: TypeAlias = tuple[int, ...]
_Kind = TypeVar("_Kind", bound="Tensor")


def _as_shape(extents: Iterable[int]) -> _Shape:
    return tuple(map(operator.index, extents))


class TensorSpec(Mapping[str, Any]):
    """A tensor's type, which can stand for it in `Ir.create_graph`. It unpacks with `**`."""

    def __init__(self, shape: _Shape, dtype: dtypes.dtype, meta_shape: _Shape = ()) -> None:
        self.shape = shape
        self.dtype = dtype
        self.meta_shape = meta_shape

    def to_tuple(self) -> tuple[_Shape, dtypes.dtype, _Shape]:
        return self.shape, self.dtype, self.meta_shape

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(("shape", "dtype", "meta_shape"), self.to_tuple(), strict=True))

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_tuple())

    def __hash__(self) -> int:
        return hash((tuple(self.shape), self.dtype))

    def __repr__(self) -> str:
        return f"TensorSpec({', '.join(f'{key}={value}' for key, value in self.items())})"


class Tensor(Operators):
    """A value in a graph. There is one object for each, so `==` means the same tensor."""

    _ir: Ir
    _value: Pointer  # NULL for what is not on the device: a stream or a remote variable
    _shape: _Shape
    _dtype: dtypes.dtype
    _meta_shape: _Shape = ()
    _has_no_ipu = False  # made under `ipu(None)`
    _name: str | None = None  # chosen when it is first needed

    def __init__(self) -> None:
        raise RuntimeError("popxl.Tensor cannot be constructed directly.")

    @classmethod
    def _new(cls: type[_Kind], ir: Ir, value: Pointer, shape: _Shape, dtype: dtypes.dtype) -> _Kind:
        new = object.__new__(cls)
        new._ir, new._value, new._shape, new._dtype = ir, value, shape, dtype
        if value:
            ir._tensors[value] = new
        return new

    @classmethod
    def _off_device(cls: type[_Kind], ir: Ir, name: str, shape: _Shape, dtype: dtypes.dtype) -> _Kind:
        new = cls._new(ir, ffi.NULL, shape, dtype)
        ir._off_device.append(new)
        return new._named(name)

    def _named(self: _Kind, name: str) -> _Kind:
        """Names this tensor within the current name scopes, with a suffix if that name is taken."""
        return self._set_name(self._graph._claim_name(name))

    def _set_name(self: _Kind, name: str) -> _Kind:
        self._name = name
        if self._value:
            lib.ipu_value_set_name(self._value, encode(name))
        return self

    @property
    def _graph(self) -> Graph:
        return self._ir._graph(lib.ipu_value_graph(self._value)) if self._value else self._ir.main_graph

    @property
    def ir(self) -> Ir:
        return self._ir

    @property
    def name(self) -> str:
        """Unique within the tensor's graph."""
        if self._name is None:
            given, node = lib.ipu_value_name(self._value), lib.ipu_value_producer(self._value)
            wanted = decode(given) if given else f"{decode(lib.ipu_node_op(node))}_out" if node else "input"
            self._set_name(self._graph._claim_name(wanted, scoped=False))
        return str(self._name)

    @property
    def scope(self) -> str:
        """The name of the tensor's graph."""
        return self._graph.name

    @property
    def id(self) -> str:
        """The scope and the name: unique within the Ir."""
        return f"{self.scope}/{self.name}" if self.scope else self.name

    @property
    def dtype(self) -> dtypes.dtype:
        return self._dtype

    @property
    def shape(self) -> _Shape:
        return self._shape

    @property
    def meta_shape(self) -> _Shape:
        """For one replica's shard, the shape of the whole. Otherwise empty."""
        return self._meta_shape

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self._shape, self._dtype, self._meta_shape)

    @property
    def rank(self) -> int:
        return len(self._shape)

    @property
    def nelms(self) -> int:
        return math.prod(self._shape)

    def strides(self, shape: Iterable[int] | None = None) -> _Shape:
        """In bytes, for a row-major array of this dtype."""
        extents = self._shape if shape is None else tuple(shape)
        item_bytes = self._dtype.as_numpy().itemsize
        return tuple(item_bytes * math.prod(extents[axis + 1 :]) for axis in range(len(extents)))

    @property
    def location_info(self) -> TensorLocation:
        is_sharded = self._meta_shape or (isinstance(self, Variable) and self._storage.shard_count > 1)
        return TensorLocation(
            TensorStorage.OnChip if self._value else TensorStorage.OffChip,
            ReplicatedTensorSharding.On if is_sharded else ReplicatedTensorSharding.Off,
        )

    @property
    def _ipu(self) -> int:
        """-1 until something decides it."""
        return int(lib.ipu_value_ipu(self._value)) if self._value and not self._has_no_ipu else -1

    @property
    def ipu(self) -> int:
        if self._ipu < 0:
            raise UndefinedValue("Tensor's IPU is undefined.")
        return self._ipu

    @property
    def tile_set(self) -> Literal["compute", "io"]:
        if self._ipu < 0:
            raise UndefinedValue("Tensor's tile set is undefined.")
        return "io" if lib.ipu_value_is_on_io_tiles(self._value) else "compute"

    @property
    def in_sync_with_ipu(self) -> bool:
        """False for a variable whose host data a run has outdated."""
        return not isinstance(self, Variable) or self._ir._host_is_current

    def _ensure_tensor(
        self, value: TensorLike, dtype: dtypes.dtype | None = None, raise_on_empty: bool = True
    ) -> Tensor:
        """`value`, or a constant of it, by default of this tensor's dtype."""
        if isinstance(value, Tensor):
            return value
        made = constant(value, dtype or self._dtype)
        if raise_on_empty and made.nelms == 0:
            raise ValueError(f"The value has 0 elements. If you mean that, make it a constant: {value!r}")
        return made

    def __len__(self) -> int:
        if not self._shape:
            raise ValueError("Tensor is a scalar and doesn't have a length.")
        return self._shape[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.id} {self._dtype} {self._shape}]"

    def __deepcopy__(self, memo: object = None) -> Tensor:
        return self

    __copy__ = __deepcopy__


TensorLike: TypeAlias = Tensor | HostScalarTensor

# As a parameter's annotation: what the graph writes to that input reaches the caller's tensor.
TensorByRef: TypeAlias = Annotated[Tensor, "by reference"]


class _Stored(Tensor):
    def copy_to_ipu(self, dst: int, src: int | None = None) -> Tensor:
        return super().copy_to_ipu(dst, src)


class Constant(_Stored):
    """A tensor whose contents are part of the program."""

    _data: Array


class Variable(_Stored):
    """A tensor that lasts from run to run, and that the host can read and write."""

    _storage: Storage

    @property
    def _memmap_arr(self) -> Array | None:
        return self._storage.array if isinstance(self._storage.array, np.memmap) else None

    @property
    def replica_grouping(self) -> ReplicaGrouping:
        return self._storage.grouping

    @property
    def retrieval_mode(self) -> str:
        return self._storage.retrieval_mode

    @property
    def shape_on_replica(self) -> _Shape:
        return self._shape

    @property
    def shape_on_host(self) -> _Shape:
        """With a first axis for the replica groups, if there are several."""
        return tuple(self._storage.array.shape)


def constant(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Constant:
    """Adds a copy of `data` to the current graph. `popxl.utils.to_numpy` explains the conversion."""
    graph = gcg()
    array = np.asarray(to_numpy(data, dtype, downcast, True, log2_scale, nan_on_overflow))
    found = dtypes.dtype.as_dtype(array.dtype)
    if dtype is None and found in (dtypes.float8_143, dtypes.float8_152):
        raise TypeError("Please explicitly set the data type of a float8 constant.")
    check_fits("the data", array, found._on_device.as_numpy())
    narrow = array.astype(found._on_device.as_numpy(), copy=False)
    value = graph._emit(lib.ipu_constant, found._code, array.ndim, array.shape, ffi.from_buffer(narrow))
    made = Constant._new(graph.ir, value, array.shape, found)._named(name or "t")
    made._data = array
    return made


def graph_input(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    name: str | None = None,
    by_ref: bool = False,
    meta_shape: Iterable[int] | None = None,
) -> Tensor:
    """Adds a last input to the current graph. With `by_ref`, writes to it reach the caller's tensor."""
    graph, shape, dtype = gcg(), _as_shape(shape), dtypes._checked(dtype)
    if graph is graph.main_graph:  # allowed, but nothing can pass it, so using it is an error
        return Tensor._off_device(graph.ir, name or "t", shape, dtype)
    value = graph._emit(lib.ipu_graph_add_parameter, dtype._code, len(shape), shape)
    made = Tensor._new(graph.ir, value, shape, dtype)._named(name or "t")
    made._meta_shape = _as_shape(meta_shape or ())
    if by_ref:
        graph._set_by_reference(made)
    return made


def graph_output(t: Tensor) -> None:
    """Makes `t` the last output of the current graph."""
    graph = gcg()
    graph._emit(lib.ipu_graph_add_result, graph._value_of(t, "t"))


def __getattr__(name: str) -> Any:
    # Programs import the makers of variables from here, and their own module imports this one.
    if name.endswith(("variable", "sharded_buffer")):
        return getattr(importlib.import_module("popxl._variables"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
