"""scripts/setup.sh installs ipusim again exactly when its sources have changed."""

import os
import shutil
import subprocess
from pathlib import Path

SETUP = Path(__file__).parents[2] / "scripts/setup.sh"
FOLDERS = "base build/venv engine include m4 python scripts sim tools"
FILES = "base/a.c configure.ac Makefile.am pyproject.toml python/a.py scripts/generate_binding.py setup.py"
# In place of pip, with what it and Python leave in the tree.
SCRIPT = """set -eu
. scripts/setup.sh
python3() { mkdir -p python/ipusim.egg-info python/__pycache__; echo $$ >python/__pycache__/a.pyc; }
install_ipusim
"""


def test_only_a_change_installs_again(tmp_path):
    for name in FOLDERS.split():
        (tmp_path / name).mkdir(parents=True)
    for name in FILES.split():
        (tmp_path / name).write_text("old")
    shutil.copy(SETUP, tmp_path / "scripts")

    def installs():
        command = ["sh", "-c", SCRIPT, "scripts/test"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return "Building ipusim" in done.stderr

    assert installs()
    (tmp_path / "m4/libtool.m4").write_text("from autoreconf")
    assert not installs()
    (tmp_path / "base/a.c").write_text("new")
    os.utime(tmp_path / "base/a.c", (0, 0))
    assert installs()
    (tmp_path / "python/a.py").rename(tmp_path / "python/b.py")
    assert installs()
    (tmp_path / "python/b.py").unlink()
    assert installs()
    assert not installs()
