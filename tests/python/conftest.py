import os

import pytest

from ipusim import _unmodelled


@pytest.fixture(autouse=True)
def default_options(monkeypatch):
    """A developer's IPUSIM_* variables must not change what the tests see."""
    for name in [name for name in os.environ if name.startswith("IPUSIM_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def nothing_warned_yet(monkeypatch):
    """A setting warns once in a process, which would tie each test to those before it."""
    monkeypatch.setattr(_unmodelled, "_warned", set())
