"""The pytest plugin."""

import re

from command_support import ipusim

TESTS = """
import numpy as np, popart, popxl, pytest

def session():
    ir = popxl.Ir()
    with ir.main_graph:
        w = popxl.variable(np.zeros(8, np.float32))
        w += 1
    return popxl.Session(ir, popart.DeviceManager().acquireAvailableDevice(tilesPerIpu=2))

@pytest.fixture(scope="module")
def shared():
    return session()

@pytest.mark.parametrize("name", ["plain", "../a/b", "../a:b", "x" * 300, *range(5)])
def test_named(name):
    session().run()

class TestBudget:
    def test_within(self, ipu_budget, shared):
        ipu_budget(max_cycles=10**9, max_tile_bytes=10**6)
        shared.run()

    def test_cycles(self, ipu_budget, shared):
        ipu_budget(max_cycles=1)
        shared.run()

    def test_bytes(self, ipu_budget):
        ipu_budget(max_tile_bytes=1)
        session()

    def test_idle(self, ipu_budget):
        ipu_budget(max_cycles=1)

    def test_after(self, shared):
        shared.run()
"""


def test_profiles_are_named_by_test_and_budgets_fail_tests(tmp_path):
    (tmp_path / "test_job.py").write_text(TESTS)
    done = ipusim(tmp_path, "run", "--profile", "out", "-m", "pytest", "--tb=line", status=1)
    assert done.stderr.startswith("ipusim: 11 programs") and done.stderr.count("\n") == 1
    printed = done.stdout
    assert re.findall(r"(FAILED|ERROR) \S+::(\w+)", printed) == [
        ("FAILED", "test_cycles"),
        ("FAILED", "test_bytes"),
        ("ERROR", "test_idle"),
    ]
    assert printed.count("over the budget of 1") >= 2
    index = ipusim(tmp_path, "report", "out").stdout
    names = re.findall(r"test_job\.py/(.*)", index)
    assert names[:2] == ["TestBudget/test_bytes", "TestBudget/test_within"]
    assert "test_named[plain]" in names and len(names) == 11
