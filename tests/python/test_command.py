"""What the command computes and reports."""

import json
import os
import pty
import select
import signal
import subprocess

import numpy as np
import pytest
from onnx import helper

from command_support import (
    ipusim,
    profile,
    reference,
    refusal,
    save_identity,
    save_model,
    save_network,
    tensor,
)

RUN = ("run", "net.onnx", "--input", "x=x.npy", "--output", "y=y.npy")
BATCHES = np.random.default_rng(1).standard_normal((6, 4, 48)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    save_network(tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", BATCHES)
    return tmp_path


def expected(folder):
    return np.stack([reference(folder / "net.onnx", x=batch)[0] for batch in BATCHES])


@pytest.mark.parametrize("device", ["sim", "cpu"])
@pytest.mark.parametrize("ipus", [1, 2, 4])
def test_matches_onnx_runtime(folder, device, ipus):
    report = profile(folder, *RUN, "--iterations", 6, "--ipus", ipus, "--device", device)
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected(folder), atol=1e-4, strict=True)
    assert (report["device"], report["ipus"], len(report["memory"])) == (device, ipus, ipus)
    assert (report["cycles"] > 0) == (device == "sim")
    assert report["fits"] is True


def test_replicas_share_out_the_batches(folder):
    report = profile(folder, *RUN, "--iterations", 2, "--replicas", 3, "--ipus", 2)
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected(folder), atol=1e-4, strict=True)
    assert report["ipus"] == len(report["memory"]) == 6


def test_threads_and_strict_change_no_bit(folder):
    seen = set()
    for flag in ["--threads=1", "--threads=2", "--threads=8", "--strict"]:
        report = ipusim(folder, *RUN, "--iterations=6", "--ipus=4", "--json", flag).stdout
        seen.add((report, (folder / "y.npy").read_bytes()))
    assert len(seen) == 1


@pytest.mark.parametrize(
    "flags",
    [
        "--iterations 6",
        "--iterations 6 --ipus 4",
        "--iterations 6 --ipus 2 --no-pipeline --target mk1",
        "--iterations 3 --replicas 2 --ipus 2 --half --partials half",
    ],
)
def test_estimate_equals_run(folder, flags):
    ran = profile(folder, *RUN, *flags.split())
    assert profile(folder, "estimate", "net.onnx", "--shape", "x=4x48", *flags.split()) == ran
    assert profile(folder, "estimate", "net.onnx", "--input", "x.npy", *flags.split()) == ran


def test_pipelining_saves_cycles(folder):
    save_network(folder / "net.onnx", (48, *[768] * 9, 10))  # wide enough to outweigh its transfers
    estimate = ("estimate", "net.onnx", "--shape", "512x48", "--ipus", 4, "--iterations", 32)
    pipelined, sharded = profile(folder, *estimate), profile(folder, *estimate, "--no-pipeline")
    assert (pipelined["pipeline_stages"], sharded["pipeline_stages"]) == (4, 1)
    assert pipelined["cycles"] < sharded["cycles"] / 1.5


def test_half_is_close_and_keeps_the_declared_dtype(folder):
    profile(folder, *RUN, "--iterations", 6, "--half")
    y = np.load(folder / "y.npy")
    np.testing.assert_allclose(y, expected(folder), atol=2e-2, strict=True)
    np.testing.assert_array_equal(y, y.astype(np.float16))


def test_batches_may_be_joined_or_reused(folder):
    np.save(folder / "x.npy", BATCHES.reshape(24, 48))
    ipusim(folder, *RUN, "--iterations", 6, "--shape", "x=4x48")
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected(folder), atol=1e-4)
    np.save(folder / "x.npy", BATCHES[0])
    ipusim(folder, *RUN, "--iterations", 3)
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected(folder)[[0, 0, 0]], atol=1e-4)


def test_an_input_that_decides_a_shape_is_fixed(tmp_path):
    inputs = [tensor("x", [2, 3]), tensor("to", [2], np.int64)]
    nodes = [helper.make_node("Reshape", ["x", "to"], ["y"])]
    save_model(tmp_path / "net.onnx", nodes, inputs, [tensor("y", ["a", "b"])])
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "to.npy", np.array([3, -1]))
    ran = profile(tmp_path, *RUN, "--input", "to=to.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.reshape(3, 2))
    assert profile(tmp_path, "estimate", "net.onnx", "--input", "to=to.npy") == ran
    assert "--input to=" in refusal(tmp_path, "estimate", "net.onnx")
    assert "'to', so it is compiled in" in ipusim(tmp_path, *RUN, "--input", "to=to.npy").stderr


def test_the_summary_tells_simulated_from_wall_time(folder):
    done = ipusim(folder, "run", "net.onnx", "--input", "x.npy", "--iterations", 6, "--ipus", 2)
    assert done.stderr == ""
    for text in ["Output y: float32 [6,4,10]", "mk2", "2 IPUs", "Exchange", "not measured on hardware"]:
        assert text in done.stdout
    simulated, wall = done.stdout.splitlines()[-2:]
    assert simulated.startswith("Simulated time") and "on mk2" in simulated
    assert wall.startswith("Wall time") and "this computer" in wall


def test_the_environment_sets_defaults_and_flags_win(folder):
    env = {**os.environ, "IPUSIM_TARGET": "BOW", "IPUSIM_PROFILE": "a b/c"}
    estimate = ("estimate", "net.onnx", "--shape", "1x48")
    report = profile(folder, *estimate, env=env)
    assert report["target"] == "bow"
    assert json.loads((folder / "a b/c/summary.json").read_text()) == report
    assert profile(folder, *estimate, "--target", "mk1", env=env)["target"] == "mk1"


def test_a_model_that_does_not_fit(folder):
    (folder / "tiny.json").write_text(json.dumps({"base": "mk2", "tiles": 4, "tile_bytes": 32768}))
    flags = ("--iterations", 6, "--target", "tiny.json")
    estimate = ("estimate", "net.onnx", "--input", "x.npy")
    assert "Out of memory" in refusal(folder, *RUN, *flags, status=3)
    assert "too full" in ipusim(folder, *estimate, *flags, status=3).stdout
    refused = profile(folder, *RUN, *flags, status=3)
    assert refused["fits"] is False and refused["memory"][0]["max_tile_bytes"] > 32768
    assert profile(folder, *estimate, *flags, status=3) == refused
    assert not (folder / "y.npy").exists()

    for command in (RUN, estimate):
        done = ipusim(folder, *command, *flags, "--allow-oom", "--json")
        assert json.loads(done.stdout) == refused
        assert "warning: Out of memory" in done.stderr
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected(folder), atol=1e-4)


def test_a_job_too_big_for_the_host_can_still_be_estimated(tmp_path):
    save_identity(tmp_path / "net.onnx", [1000, 1000])
    np.save(tmp_path / "x.npy", np.zeros((1000, 1000), np.float32))
    assert "estimate" in refusal(tmp_path, *RUN, "--iterations", 10**9)
    assert profile(tmp_path, "estimate", "net.onnx", "--iterations", 10**9)["cycles"] > 10**9


def read_until(descriptor, text):
    shown = b""
    while text not in shown:
        assert select.select([descriptor], [], [], 60)[0], shown
        shown += os.read(descriptor, 4096)


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_run(tmp_path):
    save_identity(tmp_path / "net.onnx", [1], np.uint8)
    np.save(tmp_path / "x.npy", np.zeros(1, np.uint8))
    (tmp_path / "y.npy").write_text("old")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        ["ipusim", *RUN, "--iterations=200000000"],
        cwd=tmp_path,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    )
    try:
        read_until(screen, b"Running [")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)
    assert (tmp_path / "y.npy").read_text() == "old"


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
def test_pooling_windows_larger_than_a_tile_fit(tmp_path, op):
    node = helper.make_node(op, ["x"], ["y"], kernel_shape=[400, 500], strides=[400, 500])
    save_model(tmp_path / "m.onnx", [node], [tensor("x", [1, 2, 803, 1001])], [tensor("y", [1, 2, 2, 2])])
    x = np.random.default_rng(0).standard_normal((1, 2, 803, 1001), np.float32)
    np.save(tmp_path / "x.npy", x)
    ipusim(tmp_path, "run", "m.onnx", "--input", "x.npy", "--output", "y.npy")
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), reference(tmp_path / "m.onnx", x=x)[0], atol=1e-6)
