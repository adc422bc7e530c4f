"""Ctrl-C stops work that would take minutes, and the process goes on."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

import poptorch
import popxl
from command_support import tensor
from ipusim import onnx_backend
from popxl import ops
from small_jobs import JOBS, PopARTJob, W, X

SIDE, PRODUCTS = 2048, 100
WAITERS = {"compiling": ("call_interruptibly", "go_on"), "running": ("run", "go_on")}


@contextmanager
def interrupted(phase, caller=None):
    """Presses Ctrl-C once the library has been at work for a while."""
    main, is_over, pressed_at = threading.get_ident(), threading.Event(), []

    def press():
        seen = 0
        while seen < 15 and not is_over.wait(0.01):
            frame, names = sys._current_frames()[main], []
            while frame:
                names.append(frame.f_code.co_name)
                frame = frame.f_back
            seen = seen + 1 if names[0] in WAITERS[phase] and caller in (*names, None) else 0
        if not is_over.is_set():
            pressed_at.append(time.process_time())
            signal.pthread_kill(main, signal.SIGINT)

    presser = threading.Thread(target=press)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        presser.start()
        with pytest.raises(KeyboardInterrupt):
            yield
        assert time.process_time() - pressed_at[0] < 2  # a second of two cores, however busy the computer is
    finally:
        is_over.set()
        presser.join()
        signal.signal(signal.SIGINT, earlier)


def long_model(is_static):
    """If the products are of constants, it is compiling that does them."""
    nodes = [helper.make_node("ReduceSum", ["one" if is_static else "x"], ["seed"], keepdims=0)]
    nodes.append(helper.make_node("Expand", ["seed", "shape"], ["p0"]))
    nodes += [helper.make_node("MatMul", [f"p{i}"] * 2, [f"p{i + 1}"]) for i in range(PRODUCTS)]
    nodes.append(helper.make_node("ReduceSum", [f"p{PRODUCTS}"], ["sum"], keepdims=0))
    nodes.append(helper.make_node("Add", ["x", "sum"], ["y"]))
    constants = {"one": np.float32([1]), "shape": np.int64([SIDE, SIDE])}
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "long", [tensor("x", X.shape)], [tensor("y", X.shape)], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)


def in_backend(is_static):
    onnx_backend.run_model(long_model(is_static), X)


def in_popxl(is_static):
    ir = popxl.Ir()
    with ir.main_graph:
        product = (popxl.constant if is_static else popxl.variable)(np.ones((SIDE, SIDE), np.float32))
        for _ in range(PRODUCTS):
            product = product @ product
        ops.host_store(popxl.d2h_stream((), popxl.float32), ops.sum(product))
    with popxl.Session(ir, "ipu_hw") as session:
        session.run()


def in_popart(is_static):
    job = PopARTJob(source=long_model(is_static).SerializeToString(), constant_weights=True)
    job(X)


def in_poptorch(is_static):
    class Long(torch.nn.Module):
        def forward(self, x):
            product = torch.ones(SIDE, SIDE) * (1 if is_static else x.sum())
            for _ in range(PRODUCTS):
                product = product @ product
            return x + product.sum()

    poptorch.inferenceModel(Long())(torch.tensor(X))


@pytest.mark.parametrize("phase", ["compiling", "running"])
@pytest.mark.parametrize(
    ("work", "job"), list(zip([in_backend, in_popxl, in_popart, in_poptorch], JOBS, strict=True))
)
def test_in_each_front_end(work, job, phase):
    with interrupted(phase):
        work(is_static=phase == "compiling")
    np.testing.assert_array_equal(job()(X), X @ W)


def test_within_one_vertex():
    """On `cpu`, each sixteenth of this convolution takes many seconds."""
    graph = "g (float[32, 16, 160, 160] x) => (y) { y = Conv <pads = [80, 80, 80, 80]> (x, x) }"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
    rep = onnx_backend.prepare(model, ipusim_device="cpu")
    with interrupted("running"):
        rep.run([np.zeros((32, 16, 160, 160), np.float32)])


def test_in_the_search_for_a_remedy():
    class Deep(torch.nn.Sequential):
        def forward(self, x):
            return poptorch.identity_loss(super().forward(x), "mean")

    trainer = poptorch.trainingModel(Deep(*[torch.nn.Linear(64, 64) for _ in range(100)]))
    with interrupted("compiling", caller="with_advice"):
        trainer.compile(torch.empty(1 << 18, 64))
    trainer.compile(torch.empty(1, 64))


SCRIPT = """
import sys
from ipusim import onnx_backend
rep = onnx_backend.prepare("long.onnx")
print("ready", file=sys.stderr, flush=True)
rep.run([[[0.0] * 4] * 2])
"""


@pytest.mark.parametrize("job", ["long.onnx --input x.npy", "long.py"])
@pytest.mark.parametrize("action", ["run", "estimate", "fit"])
def test_in_the_command(tmp_path, action, job):
    onnx.save(long_model(is_static=True), tmp_path / "long.onnx")
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "long.py").write_text(SCRIPT)
    with subprocess.Popen(
        ["ipusim", action, *job.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert job != "long.py" or process.stderr.readline() == b"ready\n"
            time.sleep(0.15)
            process.send_signal(signal.SIGINT)
            assert process.wait(10) == -signal.SIGINT
        finally:
            process.kill()
