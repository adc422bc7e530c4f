"""The library's statuses as exceptions."""

import threading
from collections.abc import Callable, Iterable
from types import TracebackType

from . import _exit_status
from ._library import Pointer, decode, encode, ffi, lib


class Error(RuntimeError):
    """A model, an input or an option is wrong or unsupported, or a run failed."""

    __module__ = "ipusim"


class DoesNotFitError(Error):
    """The program needs more tile memory than the target has."""

    __module__ = "ipusim"


class OverBudgetError(Error):
    """The program takes more cycles or tile memory than a budget allows."""

    __module__ = "ipusim"


class NotModelledWarning(UserWarning):
    """A setting is accepted, but does not do here what it does on hardware."""

    __module__ = "ipusim"


# The vendor's exceptions. Its popart_exception is Error itself.


class OutOfMemoryException(DoesNotFitError):
    _profile_path = ""

    def getProfilePath(self) -> str:
        """Empty unless a profile was asked for."""
        return self._profile_path

    def getSummaryReport(self) -> str:
        return str(self)


class popart_internal_exception(Error):
    pass


class popart_runtime_error(Error):
    pass


class poplibs_exception(Error):
    pass


class poplar_exception(Error):
    pass


class poplar_runtime_error(poplar_exception):
    pass


class poplar_application_runtime_error(poplar_runtime_error):
    pass


class poplar_system_runtime_error(poplar_runtime_error):
    pass


class poplar_recoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unrecoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unknown_runtime_error(poplar_system_runtime_error):
    pass


_held = threading.local()
_EXCESSES: dict[int, type[Error]] = {
    lib.IPU_DOES_NOT_FIT: DoesNotFitError,
    lib.IPU_OVER_BUDGET: OverBudgetError,
}


def suggestion(typed: object, words: Iterable[str]) -> str:
    """To follow a misspelt name in a message. Empty if no word is near."""
    text = str(typed).encode("utf-8", "replace")
    offered, nearest = [ffi.new("char[]", encode(word)) for word in words], ffi.NULL
    for word in offered:
        nearest = lib.ipu_nearer_word(text, len(text), nearest, word)
    return f" (did you mean '{decode(nearest)}'?)" if nearest else ""


def hold_cause(error: BaseException, message: str) -> None:
    """An exception cannot cross C. `check` attaches it to the failure whose text has `message`."""
    _held.cause = error, message


def check(status: Pointer, failure: type[Error] = Error) -> None:
    """Frees a status, and raises it if it is a failure."""
    if status == ffi.NULL:
        return
    kind = _EXCESSES.get(lib.ipu_status_code(status), failure)
    message = ffi.string(lib.ipu_status_message(status)).decode("utf-8", "backslashreplace")
    lib.ipu_status_free(status)
    cause, cause_message = vars(_held).pop("cause", (None, ""))
    if cause is not None and cause_message in message:
        if not isinstance(cause, Exception):  # such as Ctrl-C
            raise cause
        raise kind(message) from cause
    if kind in _EXCESSES.values():
        _exit_status.watch_for(*_EXCESSES.values())
    raise kind(message)


def go_on(*_unused: object) -> bool:
    """Entering any Python function runs pending signal handlers, so Ctrl-C raises here."""
    return True


def cancelling_callback(
    kind: str, function: Callable[..., bool], hold: Callable[[BaseException], None]
) -> Pointer:
    """An exception cannot cross C: the callback returns false instead, and gives it to `hold`."""

    def on_error(_kind: type, error: BaseException, traceback: TracebackType | None) -> None:
        hold(error.with_traceback(traceback))

    return ffi.callback(kind, function, error=False, onerror=on_error)


_GO_ON = cancelling_callback("ipu_go_on_fn", go_on, lambda error: setattr(_held, "interruption", error))


def call_interruptibly(function: Callable[..., Pointer], *arguments: object) -> None:
    """As `check(function(*arguments))`, but Ctrl-C stops it, and spoils whatever it was changing."""
    try:
        lib.ipu_cancel_unless(_GO_ON, ffi.NULL)
        status = function(*arguments)
    finally:
        lib.ipu_cancel_unless(ffi.NULL, ffi.NULL)
        interruption = vars(_held).pop("interruption", None)
    if interruption is not None:
        lib.ipu_status_free(status)
        raise interruption
    check(status)


def create(kind: str, function: Callable[..., Pointer], *arguments: object) -> Pointer:
    """Calls a function whose last parameter receives a new `kind`, such as "ipu_session".

    The handle is destroyed when it is collected, or at the end of a `with` block.
    """
    out = ffi.new(f"{kind} **")
    try:
        call_interruptibly(function, *arguments, out)
    finally:  # Ctrl-C may come when it has just been made
        handle = ffi.gc(out[0], getattr(lib, f"{kind}_destroy"))
    return handle
