"""What a pipeline costs in simulated time."""

import numpy as np
import pytest

import popart
import popxl
import popxl_addons as addons
from popxl import ops

WIDTH, PRODUCTS = 256, 8
TILES = 32  # so few that a stage far outlasts the host's latency, with little arithmetic to simulate


def cycles_of(ir, inputs, ipus=1):
    device = popart.DeviceManager().acquireAvailableDevice(numIpus=ipus, tilesPerIpu=TILES)
    with popxl.Session(ir, device) as session:
        session.run(inputs)
        return session._program.profile()["cycles"]


def stage(x):
    w = popxl.variable(np.eye(WIDTH, dtype=np.float32))
    for _ in range(PRODUCTS):
        x = x @ w
    return x


def one_stage_cycles():
    """From the difference of two loops, so that loading and storing are left out."""
    totals = []
    for passes in (1, 2):
        ir = popxl.Ir()
        with ir.main_graph:
            x = ops.host_load(popxl.h2d_stream((WIDTH, WIDTH), popxl.float32))
            for _ in range(passes):
                x = stage(x)
            addons.host_store(x)
        totals.append(cycles_of(ir, {ir.get_all_h2d_streams().pop(): np.ones((WIDTH, WIDTH), np.float32)}))
    return totals[1] - totals[0]


@pytest.mark.parametrize(("stages", "steps"), [(2, 4), (4, 8)])
def test_balanced_stages_take_one_stage_time_for_each_cycle(stages, steps):
    ir = popxl.Ir()
    ir.num_host_transfers = steps
    with ir.main_graph:
        stream = popxl.h2d_stream((1, WIDTH), popxl.float32)
        with addons.pipelined_execution(steps) as pipeline:
            for number in range(stages):
                with pipeline.stage(number), popxl.ipu(number):
                    if number == 0:
                        x = ops.host_load(stream) + popxl.constant(np.zeros((WIDTH, 1), np.float32))
                    x = stage(x)
                    if number < stages - 1:
                        x = x.copy_to_ipu(number + 1)
                    else:
                        addons.host_store(x[0])
    cycles = cycles_of(ir, {stream: np.ones((steps, 1, WIDTH), np.float32)}, stages)
    ratio = cycles / (steps + stages - 1) / one_stage_cycles()
    assert ratio == pytest.approx(1, abs=0.1)
