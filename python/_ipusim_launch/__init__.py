"""Runs a script for `ipusim run` as Python itself would, and then says what its programs took.

This is outside the package ipusim, whose imports must wait for the script: it may first set variables that
NumPy reads.
It is imported before pytest can see it, hence PYTEST_DONT_REWRITE.
"""

import atexit
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import TracebackType

_OVER_BUDGET = 3

_has_succeeded = False


def _run_file(script: str) -> None:
    path = os.path.abspath(script)
    namespace = vars(sys.modules["__main__"])
    loader = SourceFileLoader("__main__", path)
    namespace.update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), namespace)


def _run(script: str, is_module: bool) -> None:
    if not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.path.realpath(".") if is_module else os.path.split(os.path.realpath(script))[0])
    if is_module:
        runpy._run_module_as_main(script)  # type: ignore[attr-defined]  # what -m calls
    else:
        _run_file(script)


def _hide_own_frames() -> None:
    earlier = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        while trace and trace.tb_frame.f_code.co_filename in ("<string>", __file__):
            trace = trace.tb_next
        earlier(kind, error.with_traceback(trace), trace)

    sys.excepthook = report


def _say(text: str) -> None:
    try:
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
        os.write(2, os.fsencode(text))
    except OSError:  # nobody is listening
        pass


def _close(pid: int) -> None:
    if os.getpid() != pid:
        return
    timing = sys.modules.get("ipusim._timing")
    if lines := timing and timing.closing_lines():
        _say(lines)
    elif _has_succeeded:
        _say("ipusim: warning: no IPU program was compiled in this process, so it simulated nothing\n")


def _succeed() -> None:
    global _has_succeeded
    _has_succeeded = True
    if excess := getattr(sys.modules.get("ipusim._budget"), "first_excess", ""):
        _say(f"ipusim: {excess}\n")
        sys.exit(_OVER_BUDGET)


def main() -> None:
    """The command starts this, with the arguments that tools/script.c lists."""
    kind, *sys.argv = sys.argv[1:]
    atexit.register(_close, os.getpid())  # first, so that it runs last
    try:
        _run(sys.argv[0], kind == "module")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
    except BaseException:
        _hide_own_frames()
        raise
    _succeed()
