"""Finding a Poplar SDK, and giving scripts to its Python. The SDK here is a folder with one fake package."""

import json
import os
import signal
import subprocess
import sys

import pytest

from command_support import ipusim, refusal

SCRIPT = """
import json, os, sys, popart
print(json.dumps([popart.maker, sys.argv[1:], sys.stdin.read(), dict(os.environ)]))
sys.exit(7)
"""


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    folder = tmp_path / "the sdk"
    for part in ("poplar-3.3.0", "python", "bin"):
        (folder / part).mkdir(parents=True)
    (folder / "python/popart.py").write_text("maker = 'vendor'")
    (folder / "enable").write_text(
        f"""[ $# = 0 ] || return 1
        echo enabled; cat >/dev/null
        export PYTHONPATH='{folder}/python':$PYTHONPATH POPLAR_SDK_ENABLED='{folder}/poplar-3.3.0'"""
    )
    python = folder / "bin/python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"')
    python.chmod(0o755)
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.delenv("POPLAR_SDK_ENABLED", raising=False)
    monkeypatch.setenv("IPUSIM_SDK", str(folder))
    monkeypatch.setenv("IPUSIM_SDK_PYTHON", str(python))
    return folder


def hand_over(folder, *flags, **options):
    words = ["run", "--device", "ipu", *flags, "script.py", "two words", "--device"]
    done = ipusim(folder, *words, status=7, input="typed", **options)
    return *json.loads(done.stdout), done.stderr


def test_a_script_gets_the_vendors_packages_and_keeps_its_streams_and_status(sdk, tmp_path, monkeypatch):
    (tmp_path / "ours/ipusim").mkdir(parents=True)
    (tmp_path / "ours/ipusim/__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}/ours:{tmp_path}/mine")
    maker, words, typed, environment, _ = hand_over(tmp_path)
    assert (maker, words, typed) == ("vendor", ["two words", "--device"], "typed")
    assert environment["PYTHONPATH"] == f"{sdk}/python:{tmp_path}/mine"


def test_an_enabled_sdk_is_not_enabled_again(sdk, tmp_path, monkeypatch):
    monkeypatch.delenv("IPUSIM_SDK")
    monkeypatch.setenv("POPLAR_SDK_ENABLED", str(sdk / "poplar-3.3.0"))
    monkeypatch.setenv("PYTHONPATH", str(sdk / "python"))
    maker, *_, errors = hand_over(tmp_path)
    assert (maker, errors) == ("vendor", "")


def test_flags_are_translated_or_said_to_do_nothing(sdk, tmp_path, monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"debug.verify": "true"}')
    *_, environment, errors = hand_over(tmp_path, "--profile", "out", "--strict")
    expected = {"debug.verify": "true", "autoReport.all": "true", "autoReport.directory": "out"}
    assert json.loads(environment["POPLAR_ENGINE_OPTIONS"]) == expected
    assert "--strict is for the simulator" in errors


def test_a_signal_reaches_the_script_itself(sdk, tmp_path):
    (tmp_path / "wait.py").write_text("import os; print(os.getpid(), flush=True); input()")
    command = ["ipusim", "run", "--device", "ipu", "wait.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("IPUSIM_SDK", "", "no Poplar SDK was found"),
        ("IPUSIM_SDK", "nowhere", "'nowhere', but there is no such folder"),
        ("IPUSIM_SDK", ".", "no script `enable`"),
        ("IPUSIM_SDK_PYTHON", "python2.1", "'python2.1', but there is no such program"),
        ("POPLAR_SDK_ENABLED", "gone", "'gone', but there is no such folder"),
        ("POPLAR_SDK_ENABLED", ".", "is enabled already"),
    ],
)
def test_what_is_missing_is_named_and_nothing_runs(sdk, tmp_path, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    assert message in refusal(tmp_path, "run", "--device", "ipu", "script.py")
    assert message in ipusim(tmp_path, "devices").stdout


def test_an_enable_script_that_fails_stops_the_run(sdk, tmp_path):
    (sdk / "enable").write_text("false")
    assert "enable' failed" in refusal(tmp_path, "run", "--device", "ipu", "script.py")


def test_devices_says_what_it_found(sdk, tmp_path):
    found = json.loads(ipusim(tmp_path, "devices", "--json").stdout)["sdk"]
    assert found == {"folder": str(sdk.resolve()), "python": os.environ["IPUSIM_SDK_PYTHON"]}
    assert f"Poplar SDK: {sdk.resolve()}" in ipusim(tmp_path, "devices").stdout


@pytest.mark.parametrize("package", ["popart", "popxl", "poptorch"])
def test_our_packages_never_stand_in_for_hardware(tmp_path, package):
    (tmp_path / "train.py").write_text(f"try:\n import {package}\nexcept ImportError:\n pass")
    environment = os.environ | {"IPUSIM_DEVICE": "ipu"}
    command = [sys.executable, "train.py", "-n", "2"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "ipusim run --device ipu train.py -n 2" in done.stderr
