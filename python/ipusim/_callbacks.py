"""Python functions that the library calls, and that report a failure with a message."""

import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from ._errors import Error, hold_cause
from ._library import Pointer, ffi

_last = threading.local()  # keeps a message alive until the library has copied it


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    own = next((frame for frame in frames if not _is_ours(frame.filename)), None)
    return f"{text} ({own.filename}:{own.lineno})" if own else text


def _is_ours(filename: str) -> bool:
    return Path(filename).parent.name in ("ipusim", "poptorch")


def _fail(_kind: type, error: BaseException, trace: TracebackType | None) -> Pointer:
    error = error.with_traceback(trace)
    message = _describe(error).replace("\0", " ").encode("utf-8", "backslashreplace")
    hold_cause(error, message.decode())
    _last.message = ffi.new("char[]", message)
    return _last.message


_UNDESCRIBED = ffi.new("char[]", b"it raised an exception")


def fallible(kind: str, function: Callable[..., None]) -> Pointer:
    """A C function of this kind. If `function` raises, that becomes the cause of the library's error."""

    def call(*arguments: object) -> Pointer:
        function(*arguments)
        return ffi.NULL

    return ffi.callback(kind, call, error=_UNDESCRIBED, onerror=_fail)
