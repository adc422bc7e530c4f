"""A schedule, which turns a model's forward pass into a whole program, and the tensors that it keeps."""

import enum
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arrays import DTYPES, Array
from ._attributes import attribute_fields
from ._errors import Error, call_interruptibly, check, create
from ._fit import Source
from ._library import Pointer, decode, encode, ffi, lib
from ._options import Options
from ._session import Session

_WORD = 2**32


class Role(enum.IntEnum):
    WEIGHT = lib.IPU_ROLE_WEIGHT
    OPTIMIZER_STATE = lib.IPU_ROLE_OPTIMIZER_STATE
    ACCUMULATOR = lib.IPU_ROLE_ACCUMULATOR
    HYPERPARAMETER = lib.IPU_ROLE_HYPERPARAMETER
    SEED = lib.IPU_ROLE_SEED
    INPUT = lib.IPU_ROLE_INPUT


class TensorType(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Kept:
    """A tensor that lasts from run to run. `host` has a first axis for its groups of replicas."""

    def __init__(self, info: Pointer, owner: Pointer, index: int) -> None:
        self.name = decode(info.name)
        self.role = Role(info.role)
        self.type = TensorType(DTYPES[info.dtype], tuple(info.dims[axis] for axis in range(info.rank)))
        self.is_sharded = bool(info.is_sharded)
        self._entry = info.entry
        self._owner, self._index = owner, index  # of the memory
        raw = np.frombuffer(ffi.buffer(info.data, info.groups * info.group_bytes), np.uint8)
        rows = raw.reshape(info.groups, info.group_bytes).view(self.type.dtype)
        self._home = rows[:, : math.prod(self.type.shape)].reshape(info.groups, *self.type.shape)

    @functools.cached_property
    def host(self) -> Array:
        """Runs work on the home of a tensor that is off the chip, so the host needs a copy of its own."""
        return self._home if self._entry < 0 else self._home.copy()

    @property
    def size(self) -> int:
        return self._home.size

    def forget_host(self) -> None:
        """Frees the host's value, which is undefined until it is next written or downloaded."""
        if self._entry < 0:
            lib.ipu_schedule_clear_home(self._owner, self._index)
        else:
            vars(self).pop("host", None)

    def upload(self, session: Session) -> None:
        with session.turn():
            if self.host is not self._home:
                self._home[...] = self.host
            session.upload(self.name, self._entry)

    def download(self, session: Session) -> None:
        with session.turn():
            session.download(self.name, self._entry)
            if self.host is not self._home:
                self.host[...] = self._home

    def fetch(self, session: Session) -> Array:
        """The device's value. The host's stays as it is."""
        before = self.host.copy()
        self.download(session)
        value, self.host[...] = self.host.copy(), before
        return value


class Schedule:
    """Set it up, build it, then attach it to a session of `program`."""

    def __init__(self) -> None:
        self.handle = create("ipu_schedule", lib.ipu_schedule_create)
        self.program: Pointer = ffi.NULL
        self.kept: dict[str, Kept] = {}
        self._model: Pointer = ffi.NULL
        self._owner: object = None

    def set(
        self, name: str, value: float | Sequence[int], tensor: str | None = None, source: str = ""
    ) -> None:
        """An error starts with `source`, which is the user's name for the setting."""
        keep: list[Pointer] = []
        setting = ffi.new("ipu_attr *", attribute_fields(name, value, keep))
        try:
            check(lib.ipu_schedule_set(self.handle, ffi.NULL if tensor is None else encode(tensor), setting))
        except Error as error:
            raise Error(f"{source}: {error}" if source else str(error)) from None

    def set_loss(self, tensor: str | None) -> None:
        """None is the one that the model marks."""
        check(lib.ipu_schedule_set_loss(self.handle, ffi.NULL if tensor is None else encode(tensor)))

    def add_anchor(self, tensor: str, kind: int, period: int = 1) -> None:
        check(lib.ipu_schedule_add_anchor(self.handle, encode(tensor), kind, period))

    def build(self, model: Pointer, options: Options, owner: object = None) -> None:
        """`owner` is kept alive, for a model that borrows its weights."""
        self._model, self._owner = model, owner
        out = ffi.new("const ipu_module **")
        call_interruptibly(lib.ipu_schedule_build, self.handle, model, options.handle, out)
        self.program = out[0]
        self.kept = {kept.name: kept for kept in self._list_kept()}

    def source(self, front_end: int, layers: Sequence[tuple[str, int]] = ()) -> Source:
        return Source(front_end, self._model, self.handle, layers)

    def _list_kept(self) -> Iterator[Kept]:
        index = 0
        while info := lib.ipu_schedule_kept(self.handle, index):
            yield Kept(info, self.handle, index)
            index += 1

    def with_roles(self, *roles: Role) -> list[Kept]:
        return [kept for kept in self.kept.values() if kept.role in roles]

    def fetch_seed(self, session: Session) -> int | None:
        """The one that would make the random ops go on from here. None if there are none."""
        for kept in self.with_roles(Role.SEED):
            high, low = map(int, kept.fetch(session).reshape(-1)[:2])
            return high * _WORD + low
        return None

    def upload_seed(self, session: Session, seed: int) -> None:
        for kept in self.with_roles(Role.SEED):
            kept.host[...] = divmod(seed, _WORD)
            kept.upload(session)

    def tensor_names(self) -> list[str]:
        names = (lib.ipu_schedule_tensor_name(self.handle, index) for index in itertools.count())
        return [decode(name) for name in itertools.takewhile(bool, names)]

    def type_of(self, tensor: str) -> TensorType | None:
        dtype, rank, dims = ffi.new("ipu_dtype *"), ffi.new("int *"), ffi.new("const int64_t **")
        if not lib.ipu_schedule_tensor(self.handle, encode(tensor), dtype, rank, dims):
            return None
        return TensorType(DTYPES[dtype[0]], tuple(dims[0][axis] for axis in range(rank[0])))

    def attach(self, session: Session, *, copies_all: bool = True, skips: Role | None = None) -> None:
        """Gives the session the host's values, except those that it `skips`, which the caller must upload.

        Without `copies_all`, those not yet used may follow runs.
        """
        session.attach_schedule(self.handle)
        for kept in self.kept.values():
            if kept.role is skips:
                continue
            if copies_all or "host" in vars(kept):
                kept.upload(session)
            else:
                session.upload(kept.name, kept._entry)
