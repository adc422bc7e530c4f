"""`ipusim estimate` and `ipusim fit` run a script up to one of its programs, report on that, and exit."""

import atexit
import dataclasses
import os
import runpy
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from . import _fit
from ._errors import DoesNotFitError, Error, OverBudgetError, check, create
from ._library import Pointer, ffi, lib
from ._options import Options

_FAILED, _DOES_NOT_FIT = 1, 3


@dataclasses.dataclass
class _Request:
    action: str
    program: int  # counted from 1
    as_json: bool
    ipus: int  # 0 leaves them to the search
    output: int  # the command's standard output
    compiled: int = 0


_request: _Request | None = None


def is_next() -> bool:
    """Whether the script will end at the next compilation, so that nothing needs values any more."""
    return _request is not None and _request.compiled + 1 == _request.program


def _say(message: object) -> None:
    print(f"ipusim: {message}", file=sys.__stderr__)


def _print(request: _Request, text: Pointer) -> None:
    with open(request.output, "wb", closefd=False) as output:
        output.write(ffi.string(text))


def _estimate(request: _Request, module: Pointer, options: Options, source: _fit.Source) -> int:
    with options.for_new_session() as handle:
        profile = create("ipu_profile", lib.ipu_estimate, module, handle)
    _print(request, (lib.ipu_profile_json if request.as_json else lib.ipu_profile_summary)(profile))
    try:
        check(lib.ipu_profile_check_fits(profile))
    except DoesNotFitError as misfit:
        if Options({}).get("allow-oom") != "true":
            _say(_fit.with_advice(misfit, source, options))
            return _DOES_NOT_FIT
        _say(f"warning: {misfit}")
    try:
        check(lib.ipu_profile_check_budget(profile, options.handle))
    except OverBudgetError as excess:
        _say(excess)
        return _DOES_NOT_FIT
    return 0


def _search(request: _Request, options: Options, source: _fit.Source) -> int:
    fit = _fit.start(source, options)
    check(lib.ipu_fit_search(fit, request.ipus))
    _print(request, (lib.ipu_fit_json if request.as_json else lib.ipu_fit_summary)(fit))
    return 0 if lib.ipu_fit_count(fit) else _DOES_NOT_FIT


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()


def _finish(report: Callable[[], int]) -> NoReturn:
    """No exception is raised, since a handler could go on without results, or save weights that are blank."""
    status = _FAILED
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for the library to finish
    try:
        _flush()
        status = report()
    except (Error, OSError) as error:
        _say(error)
    atexit._run_exitfuncs()
    try:
        _flush()
    finally:
        os._exit(status)


def before_compiling(module: Pointer, options: Options, source: _fit.Source) -> None:
    """Does not return if this is the program that was asked for."""
    request = _request
    if request is None:
        return
    if is_next() and request.action == "fit":
        _finish(lambda: _search(request, options, source))
    if is_next():
        _finish(lambda: _estimate(request, module, options, source))
    request.compiled += 1


def _run(script: str, is_module: bool) -> None:
    if not sys.flags.isolated and not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, str(Path.cwd() if is_module else Path(script).resolve().parent))
    try:
        if is_module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(str(Path(script).absolute()), run_name="__main__")
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise


def main() -> NoReturn:
    """The command starts this, with the arguments that tools/script.c lists."""
    global _request
    action, program, style, ipus, kind, *sys.argv = sys.argv[1:]
    _request = _Request(action, int(program), style == "json", int(ipus), os.dup(1))
    if _request.as_json:
        os.dup2(2, 1)
    script = sys.argv[0]
    _run(script, kind == "module")
    _say(
        f"'{script}' ended after compiling {_request.compiled} "
        f"program{'s' * (_request.compiled != 1)}, so there is no program {program} to {action}"
    )
    sys.exit(_FAILED)
