"""A full disk, or a sudden death, in the middle of a write leaves the old files whole."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ipusim
import popart
from command_support import ipusim as command
from command_support import save_identity
from forking import exit_code_of
from small_jobs import PopARTJob, PopTorchJob, PopXLJob, W, X, onnx_model

ROOM_BYTES = 40


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(pattern="[!.]*"):
    files = (path for path in Path().rglob(pattern) if path.is_file())
    return {path: path.read_bytes() for path in files if pattern == "*" or "/." not in f"/{path}"}


def fill_disk(room_bytes=ROOM_BYTES):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))


def ran(job):
    job(X)
    return job


def external_model(w):
    onnx.save(onnx_model(w), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    session = ran(PopARTJob(source="model.onnx")).session
    session.writeWeights(popart.PyWeightsIO({"w": -w}))
    session.weightsFromHost()
    return lambda: session.modelToHost("model.onnx")


def saver(method, *arguments):
    return lambda: method(*arguments)


# Each gives a function that writes something that depends on `w`.
WRITERS = {
    "addons checkpoint": lambda w: saver(PopXLJob(w).session.save_checkpoint, "checkpoint"),
    "modelToHost": lambda w: saver(ran(PopARTJob(w)).session.modelToHost, "model.onnx"),
    "saveModelProto": lambda w: saver(
        popart.Builder(onnx_model(w).SerializeToString()).saveModelProto, "m.onnx"
    ),
    "PopART export": lambda w: saver(PopARTJob(w).session.compileAndExport, "model.popef"),
    "PopTorch export": lambda w: saver(ran(PopTorchJob(w)).executor.save, "model.poptorch"),
    "profile": lambda w: saver(ipusim.onnx_backend.prepare(onnx_model(w), profile="out").run, X),
}


def check_survival(write, room_bytes=ROOM_BYTES):
    def meet_full_disk():
        fill_disk(room_bytes)
        with pytest.raises((ipusim.Error, OSError), match="File too large"):
            write()

    def die():
        """As with kill -9, nothing tidies up, but the moment is exact."""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        fill_disk(room_bytes)
        write()

    before = contents("*")
    assert exit_code_of(meet_full_disk) == 0
    assert contents("*") == before
    assert exit_code_of(die) == -signal.SIGXFSZ
    assert contents() == before
    write()
    assert contents() != before


@pytest.mark.parametrize("kind", WRITERS)
def test_python_writers(kind, monkeypatch):
    WRITERS[kind](W)()
    if kind == "profile":  # the next session would take the folder out/session-2
        monkeypatch.setattr(
            "ipusim._options._sessions_in_folder", type(ipusim._options._sessions_in_folder)()
        )
        monkeypatch.setenv("IPUSIM_TARGET", "bow")
    check_survival(WRITERS[kind](-W))


def test_external_data_is_not_replaced_unless_its_model_can_be():
    check_survival(external_model(W), room_bytes=W.nbytes)


def test_mapped_weights_appear_only_when_whole():
    check_survival(lambda: PopXLJob(memmap_dir="weights"))
    np.testing.assert_array_equal(np.fromfile("weights/net.w.npy", np.float32), W.ravel())


def test_a_pipe_is_written_and_not_replaced():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    ran(PopARTJob()).session.modelToHost("pipe")
    assert onnx.load_from_string(os.read(reader, 4096)).graph.node and Path("pipe").is_fifo()
    os.close(reader)


def test_drafts_of_a_killed_process_with_the_same_id_do_no_harm(tmp_path):
    onnx.save(onnx_model(), "net.onnx")

    def leave_drafts():
        (tmp_path / f".summary.json-{os.getpid()}-0.tmp").touch()

    command(".", "estimate", "net.onnx", "--profile", tmp_path, preexec_fn=leave_drafts)
    assert Path("summary.json").stat().st_size


@pytest.mark.parametrize(
    "words",
    [
        "run net.onnx --input x.npy --output y.npy",
        "estimate net.onnx --profile out",
        "report out",
        "export net.onnx o.onnx",
    ],
)
def test_the_command_on_a_full_disk(words):
    onnx.save(onnx_model(), "net.onnx")
    np.save("x.npy", X)
    command(".", "estimate", "net.onnx", "--profile", "out")
    command(".", *words.split())
    before = contents("*")
    assert "File too large" in command(".", *words.split(), status=1, preexec_fn=fill_disk).stderr
    assert contents("*") == before


def test_the_command_killed_as_soon_as_it_writes():
    x = np.arange(1 << 22, dtype=np.float32)
    save_identity("net.onnx", x.shape)
    np.save("x.npy", x)
    np.save("y.npy", X)

    def sizes():
        return len(list(Path().iterdir())), Path("y.npy").stat().st_size

    before = sizes()
    words = ["ipusim", "run", "net.onnx", "--input", "x.npy", "--output", "y.npy"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and sizes() == before:
            pass
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    assert any(np.array_equal(np.load("y.npy"), whole) for whole in (X, x))
