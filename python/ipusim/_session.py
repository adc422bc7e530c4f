"""A compiled program, loaded on a device."""

import json
from types import TracebackType
from typing import Any

from . import _arrays
from ._arrays import Array
from ._errors import check, create
from ._library import Pointer, encode, ffi, lib
from ._options import Options


def _keep_running(_context: Pointer, _fraction_done: float) -> bool:
    """Entering any Python function runs pending signal handlers, so Ctrl-C raises here."""
    return True


class Session:
    """Use from one thread at a time."""

    def __init__(self, module: Pointer, options: Options) -> None:
        self._handle = create("ipu_session", lib.ipu_session_create, module, options.handle)

    def set_input(self, stream: str, tensor: Array) -> None:
        check(lib.ipu_session_set_input(self._handle, encode(stream), *_arrays.to_c(tensor)))

    def run(self) -> None:
        raised: list[BaseException] = []

        def hold(_kind: type, error: BaseException, _traceback: TracebackType | None) -> None:
            raised.append(error)

        # An exception cannot cross C: it cancels the run, and is raised again afterwards.
        progress = ffi.callback("ipu_progress_fn", _keep_running, error=False, onerror=hold)
        status = lib.ipu_session_run(self._handle, progress, ffi.NULL)
        if raised:
            lib.ipu_status_free(status)
            raise raised.pop()
        check(status)

    def output(self, stream: str) -> Array:
        outs = [ffi.new(kind) for kind in ("ipu_dtype *", "int *", "const int64_t **", "const void **")]
        check(lib.ipu_session_output(self._handle, encode(stream), *outs))
        return _arrays.from_c(*(out[0] for out in outs))

    def profile(self) -> dict[str, Any]:
        with create("ipu_profile", lib.ipu_session_profile, self._handle) as handle:
            text = ffi.string(lib.ipu_profile_json(handle)).decode("utf-8", "replace")
        profile: dict[str, Any] = json.loads(text)
        return profile
