"""What a step costs, from a long loop of tiny ops."""

import tempfile
from functools import partial

import numpy as np
import torch

import popxl
from benchmarks.timing import EAGER, Work, environment, race, require_agreement, row
from models import Array
from popxl import ops

ITERATIONS = 10_000
OPS = 16  # in an iteration
IPUS = 4
START = np.linspace(-1, 1, 16, dtype=np.float32)
FACTOR, TERM = START * np.float32(0.9), START[::-1].copy()


def eager_loop() -> Array:
    x, factor, term = map(torch.from_numpy, (START, FACTOR, TERM))
    with torch.inference_mode():
        for _ in range(ITERATIONS * OPS // 2):
            x = x * factor + term
    return x.numpy()


def iteration(x: popxl.Tensor, ipus: int) -> popxl.Tensor:
    for ipu in range(ipus):
        with popxl.ipu(ipu):
            factor, term = popxl.constant(FACTOR), popxl.constant(TERM)
            for _ in range(OPS // ipus // 2):
                x = x * factor + term
        if ipus > 1:
            x = x.copy_to_ipu((ipu + 1) % ipus)
    return x


def simulated_loop(ipus: int) -> Work:
    ir = popxl.Ir()
    with ir.main_graph:
        start = popxl.h2d_stream(START.shape, popxl.float32)
        x = ops.host_load(start)
        (x,) = ops.repeat(ir.create_graph(iteration, x, ipus), ITERATIONS, x)
        end = popxl.d2h_stream(x.shape, x.dtype)
        ops.host_store(end, x)
    session = popxl.Session(ir, "ipu_hw").__enter__()
    require_agreement(f"The loop on {ipus} IPUs", session.run({start: START})[end], eager_loop())
    return partial(session.run, {start: START})


def time_steps(rounds: int) -> None:
    one, several, profiled = "sim, 1 IPU", f"sim, {IPUS} IPUs", "the same, writing a profile"
    with tempfile.TemporaryDirectory() as folder:
        contenders = {EAGER: eager_loop, one: simulated_loop(1), several: simulated_loop(IPUS)}
        with environment(IPUSIM_PROFILE=folder):
            contenders[profiled] = simulated_loop(IPUS)
        ratios = race(f"{ITERATIONS:,} iterations of {OPS} tiny ops", contenders, rounds)
        contenders.clear()  # a session's last profile is written when it goes
    row("an op", f"{ratios[one]:7.2f} eager ops")
    row(f"an iteration's {IPUS} crossings", f"{(ratios[several] - ratios[one]) * OPS:7.2f} eager ops")
    row("writing a profile", f"{ratios[profiled] / ratios[several]:7.2f}x")
