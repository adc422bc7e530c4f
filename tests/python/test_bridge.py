"""The device `ipu`, against a stand-in SDK."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import onnx_oracle
import popxl
import stand_in_sdk
from command_support import ipusim, profile, reference, refusal, save_identity, save_network
from forking import exit_code_of
from ipusim import Error, onnx_backend
from onnx_oracle import ints, noise

ROOT = Path(__file__).parents[2]
RUN = ("run", "model.onnx", "--input", "x=x.npy", "--output", "y=y.npy", "--device", "ipu")
# A popart that is quick to import, and does `then` when it is asked to run. It has a child of its own.
FAKE_POPART = """
from unittest.mock import MagicMock

def run(stepio):
    note(subprocess.Popen(["sleep", "60"]).pid)
    {then}

sys.modules["popart"] = popart = MagicMock(OutOfMemoryException=MemoryError)
popart.InferenceSession().run = run
"""


@pytest.fixture(scope="module")
def warm_variables(tmp_path_factory):
    with stand_in_sdk.warmed_up(tmp_path_factory.mktemp("sdk")) as variables:
        yield variables


def choose(monkeypatch, variables):
    monkeypatch.delenv("POPLAR_SDK_ENABLED", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def sdk(warm_variables, monkeypatch):
    choose(monkeypatch, warm_variables)


def built(program):
    """A C program in the build folder that the command comes from, or else in that of scripts/test."""
    for folder in (Path(shutil.which("ipusim")).parents[1], ROOT / "build/test"):
        if (folder / "config.status").exists():
            subprocess.run(["make", "-s", "-C", folder, program], check=True, capture_output=True)
            return folder / program
    return pytest.skip("there is no build folder")


def test_conformance_and_the_comparison_of_cycles(sdk):
    suite = built("tests/device/test_conformance")
    words = [sys.executable, ROOT / "scripts/check_hardware.py", "--suite", suite, "--case", "matmul-small"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "errors on ipu" in done.stdout
    assert "on sim" not in done.stdout
    row = next(line for line in done.stdout.splitlines() if line.startswith("matmul-small"))
    assert 0.5 < float(row.split()[3]) < 2


def test_what_only_this_device_does(sdk):
    done = subprocess.run([built("tests/device/test_bridge")], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_c_pipeline_needs_only_the_variable(sdk):
    environment = os.environ | {"IPUSIM_DEVICE": "ipu"}
    printed = subprocess.check_output([built("examples/pipeline")], env=environment, text=True, timeout=120)
    assert "Device ipu" in printed
    assert "\n0 of 512 results are wrong" in printed


@pytest.mark.parametrize(("flags", "tolerance"), [("--ipus=3 --replicas=2", 1e-5), ("--ipus=2 --half", 2e-2)])
def test_a_model_needs_only_the_flag(sdk, tmp_path, flags, tolerance):
    save_network(tmp_path / "model.onnx")
    x = noise(8 if "replicas" in flags else 4, 2, 48)
    np.save(tmp_path / "x.npy", x)
    found = profile(tmp_path, *RUN, "--iterations=4", *flags.split())
    assert (found["device"], found["simulated_seconds"]) == ("ipu", 0)
    assert found["cycles"] > 0
    expected = reference(tmp_path / "model.onnx", x=x.reshape(-1, 48))[0].reshape(-1, 2, 10)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=tolerance)


def test_a_model_with_a_loop_is_replayed(sdk):
    x = noise(1, 2, 6, 6)
    constants = {
        "k": noise(3, 2, 3, 3),
        "pads": ints(0, 0, 1, 0, 0, 0, 0, 1).array,
        "shape": ints(4, 3, 4).array,
        "w": noise(1, 20, 4),
        "r": noise(1, 20, 5),
    }
    nodes = [
        helper.make_node("Conv", ["x", "k"], ["a"], pads=[1, 1, 1, 1]),
        helper.make_node("MaxPool", ["a"], ["b"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Pad", ["b", "pads"], ["c"]),
        helper.make_node("Gelu", ["c"], ["d"]),
        helper.make_node("Reshape", ["d", "shape"], ["e"]),
        helper.make_node("LSTM", ["e", "w", "r"], ["f"], hidden_size=5),
        helper.make_node("Softmax", ["f"], ["y"]),
    ]
    model = onnx_oracle.model_of(nodes, {"x": x}, constants=constants)
    onnx_oracle.check_model(model, {"x": x}, ipusim_device="ipu", ipus=2)


def test_gradients_and_writes_are_replayed(sdk, monkeypatch):
    """PopXL stands in for a C program that builds an editable module."""
    x = noise(1, 2, 5, 5)
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        w = popxl.variable(x.copy())
        forward = ir.create_graph(lambda t: popxl.ops.max_pool(t, (3, 3), (2, 2)), w)
        backward = popxl.transforms.autodiff(forward)
        call = popxl.ops.call_with_info(forward, w)
        ones = popxl.constant(np.ones((1, 2, 2, 2), np.float32))
        (gradient,) = popxl.ops.call(backward.graph, ones, inputs_dict=backward.inputs_dict(call))
        popxl.ops.add_(popxl.ops.slice_(w, 1, 2, axis=1), gradient[:, 1:])
    monkeypatch.setenv("IPUSIM_DEVICE", "ipu")
    with popxl.Session(ir, "ipu_hw") as session:
        session.run()
        assert session._program.profile()["device"] == "ipu"
    expected = x.copy()
    for row, column in np.ndindex(2, 2):
        window = np.s_[0, 1, 2 * row : 2 * row + 3, 2 * column : 2 * column + 3]
        expected[window] += x[window] == x[window].max()
    np.testing.assert_allclose(session.get_tensor_data(w), expected, atol=1e-6)


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Chooses an SDK with a fault. Afterwards, nothing that it started may be left, nor any result."""
    save_identity(tmp_path / "model.onnx", [2])
    np.save(tmp_path / "x.npy", noise(2))
    yield lambda fault: choose(monkeypatch, stand_in_sdk.assemble(tmp_path / "sdk", fault))
    wait_until(lambda: not any(map(is_alive, started(tmp_path))))
    assert not (tmp_path / "y.npy").exists()


def started(folder):
    return (folder / "sdk/pids").read_text().split()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


ANSWERS = """
import json
channel = open(3, "rb")
for reply in ({{"protocol": 1}}, {{}}, {last}):
    channel.read(json.loads(channel.readline())["bytes"])
    os.write(3, json.dumps(reply | {{"bytes": 0}}).encode() + b"\\n")
os._exit(0)
"""
FAULTS = {
    "moved the wrong amount of 'x'": ANSWERS.format(last={"moved": [-(2**63)] * 2}),
    "failed, and gave no reason": ANSWERS.format(last={"error": "refused", "message": ""}),
    "found no free IPU": FAKE_POPART.format(then="")
    + "popart.DeviceManager().tryAcquireAvailableDevice.return_value = None",
    "IPUSIM_SDK_PYTHON must name an interpreter": "sys.modules['popart'] = None",
    "IPUSIM_SDK_PYTHON must name": "sys.modules['numpy'] = None",
    "ended early, with exit status 5": "os._exit(5)",
    "died of signal 9": FAKE_POPART.format(then="os.kill(os.getpid(), signal.SIGKILL)"),
    "failed to run the program: OSError: link down": FAKE_POPART.format(then="raise OSError('link down')"),
    "sent something that is no reply": "os.write(3, b'hello\\n')",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_sdk_is_an_error(faulty, tmp_path, message):
    faulty(FAULTS[message])
    assert message in refusal(tmp_path, *RUN)
    assert started(tmp_path)


def test_the_sdk_decides_what_fits(faulty, tmp_path):
    faulty(
        FAKE_POPART.format(then="")
        + "popart.InferenceSession().prepareDevice.side_effect = MemoryError('tile 3')"
    )
    assert "cannot fit the program: tile 3" in refusal(tmp_path, *RUN, "--json", status=3)


@pytest.mark.skipif(sys.platform != "linux", reason="the SDK is only for Linux")
def test_the_bridge_dies_with_the_command(faulty, tmp_path):
    faulty(FAKE_POPART.format(then="time.sleep(60)"))
    with subprocess.Popen(["ipusim", *RUN], cwd=tmp_path) as command:
        wait_until(lambda: len(started(tmp_path)) == 2)
        command.send_signal(signal.SIGKILL)


def test_ctrl_c_ends_the_sdks_compiling(faulty, tmp_path):
    faulty(
        FAKE_POPART.format(then="time.sleep(60)") + "popart.InferenceSession().prepareDevice = lambda: run(0)"
    )
    main = threading.get_ident()

    def press():
        wait_until(lambda: len(started(tmp_path)) == 2)
        signal.pthread_kill(main, signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        threading.Thread(target=press).start()
        with pytest.raises(KeyboardInterrupt) as raised:
            onnx_backend.run_model(tmp_path / "model.onnx", noise(2), ipusim_device="ipu")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert raised.traceback[-1].name == "go_on"  # while the library was still waiting


def test_a_forked_process_leaves_its_parents_ipus_alone(sdk, tmp_path):
    save_identity(tmp_path / "model.onnx", [2])
    x, reps = noise(2), [onnx_backend.prepare(tmp_path / "model.onnx", ipusim_device="ipu")]
    reps[0].run(x)

    def use_and_drop():
        with pytest.raises(Error, match="its parent's real IPUs"):
            reps.pop().run(x)

    assert exit_code_of(use_and_drop) == 0
    np.testing.assert_array_equal(reps[0].run(-x)[0], -x)


def test_refusals_come_before_the_sdk_is_started(faulty, tmp_path):
    faulty("")
    assert "'nan-on-overflow' cannot go" in refusal(tmp_path, *RUN, "--nan-on-overflow")
    assert "powers of two" in refusal(tmp_path, *RUN, "--replicas=3")
    assert "device 'sim'" in refusal(tmp_path, "estimate", "model.onnx", "--device=ipu")
    model, inputs = onnx_oracle.one_op("BitwiseAnd", noise(2, dtype=np.int32), noise(2, dtype=np.int32))
    with pytest.raises(Error, match="BitwiseAnd 'subject' cannot go to real IPUs through PopART"):
        onnx_oracle.run(model, inputs, ipusim_device="ipu")
    with pytest.raises(Error, match=r"preflight(.|\n)*BitwiseAnd 'subject' cannot go"):
        onnx_oracle.run(model, inputs, preflight=True)
    assert not started(tmp_path)
    ipusim(tmp_path, *RUN, status=1, env=os.environ | {"IPUSIM_SDK": ""})
