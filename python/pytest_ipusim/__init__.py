"""ipusim's pytest plugin: profiles named by test, and the fixture `ipu_budget`.

pytest loads it in every project, so it imports ipusim only for a test that uses the fixture.
"""

import hashlib as _hashlib
import os as _os
import re as _re
import typing as _typing
from pathlib import Path as _Path

import pytest as _pytest

_VARIABLE = "IPUSIM_PROFILE"
_MOST_CHARACTERS = 60  # of a name, each of which may take four of a file name's 255 bytes
_ROOT = _pytest.StashKey[_Path]()


def _folder_name(name: str) -> str:
    """A name that has to change gets a hash, so that it stays distinct."""
    safe = _re.sub(r"[^\w.,=+\[\]-]|^\.(?=\.?$)", "_", name)[:_MOST_CHARACTERS]
    return (
        safe if safe == name else f"{safe}-{_hashlib.sha256(name.encode('utf-8', 'replace')).hexdigest()[:8]}"
    )


def _folder_of(test: str) -> _Path:
    path, _, rest = test.partition("::")
    scopes, bracket, parameters = rest.partition("[")
    *classes, function = scopes.split("::")
    return _Path(*map(_folder_name, [*path.split("/"), *classes, function + bracket + parameters]))


def pytest_configure(config: _pytest.Config) -> None:
    if folder := _os.environ.get(_VARIABLE):
        config.stash[_ROOT] = _Path(folder).absolute()


@_pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: _pytest.Item) -> _typing.Iterator[None]:
    """Through the environment, so that the test's subprocesses follow."""
    with _pytest.MonkeyPatch.context() as patch:
        if _ROOT in item.config.stash:
            patch.setenv(_VARIABLE, str(item.config.stash[_ROOT] / _folder_of(item.nodeid)))
        yield


@_pytest.fixture
def ipu_budget() -> _typing.Iterator[_typing.Callable[..., None]]:
    """Call it with max_cycles, max_tile_bytes or both. Then an IPU program that costs more fails the test."""
    from ipusim import _budget
    from ipusim._options import Options

    budgets: list[_budget.Budget] = []

    def limit(*, max_cycles: int | None = None, max_tile_bytes: int | None = None) -> None:
        if max_cycles is None and max_tile_bytes is None:
            raise TypeError("ipu_budget needs max_cycles, max_tile_bytes or both")
        limits = {"max_cycles": max_cycles, "max_tile_bytes": max_tile_bytes}
        budgets.append(_budget.Budget(Options({name: "" if n is None else n for name, n in limits.items()})))
        _budget.of_test = budgets[-1]

    yield limit
    _budget.of_test = None
    for budget in budgets:
        if not (budget.has_seen_run if budget.options.get("max-cycles") else budget.has_seen_program):
            _pytest.fail(
                "ipu_budget checked nothing: no IPU program ran in this process after it was set",
                pytrace=False,
            )
