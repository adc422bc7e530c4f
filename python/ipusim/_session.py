"""A compiled program, loaded on a device."""

import json
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _budget, _timing
from ._arrays import Array
from ._errors import Error, cancelling_callback, check, create, go_on
from ._library import Pointer, decode, encode, ffi, lib
from ._options import Options
from ._report import FILE_NAME, Report, open_report
from ._turns import Turns


class Stream(NamedTuple):
    name: str
    is_output: bool
    dtype: np.dtype[Any]  # on the device
    item_bytes: int
    is_used: bool


def _flush_last_profile(handle: Pointer, lock: Turns) -> None:
    with lock.for_tidying() as is_free:
        if is_free:
            check(lib.ipu_session_flush_profile(handle))


class Session:
    """Threads that share one take turns. It keeps alive all the memory that the library borrows."""

    def __init__(self, module: Pointer, options: Options) -> None:
        with options.for_new_session() as handle:
            self._handle = create("ipu_session", lib.ipu_session_create, module, handle)
            profile_folder = options.get("profile")
        self._lock = Turns("this session")
        self._is_running = False
        self._raised: list[BaseException] = []
        self._progress = self._callback("ipu_progress_fn", go_on)
        self._bound: dict[Stream, Pointer] = {}
        self._timed: dict[Stream, Pointer] = {}
        self._attached: dict[tuple[str, int], Pointer] = {}
        self._kept: list[object] = []
        self.streams = {(stream.name, stream.is_output): stream for stream in self._list_streams()}
        if options.profile_folder:
            self._call(lib.ipu_session_save_profile, encode(profile_folder))
            weakref.finalize(self, _flush_last_profile, self._handle, self._lock)
        self._budget = _budget.Budget.of(options)
        _timing.watch(self, self._handle, self._lock)
        _budget.enforce(self._handle, self._budget, has_run=False)

    def _list_streams(self) -> Iterator[Stream]:
        info, index = ffi.new("ipu_stream_info *"), 0
        while lib.ipu_session_stream_at(self._handle, index, info):
            dtype = _arrays.DTYPES[info.dtype]
            yield Stream(decode(info.name), bool(info.is_output), dtype, info.item_bytes, info.run_items > 0)
            index += 1

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other threads out. A run's own callbacks and signal handlers are refused."""
        with self._lock:
            if self._is_running:
                raise Error("a session cannot be used from a callback or signal handler while it runs")
            yield

    def _call(self, function: Callable[..., Pointer], *arguments: object) -> None:
        with self.turn():
            check(function(self._handle, *arguments))

    def _callback(self, kind: str, function: Callable[..., bool]) -> Pointer:
        """An exception cancels the run, and is raised again afterwards."""
        return cancelling_callback(kind, function, self._raised.append)

    def keep(self, needed: object) -> None:
        """For as long as this lasts, as a host function that it calls must."""
        self._kept.append(needed)

    def set_input(self, stream: str, tensor: Array) -> None:
        self._call(lib.ipu_session_set_input, encode(stream), *_arrays.to_c(tensor))

    def bind(self, stream: Stream, array: Array, items: int) -> None:
        """Runs use `array` itself, which is row-major and of the stream's dtype."""
        if array.nbytes != items * stream.item_bytes:
            raise Error(f"stream '{stream.name}': {array.nbytes} bytes are not {items} of its items")
        data = ffi.from_buffer(array, require_writable=stream.is_output)
        self._call(lib.ipu_session_bind_stream, encode(stream.name), stream.is_output, data, items)
        self._bound[stream] = data

    def time(self, stream: Stream, items: int) -> Array:
        """An array in which runs leave the modelled seconds at which each item's transfer starts and ends."""
        seconds = np.zeros((items, 2))
        data = ffi.from_buffer("double[]", seconds)
        self._call(lib.ipu_session_time_stream, encode(stream.name), stream.is_output, data, items)
        self._timed[stream] = data
        return seconds

    def unbind(self, stream: Stream) -> None:
        self._call(lib.ipu_session_bind_stream, encode(stream.name), stream.is_output, ffi.NULL, 0)
        self._bound.pop(stream, None)

    def listen(self, stream: Stream, listener: Callable[[int, Array], None]) -> None:
        """Calls `listener` with the replica and a flat copy of each item of an output."""

        def receive(_context: Pointer, replica: int, item: Pointer) -> bool:
            listener(replica, np.frombuffer(bytearray(ffi.buffer(item, stream.item_bytes)), stream.dtype))
            return True

        callback = self._callback("ipu_stream_fn", receive)
        self._call(lib.ipu_session_bind_callback, encode(stream.name), True, callback, ffi.NULL)
        self._bound[stream] = callback

    def feed(self, stream: Stream, source: Callable[[int], Array]) -> None:
        """Calls `source` with the replica for each item of an input, row-major and of the stream's dtype."""

        def send(_context: Pointer, replica: int, item: Pointer) -> bool:
            ffi.buffer(item, stream.item_bytes)[:] = source(replica).tobytes()
            return True

        callback = self._callback("ipu_stream_fn", send)
        self._call(lib.ipu_session_bind_callback, encode(stream.name), False, callback, ffi.NULL)
        self._bound[stream] = callback

    def attach_schedule(self, schedule: Pointer) -> None:
        with self.turn():
            self._attached["", -1] = schedule
            check(lib.ipu_schedule_attach(schedule, self._handle))

    def attach(self, name: str, entry: int, array: Array, pieces: Sequence[int]) -> None:
        """As ipu_session_attach. `pieces` has a number for each replica."""
        data = ffi.from_buffer(array)
        self._call(
            lib.ipu_session_attach,
            encode(name),
            entry,
            data,
            array.nbytes,
            list(pieces),
            array.flags.writeable,
        )
        self._attached[name, entry] = data

    def read(self, name: str, replica: int, array: Array) -> None:
        data = ffi.from_buffer(array, require_writable=True)
        self._call(lib.ipu_session_read, encode(name), replica, data, array.nbytes)

    def upload(self, name: str, entry: int) -> None:
        self._call(lib.ipu_session_upload, encode(name), entry)

    def download(self, name: str, entry: int) -> None:
        self._call(lib.ipu_session_download, encode(name), entry)

    def run(self, failure: type[Error] = Error) -> None:
        with self.turn():
            try:
                self._is_running = True
                status = lib.ipu_session_run(self._handle, self._progress, ffi.NULL)
            finally:
                self._is_running = False
            if self._raised:
                lib.ipu_status_free(status)
                del self._raised[1:]
                raise self._raised.pop()
            check(status, failure)
            _budget.enforce(self._handle, self._budget, has_run=True)

    def seed_rounding(self, seed: int) -> None:
        with self.turn():
            lib.ipu_session_seed_rounding(self._handle, seed)

    def output(self, stream: str) -> Array:
        outs = [ffi.new(kind) for kind in ("ipu_dtype *", "int *", "const int64_t **", "const void **")]
        with self.turn():
            self._call(lib.ipu_session_output, encode(stream), *outs)
            return _arrays.from_c(*(out[0] for out in outs))

    def name_run(self, name: str) -> None:
        self._call(lib.ipu_session_name_run, encode(name))

    def report(self) -> Report:
        self.flush_profile()
        with tempfile.TemporaryDirectory() as folder:
            self._call(lib.ipu_session_save_profile, encode(folder))
            return open_report(Path(folder, FILE_NAME))

    def flush_profile(self) -> None:
        self._call(lib.ipu_session_flush_profile)

    def profile(self) -> dict[str, Any]:
        with self.turn(), create("ipu_profile", lib.ipu_session_profile, self._handle) as handle:
            text = ffi.string(lib.ipu_profile_json(handle)).decode("utf-8", "replace")
        profile: dict[str, Any] = json.loads(text)
        return profile
