"""What `ipusim run` says at the end about a script's programs: their times, and what checks saw."""

import sys
import textwrap
import threading
import weakref
from collections.abc import Callable

from . import _exit_status
from ._errors import check
from ._library import Pointer, decode, ffi, lib
from ._turns import Turns

_MOST_PROGRAMS = 10

_count = 0
_descriptions: dict[int, str] = {}
_describers: list[Callable[[], object]] = []
_counting = threading.Lock()


def _describe(number: int, handle: Pointer, lock: Turns) -> None:
    with lock.for_tidying() as is_free:
        if is_free:
            text = ffi.new("const char **")
            check(lib.ipu_session_describe_times(handle, text))
            times = decode(text[0])
            check(lib.ipu_session_describe_checks(handle, text))
            _descriptions[number] = times + decode(text[0])


def watch(session: object, handle: Pointer, lock: Turns) -> None:
    global _count
    if not _exit_status.is_command():
        return
    with _counting:
        _count += 1
        if _count <= _MOST_PROGRAMS:
            _descriptions[_count] = "It is still running.\n"
            _describers.append(weakref.finalize(session, _describe, _count, handle, lock))


def closing_lines() -> str:
    """Empty if nothing was compiled."""
    for describe in _describers:
        describe()
    if not _count:
        return ""
    if _count > _MOST_PROGRAMS and "pytest_ipusim" in sys.modules:
        return f"ipusim: {_count} programs were compiled; --profile DIR records each under its test's name.\n"
    lines = "ipusim: any time that the script measured is wall time, which says nothing about an IPU.\n"
    for number, text in _descriptions.items():
        lines += f"Program {number}\n{textwrap.indent(text, '  ')}" if _count > 1 else text
    if _count > _MOST_PROGRAMS:
        lines += f"These are the first of {_count} programs: --profile DIR records them all.\n"
    return lines
