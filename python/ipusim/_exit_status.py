"""Under `ipusim run`, a script that dies of a program that does not fit has the command's status for that."""

import os
import sys
from types import TracebackType

_DOES_NOT_FIT = 3


def is_command() -> bool:
    """Whether this is the very process that the command became."""
    return os.environ.get("IPUSIM_COMMAND_PID") == str(os.getpid())


def watch_for(*misfits: type[BaseException]) -> None:
    """Call this as late as can be, so that it wraps any hook of the script's own."""
    earlier = sys.excepthook
    if not is_command() or getattr(earlier, "__module__", "") == __name__:
        return

    def report_and_exit(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        earlier(kind, error, trace)
        if isinstance(error, misfits):
            sys.exit(_DOES_NOT_FIT)

    sys.excepthook = report_and_exit
