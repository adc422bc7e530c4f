import os

import pytest


@pytest.fixture(autouse=True)
def default_options(monkeypatch):
    """A developer's IPUSIM_* variables must not change what the tests see."""
    for name in [name for name in os.environ if name.startswith("IPUSIM_")]:
        monkeypatch.delenv(name)
