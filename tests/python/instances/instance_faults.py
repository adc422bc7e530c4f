"""Two instances that go wrong. Usage: instance_faults.py FAULT..."""

import os
import signal
import sys

import numpy as np

import ipusim
import popdist
import popxl
from popxl import ops

IS_SECOND = popdist.getInstanceIndex() == 1


def session(size=4, entry=0, reduces=True):
    ir = popxl.Ir(replication="popdist")
    with ir.main_graph, popxl.in_sequence():
        x = ops.remote_load(popxl.remote_buffer((size,), popxl.float32, 1), popxl.variable(np.int32(entry)))
        branches = [ir.create_graph(f, x) for f in (ops.collectives.replicated_all_reduce, ops.relu)]
        (y,) = ops.conditional(popxl.variable(np.array(reduces)), *branches, [x], [x])
        ops.host_store(popxl.d2h_stream(y.shape, y.dtype), y)
    return popxl.Session(ir, "ipu_model")


def run(**settings):
    with session(**settings) as made:
        made.run()


def killed():
    with session() as made:
        made.run()
        if IS_SECOND:
            os.kill(os.getpid(), signal.SIGKILL)
        made.run()


FAULTS = {
    "branch": lambda: run(reduces=IS_SECOND),
    "call": popdist.synchronize if IS_SECOND else run,
    "exit": sys.exit if IS_SECOND else run,
    "index": lambda: run(entry=7 * IS_SECOND),
    "killed": killed,
    "none": run,
    "shape": lambda: run(size=4 + 4 * IS_SECOND),
}

for fault in sys.argv[1:]:
    try:
        FAULTS[fault]()
        outcome = "ran"
    except ipusim.Error as error:
        outcome = error
    os.write(1, f"{fault}: {outcome}\n".encode())  # in one piece, or the instances' lines could mingle
