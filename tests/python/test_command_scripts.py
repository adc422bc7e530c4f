"""ipusim run SCRIPT.py"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from command_support import ipusim, refusal

PROGRAM = """
import numpy as np, popart, popxl
from popxl import ops

def session(elems, tiles=0):
    ir = popxl.Ir()
    with ir.main_graph:
        w = popxl.variable(np.zeros(elems, np.float32))
        w += 1
    return popxl.Session(ir, popart.DeviceManager().acquireAvailableDevice(tilesPerIpu=tiles))
"""


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "job.py").write_text(text)
        return tmp_path

    return write


@pytest.mark.parametrize("how", [["job.py"], ["-m", "job"]])
def test_arguments_streams_and_status_are_the_scripts(script, how):
    folder = script(
        "import sys; print(__name__, sys.argv[1:], input()); print('e', file=sys.stderr); sys.exit(7)"
    )
    done = ipusim(folder, "run", *how, "--help", "-m", "a b.py", "--", input="typed\n", status=7)
    assert (done.stdout, done.stderr) == ("__main__ ['--help', '-m', 'a b.py', '--'] typed\n", "e\n")


@pytest.mark.parametrize("how", [["job.py"], ["-m", "job"], ["broken.py"]])
def test_a_script_sees_what_python_would_show_it(script, how):
    folder = script(
        "import sys\n"
        "print(sys.argv, sys.path, __file__, sorted(globals()), type(__loader__), __package__)\n"
        "print('numpy' in sys.modules, vars(sys.modules['__main__']) is globals())\n"
        "def fail(): 1 / 0\n"
        "fail()"
    )
    (folder / "broken.py").write_text("def (")
    plain = subprocess.run([sys.executable, *how, "x"], cwd=folder, capture_output=True, text=True)
    done = ipusim(folder, "run", *how, "x", status=1, env={**os.environ, "IPUSIM_PYTHON": sys.executable})
    assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr)


def test_a_run_ends_with_both_times_of_each_program(script):
    folder = script(PROGRAM + "kept = session(4, 2)\nfor _ in range(3): kept.run()\nsession(4, 2)")
    lines = ipusim(folder, "run", "--profile", "out", "--max-cycles", 10**9, "job.py").stderr.splitlines()
    cycles = json.loads((folder / "out/summary.json").read_text())["cycles"]
    assert lines[1::3] == ["Program 1", "Program 2"]
    assert re.fullmatch(rf"  Simulated time  .*s per call on mk2 \(modelled: {cycles:,} cycles\)", lines[2])
    assert re.fullmatch(r"  Wall time       .*s per call on this computer \(3 calls\)", lines[3])
    assert "no call finished" in lines[5]
    assert "cpu counts no cycles" in ipusim(folder, "run", "--device", "cpu", "job.py").stderr


@pytest.mark.parametrize("text", ["print('on the host')", "import popxl, sys; sys.exit(0)"])
def test_a_script_that_compiles_nothing_gets_a_warning(script, text):
    assert "warning: no IPU program was compiled" in ipusim(script(text), "run", "job.py").stderr


def test_a_script_over_its_budget_exits_with_3(script):
    folder = script(PROGRAM + "session(4, 2).run()")
    assert "over the budget of 1\n" in ipusim(folder, "run", "--max-cycles", 1, "job.py", status=3).stderr
    assert "fullest tile" in ipusim(folder, "estimate", "--max-tile-bytes", 1, "job.py", status=3).stderr
    script(PROGRAM + "try: session(4, 2)\nexcept Exception: pass")
    assert "fullest tile" in refusal(folder, "run", "--max-tile-bytes", 1, "job.py", status=3)


def test_options_become_variables(script):
    folder = script("import json, os; print(json.dumps(dict(os.environ)))")
    (folder / "small.json").write_text('{"tiles": 4}')
    flags = ["--device", "cpu", "--target", "small.json", "--profile", "out", "--allow-oom"]
    seen = json.loads(
        ipusim(folder, "run", *flags, "job.py", env={**os.environ, "IPUSIM_THREADS": "3"}).stdout
    )
    assert [
        seen.get(f"IPUSIM_{name}")
        for name in ("DEVICE", "TARGET", "PROFILE", "ALLOW_OOM", "THREADS", "STRICT")
    ] == ["cpu", str(folder / "small.json"), str(folder / "out"), "true", "3", None]


def test_a_signal_reaches_the_script(script):
    folder = script("print(flush=True); input()")
    with subprocess.Popen(
        ["ipusim", "run", "job.py"], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        job.terminate()
        assert job.wait(60) == -signal.SIGTERM


def test_only_an_uncaught_misfit_exits_with_3(script):
    folder = script(PROGRAM + "session(1 << 18, tiles=1)")
    assert "OutOfMemoryException" in refusal(folder, "run", "--profile", "out", "job.py", status=3)
    assert json.loads((folder / "out/summary.json").read_text())["fits"] is False
    ipusim(folder, "run", "--allow-oom", "job.py")
    assert subprocess.run([sys.executable, "job.py"], cwd=folder, capture_output=True).returncode == 1
    script(PROGRAM + "try: session(1 << 18, tiles=1)\nexcept popart.OutOfMemoryException: 1 / 0")
    assert "ZeroDivisionError" in refusal(folder, "run", "job.py", status=1)


def test_each_session_has_its_own_profile(script):
    folder = script(PROGRAM + "sessions = [session(4, 2), session(4, 3)]\nfor s in sessions * 2: s.run()")
    ipusim(folder, "run", "--profile", "out", "--target", "bow", "job.py")
    profiles = [
        json.loads((folder / "out" / name / "summary.json").read_text()) for name in ("", "session-2")
    ]
    assert [(p["target"], p["tiles"], p["cycles"] > 0) for p in profiles] == [
        ("bow", 2, True),
        ("bow", 3, True),
    ]


def fake_python(path, has_ipusim):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n[ $# != 2 ] || exit {int(not has_ipusim)}\necho {path.parent.name}\n")
    path.chmod(0o755)


def test_the_python_that_has_ipusim_is_found(script):
    folder = script("")
    fake_python(folder / "beside/python3", True)
    fake_python(folder / "bare/python3", False)
    fake_python(folder / "later/python3", True)
    shutil.copy(shutil.which("ipusim"), folder / "beside")
    (folder / "bare/ipusim").symlink_to(folder / "beside/ipusim")
    env = {"PATH": f"{folder}/bare::{folder}/later"}

    assert ipusim(folder, "run", "job.py", env=env).stdout == "beside\n"
    assert ipusim(folder, "run", "job.py", env={**env, "IPUSIM_PYTHON": "later/python3"}).stdout == "later\n"
    assert "not a Python with" in refusal(folder, "run", "job.py", env={**env, "IPUSIM_PYTHON": "python3"})
    assert "no such program" in refusal(folder, "run", "job.py", env={**env, "IPUSIM_PYTHON": "absent"})
    (folder / "beside/python3").unlink()
    assert ipusim(folder, "run", "job.py", env=env).stdout == "later\n"
    (folder / "later/python3").unlink()
    assert "install it with pip" in refusal(folder, "run", "job.py", env=env)
