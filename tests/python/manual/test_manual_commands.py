"""The commands in the manual and in --help work, and print what the manual shows."""

import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest
from manual_support import PAGES, blocks_in, blocks_of

from command_support import ipusim, save_network

SCRIPT = """
import numpy as np, popart
flow, device = popart.DataFlow(1, ["y"]), popart.DeviceManager().acquireAvailableDevice()
shapes = popart.InputShapeInfo()
shapes.add("x", popart.TensorInfo("FLOAT", [1, 128]))
session = popart.InferenceSession("model.onnx", flow, device, shapes)
session.prepareDevice()
session.run(popart.PyStepIO({"x": np.load("x.npy")}, session.initAnchorArrays()))
"""


def pattern_of(shown):
    """A line of three dots stands for any lines, and a wall time for any other."""
    lines = (
        r"(?:.*\n)*?"
        if line == "..."
        else r"Wall time .*\n"
        if line.startswith("Wall time")
        else re.escape(line) + "\n"
        for line in shown.splitlines()
    )
    return "".join(lines)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(b.language == "console" for b in blocks_of(page))]
)
def test_a_transcript(page, tmp_path):
    """A page's Python is saved under the name in its first comment, or else run at once."""
    for block in blocks_of(page):
        if block.language == "python" and (name := re.match(r"# (\w+\.py)\n", block.text)):
            (tmp_path / name[1]).write_text(block.text)
        elif block.language == "python":
            subprocess.run([sys.executable, "-c", block.text], cwd=tmp_path, check=True)
        elif block.language == "console":
            for exchange in re.split(r"^\$ ipusim ", block.text, flags=re.MULTILINE)[1:]:
                line, _, shown = exchange.partition("\n")
                done = ipusim(tmp_path, *shlex.split(line), status=(0, 3))
                printed = done.stdout + done.stderr
                assert re.fullmatch(pattern_of(shown), printed), f"ipusim {line} printed:\n{printed}"


def test_every_command_line(tmp_path):
    save_network(tmp_path / "model.onnx", (128, 16, 16, 16, 16))
    model = onnx.load(tmp_path / "model.onnx")
    model.opset_import[0].version = 11  # the newest that --preflight lets PopART have
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.zeros((1, 128), np.float32))
    (tmp_path / "train.py").write_text(SCRIPT)
    for folder in ("old", "out"):
        ipusim(tmp_path, "estimate", "model.onnx", "--shape", "1x128", "--profile", folder)
    examples = ipusim(tmp_path, "--help").stdout.partition("Examples:")[2]
    lines = re.findall(
        r"^ *ipusim (.+)", "".join([examples, *(b.text for b in blocks_in("sh"))]), re.MULTILINE
    )
    # Leaves out synopses, and what needs the vendor's SDK.
    commands = {
        tuple(shlex.split(line, comments=True)) for line in lines if not re.search(r"\[|--device ipu", line)
    }
    assert len(commands) > 15
    for words in sorted(commands):
        ipusim(tmp_path, *words)
