import numpy as np

import popxl
from popxl import ops


def run(build, *arrays, device="ipu_hw", replicas=1, **options):
    """What `build` gives for tensors that hold these arrays, as a list."""
    ir = popxl.Ir(replicas)
    for name, value in options.items():
        setattr(ir._pb_ir.getSessionOptions(), name, value)
    with ir.main_graph, popxl.in_sequence():
        results = build(*(popxl.variable(array) for array in arrays))
        results = results if isinstance(results, list | tuple) else [results]
        streams = [popxl.d2h_stream(t.shape, t.dtype) for t in results]
        for stream, t in zip(streams, results, strict=True):
            ops.host_store(stream, t)
    with popxl.Session(ir, device) as session:
        outputs = session.run()
    return [outputs[stream] for stream in streams]


def seed(number):
    return np.array([number, 7], np.uint32)
