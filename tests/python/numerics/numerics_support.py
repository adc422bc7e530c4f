import torch

import check_cost
import poptorch
import popxl
from popxl import ops


def run(build, *arrays, device="ipu_hw", **options):
    """What `build` gives for variables that hold these arrays, as a list."""
    ir = popxl.Ir()
    for name, value in options.items():
        setattr(ir._pb_ir.getSessionOptions(), name, value)
    with ir.main_graph, popxl.in_sequence():
        results = build(*map(popxl.variable, arrays))
        results = results if isinstance(results, tuple) else [results]
        streams = [popxl.d2h_stream(t.shape, t.dtype) for t in results]
        for stream, t in zip(streams, results, strict=True):
            ops.host_store(stream, t)
    with popxl.Session(ir, device) as session:
        outputs = session.run()
    return [outputs[stream] for stream in streams]


def transformer(layers=9):
    torch.manual_seed(0)
    return check_cost.Transformer(layers, width=32, heads=2).half()


def train(model, loss_scaling=1024, ipus=1, steps=1, options=None, optimizer=poptorch.optim.SGD):
    """Returns the last loss. Two IPUs make a pipeline."""
    options = options or poptorch.Options()
    if ipus > 1:
        options.Training.gradientAccumulation(4)
        poptorch.BeginBlock(model.layers[len(model.layers) // 2], ipu_id=1)
    program = poptorch.trainingModel(
        model, options, optimizer(model.parameters(), lr=1e-3, loss_scaling=loss_scaling)
    )
    tokens = torch.randint(256, (steps, 8 if ipus > 1 else 2, 16))
    return [program(batch) for batch in tokens][-1]
