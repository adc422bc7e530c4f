"""The command line: help, mistakes and exit codes."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from command_support import ipusim, profile, refusal, save_model, tensor


@pytest.fixture
def folder(tmp_path):
    inputs = [tensor("left", ["n", 3]), tensor("right", ["n", 3])]
    nodes = [helper.make_node("Add", ["left", "right"], ["sum"])]
    save_model(tmp_path / "net.onnx", nodes, inputs, [tensor("sum", ["n", 3])])
    return tmp_path


def test_help_and_version(folder):
    text = ipusim(folder, "run", "--help", env={**os.environ, "IPUSIM_DEVICE": "broken"}).stdout
    assert "Examples:" in text and max(map(len, text.splitlines())) < 80
    assert ipusim(folder, "-h").stdout == ipusim(folder, "help", "run", "train.py").stdout == text
    assert re.fullmatch(r"ipusim \d+\.\d+\.\d+\n", ipusim(folder, "--version").stdout)


def test_the_manual_has_every_flag_and_key(folder):
    manual = (Path(__file__).parents[2] / "docs/command.md").read_text()
    flags = re.findall(r"^  --(?:\[no-\])?([a-z0-9-]+)", ipusim(folder, "--help").stdout, re.MULTILINE)
    assert "ipus" in flags and [flag for flag in flags if not re.search(f"`--(no-)?{flag}\\b", manual)] == []
    report = profile(folder, "estimate", "net.onnx", "--shape", "left=1x3")
    keys = [*report, *report["memory"][0], *report["ipu_cycles"][0]]
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_devices(folder):
    lists = profile(folder, "devices")
    assert {d["name"]: d["available"] for d in lists["devices"]} == {"sim": True, "cpu": True, "ipu": False}
    text = ipusim(folder, "devices").stdout
    assert "unavailable" in text and all(target["name"] in text for target in lists["targets"])


def test_flags_stand_anywhere_in_either_form(folder):
    first = profile(folder, "estimate", "net.onnx", "--shape", "left=2x3", "--iterations", "5")
    assert profile(folder, "--iterations=5", "estimate", "--shape=right=2,3", "net.onnx") == first
    assert first["iterations"] == 5


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Usage:"),
        ("run", "no model"),
        ("net.onnx", "'ipusim run net.onnx'"),
        ("estmate net.onnx", "did you mean 'estimate'?"),
        ("run net.onnx --iteratoins 3", "did you mean --iterations?"),
        ("run net.onnx --ouptut=y.npy", "did you mean --output?"),
        ("run net.onnx --no-pipline", "did you mean --no-pipeline?"),
        ("run net.onnx --allow_oom", "did you mean --allow-oom?"),
        ("run net.onnx -ipus 2", "did you mean --ipus?"),
        ("run net.onnx --zzz", "unknown flag '--zzz'; see"),
        ("run net.onnx --ipus", "--ipus needs a value"),
        ("run net.onnx --profile --json", "--profile needs a value"),
        ("run net.onnx --json=1", "takes no value"),
        ("run net.onnx --ipus 0", "from 1 to 1024"),
        ("run net.onnx --device gpu", "sim|cpu|ipu"),
        ("run net.onnx --target mk9", "mk1, mk2"),
        ("run net.onnx a.npy", "unexpected argument 'a.npy'"),
        ("run net.onnx --input a.npy", "say which input"),
        ("run net.onnx --input left=a.npy --input left=b.npy", "twice"),
        ("estimate net.onnx --shape left=2xx3", "such as 1x128"),
        ("estimate net.onnx --shape left=99999999999999999999x3", "such as 1x128"),
        ("estimate net.onnx --output sum=s.npy", "ipusim run"),
        ("train.py", "'ipusim run [OPTIONS] train.py"),
        ("run --replicas 2 train.py", "--replicas is for ONNX models"),
        ("run --input x.npy -m pytest", "--input is for ONNX models"),
        ("run --json train.py", "use --profile DIR"),
        ("run --device gpu train.py", "sim|cpu|ipu"),
        ("run -m", "name of a Python module"),
        ("run --program 2 train.py", "ipusim estimate --program N"),
        ("fit", "ipusim fit MODEL.onnx"),
        ("fit net.onnx --max-tile-bytes 10", "'fit' makes no profile, so --max-tile-bytes needs"),
        ("fit --profile out train.py", "--profile needs"),
        ("export net.onnx out.onnx --max-cycles 1", "--max-cycles needs"),
        ("export net.onnx out.onnx --output sum=s.npy", "'export' computes no values"),
        ("devices --target bow", "--target does not apply"),
    ],
)
def test_usage_errors(folder, line, cause):
    assert cause in refusal(folder, *line.split(), status=2)


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("run absent.py", ["cannot read the script 'absent.py'"]),
        ("run absent.onnx", ["absent.onnx"]),
        ("run net.onnx --json", ["--input left=", "--input right=", "float32 [n,3]"]),
        ("run net.onnx --input rihgt=a.npy", ["did you mean 'right'?"]),
        ("estimate net.onnx", ["left", "--shape"]),
        ("estimate net.onnx --shape left=2x4", ["[2,4]", "[n,3]"]),
        ("estimate net.onnx --shape left=2x3 --device ipu", ["no Poplar SDK"]),
        ("estimate net.onnx --shape left=2x3 --target absent.json", ["absent.json"]),
        ("estimate net.onnx --shape left=2x3 --profile net.onnx", ["profile folder"]),
    ],
)
def test_errors(folder, line, causes):
    message = refusal(folder, *line.split())
    assert all(cause in message for cause in causes), message


def test_unsupported_ops_are_listed_together(tmp_path):
    nodes = [helper.make_node("Frobnicate", ["x"], ["t"]), helper.make_node("Twiddle", ["t"], ["y"])]
    save_model(tmp_path / "net.onnx", nodes, [tensor("x", [2])], [tensor("y", [2])])
    message = refusal(tmp_path, "estimate", "net.onnx")
    assert "Frobnicate" in message and "Twiddle" in message


def test_only_inputs_whose_shapes_are_open_are_asked_for(tmp_path):
    nodes = [helper.make_node("Sum", ["a", "b", "c", "w"], ["y"])]
    inputs = [tensor("a", ["n"]), tensor("b", ["n"]), tensor("c", ["m"])]
    save_model(tmp_path / "m.onnx", nodes, inputs, [tensor("y", ["n"])], {"w": np.ones(4, np.float32)})
    message = refusal(tmp_path, "estimate", "m.onnx", "--shape", "a=4")
    assert "--shape c=" in message
    assert "--shape b=" not in message
    message = refusal(tmp_path, "estimate", "m.onnx", "--shape", "a=5", "--shape", "c=5")
    assert "broadcast" in message
    assert "--shape" not in message
