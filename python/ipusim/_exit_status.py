"""Under `ipusim run`, a script that dies of a program that does not fit has the command's status for that."""

import os
import sys
from types import TracebackType

_DOES_NOT_FIT = 3


def watch_for(misfit: type[BaseException]) -> None:
    """Call this as late as can be, so that it wraps any hook of the script's own."""
    earlier = sys.excepthook
    if (
        os.environ.get("IPUSIM_COMMAND_PID") != str(os.getpid())
        or getattr(earlier, "__module__", "") == __name__
    ):
        return

    def report_and_exit(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        earlier(kind, error, trace)
        if isinstance(error, misfit):
            sys.exit(_DOES_NOT_FIT)

    sys.excepthook = report_and_exit
