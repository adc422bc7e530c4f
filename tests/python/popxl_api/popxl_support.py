import popxl
from popxl import ops


def store(t):
    stream = popxl.d2h_stream(t.shape, t.dtype)
    ops.host_store(stream, t)
    return stream


def evaluate(build, replicas=1):
    """Runs, in sequence, a function that returns tensors, and gives their values."""
    ir = popxl.Ir(replicas)
    with ir.main_graph, popxl.in_sequence():
        streams = [store(t) for t in build()]
    with popxl.Session(ir, "ipu_hw") as session:
        outputs = session.run()
    return [outputs[stream] for stream in streams]
