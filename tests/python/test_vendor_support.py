"""tests/vendor, which scripts/vendor-test puts behind a lone file from the vendor's suites."""

import os
import subprocess
import sys
from pathlib import Path

SUPPORT = Path(__file__).parents[1] / "vendor"

LONE_FILE = """
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
import helpers
import numpy as np
import pytest
import test_util as tu


def test_a_module_of_the_users_wins():
    assert helpers.MINE


@pytest.mark.extendedTestingOnly
@tu.requires_ipu_model
def test_devices():
    with tu.create_test_device(3) as device:
        assert (device.numIpus, device.tilesPerIPU) == (3, 4)


def test_op_tester_tells_right_from_wrong(op_tester):
    x = np.float32([1, -2])

    def build(builder):
        y = builder.aiOnnx.relu([builder.addInputTensor(x)])
        builder.addOutputTensor(y)
        return [y]

    op_tester.run(build, lambda _: [np.float32([1, 0])])
    for wrong in x, np.float64([1, 0]), np.float32([[1, 0]]):
        with pytest.raises(AssertionError):
            op_tester.run(build, lambda _: [wrong])
"""


def test_a_lone_file_runs(tmp_path):
    (tmp_path / "helpers.py").write_text("MINE = True")
    file = tmp_path / "folder/lone_test.py"
    file.parent.mkdir()
    file.write_text(LONE_FILE)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(SUPPORT)]))
    result = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-p", "vendor_plugin", "--strict-markers", file],
        cwd=file.parent,
        env={**os.environ, "PYTHONPATH": path, "TEST_TARGET": ""},
        capture_output=True,
        text=True,
    )
    assert "3 passed" in result.stdout, result.stdout + result.stderr
