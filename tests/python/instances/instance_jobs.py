"""Programs for 4 replicas, in any number of instances. Usage: instance_jobs.py JOB...

A job yields named arrays. Those called "own ..." have a row for each of this instance's replicas.
"""

import sys

import numpy as np

import popart
import popdist
import popdist.popart
import popxl
from popxl import ops
from popxl.ops import collectives

REPLICAS, WIDTH = 4, 8


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def own(array, axis=0):
    """This instance's part of an axis of replicas."""
    first = popdist.getReplicaIndexOffset()
    return np.take(array, range(first, first + popdist.getNumLocalReplicas()), axis)


def small_device(ipus_per_replica=1):
    count = ipus_per_replica * popdist.getNumLocalReplicas()
    return popart.DeviceManager().createIpuModelDevice({"numIPUs": count, "tilesPerIPU": 4})


def load(stream_data, shape):
    """Adds an input whose rows, one for each replica, are `shape`."""
    stream = popxl.h2d_stream(shape[1:], popxl.float32)
    part = own(normal(len(stream_data), *shape))
    stream_data[stream] = part if len(part) > 1 else part[0]
    return ops.host_load(stream)


def store(tensor):
    stream = popxl.d2h_stream(tensor.shape, tensor.dtype)
    ops.host_store(stream, tensor)
    return stream


def all_to_all(tensor, group):
    """The engine has it, but PopXL has no name for it."""
    return collectives._replicas._collective("all_to_all", tensor, group)


def collective_ops():
    ir, data, streams = popxl.Ir(replication="popdist"), {}, {}
    with ir.main_graph:
        x = load(data, (REPLICAS, 4, 37))
        for number, groups in enumerate(([0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1], [0, 1, 1, 0])):
            group = ir.replica_grouping_from_assignments(groups)
            streams |= {
                f"sum {number}": store(collectives.replicated_all_reduce(x, group=group)),
                f"gather {number}": store(collectives.replicated_all_gather(x, group=group)),
                f"scatter {number}": store(collectives.replicated_reduce_scatter(x, "max", group)),
                f"slice {number}": store(collectives.replica_sharded_slice(x, group)),
                f"swap {number}": store(all_to_all(x[: group.group_size], group)),
            }
    with popxl.Session(ir, small_device()) as session:
        outputs = session.run(data)
    for name, stream in streams.items():
        yield f"own {name}", outputs[stream].reshape(-1, *stream.shape)
    yield "cycles", session._pb_session.getCycleCount()


def uneven_work():
    """Only the last replica takes the slow branch, and the collective makes all wait for it."""
    ir = popxl.Ir(replication="popdist")
    with ir.main_graph:
        apart = ir.replica_grouping(group_size=1)
        is_slow = popxl.variable(np.arange(REPLICAS) == REPLICAS - 1, replica_grouping=apart)
        x = popxl.variable(normal(0, 32, 32))
        slow, quick = ir.create_graph(lambda t: t @ t @ t, x), ir.create_graph(lambda t: t + 1, x)
        (y,) = ops.conditional(is_slow, slow, quick, [x], [x])
        store(collectives.replicated_all_reduce(y))
    with popxl.Session(ir, small_device()) as session:
        session.run()
    yield "clocks", [list(clock.values()) for clock in session._program.profile()["ipu_cycles"]]


def shared_file():
    """Every instance maps one file, and its variable must be updated once in each run. Callbacks see it."""
    popdist.execute_on_instances({0}, np.ones(WIDTH, np.float32).tofile, "counts")
    mapped = np.memmap("counts", np.float32, "r+")
    ir, seen = popxl.Ir(replication="popdist"), [[] for _ in range(popdist.getNumLocalReplicas())]
    with ir.main_graph, popxl.in_sequence():
        buffer = popxl.remote_buffer((WIDTH,), popxl.float32, 1)
        counts = popxl.remote_variable(mapped, buffer, 0)
        total = collectives.replicated_all_reduce(ops.remote_load(buffer, 0))
        ops.remote_store(buffer, 0, ops.remote_load(buffer, 0) + total)
        stream = store(
            total * popxl.variable(normal(0, REPLICAS), replica_grouping=ir.replica_grouping(1, 1))
        )
    with popxl.Session(ir, small_device()) as session:
        program = session._program
        program.listen(
            program.streams[stream.tensor_id, True], lambda replica, item: seen[replica].append(item)
        )
        session._weights.mark(host_is_current=False)
        for _ in range(3):
            program.run()
    yield "counts", session.get_tensor_data(counts)
    yield "own totals", seen


def popxl_training():
    """Least squares, with one weight in shards and one that pairs of replicas share."""
    ir, data = popxl.Ir(replication="popdist"), {}
    pairs = ir.replica_grouping(group_size=2)
    with ir.main_graph, popxl.in_sequence():
        x = load(data, (REPLICAS, 3, WIDTH))
        buffer = popxl.replica_sharded_buffer((WIDTH, WIDTH), popxl.float32)
        remote = popxl.remote_replica_sharded_variable(normal(1, WIDTH, WIDTH), buffer)
        shard = ops.remote_load(buffer, 0)
        bias = popxl.variable(normal(2, 2, WIDTH), replica_grouping=pairs, retrieval_mode="all_replicas")
        error = x @ collectives.replicated_all_gather(shard) + bias - x
        shard -= collectives.replicated_reduce_scatter(x.T @ error * 0.01, "add", None, True)
        ops.remote_store(buffer, 0, shard)
        ops.add_(bias, collectives.replicated_all_reduce(ops.sum(error, axis=0) * -0.01, "mean", pairs))
    with popxl.Session(ir, small_device()) as session:
        for _ in range(3):
            session.run(data)
    yield "weight", session.get_tensor_data(remote)
    yield "bias", session.get_tensor_data(bias)


def popart_training():
    """A pipeline over two IPUs, with dropout, a weight for each pair of replicas, and sharded state."""
    b, local = popart.Builder(), popdist.getNumLocalReplicas()
    x = b.addInputTensor(popart.TensorInfo("FLOAT", [2, WIDTH]), "x")
    pairs = popart.VariableSettings(
        popart.CommGroup(popart.CommGroupType.Consecutive, 2), popart.VariableRetrievalMode.AllReplicas
    )
    first = normal(popdist.getInstanceIndex(), WIDTH, WIDTH)  # until it is broadcast
    with b.virtualGraph(0), b.pipelineStage(0):
        y = b.aiOnnx.dropout([b.aiOnnx.matmul([x, b.addInitializedInputTensor(first, "a")])], 1, 0.25)[0]
    with b.virtualGraph(1), b.pipelineStage(1):
        y = b.aiOnnx.matmul([y, b.addInitializedInputTensor(normal(9, 2, WIDTH, WIDTH), pairs, "b")])
        loss = b.aiGraphcore.l1loss([y], 1.0)
    options = popart.SessionOptions(
        virtualGraphMode=popart.VirtualGraphMode.Manual,
        enablePipelining=True,
        enableGradientAccumulation=True,
        accumulationFactor=3,
        instrumentWithHardwareCycleCounter=True,
    )
    popdist.popart.configureSessionOptions(options)
    state = options.optimizerStateTensorLocationSettings
    state.location.replicatedTensorSharding = popart.ReplicatedTensorSharding.On
    state.minElementsForReplicatedTensorSharding = 1
    optimizer, flow = popart.Adam({"defaultLearningRate": (0.1, True)}), popart.DataFlow(1, [y])
    session = popart.TrainingSession(
        b.getModelProto(), flow, loss, optimizer, small_device(2), userOptions=options
    )
    session.prepareDevice()
    session.broadcastWeights()
    session.weightsFromHost()
    session.setRandomSeed(5)
    anchors = session.initAnchorArrays()
    for step in range(3):
        session.run(popart.PyStepIO({x: own(normal(step, 3, REPLICAS, 2, WIDTH), 1)}, anchors))
    weights = {"a": np.empty_like(first), "b": np.empty((REPLICAS, WIDTH, WIDTH), np.float32)}
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO(weights))
    yield from weights.items()
    yield from ((f"saved {name}", value) for name, value in session._saved_values().items())
    yield "own y", anchors[y].reshape(3, local, -1).swapaxes(0, 1)
    yield "cycles", session.getCycleCount()


def poptorch_training():
    """In float16, with dropout and stochastic rounding."""
    import torch

    import popdist.poptorch
    import poptorch

    class Model(torch.nn.Sequential):
        def forward(self, x):
            return poptorch.identity_loss((super().forward(x) - x).square(), "mean")

    torch.manual_seed(0)
    model = Model(torch.nn.Linear(WIDTH, 16), torch.nn.Dropout(0.25), torch.nn.Linear(16, WIDTH)).half()
    yield "start", model[0].weight.detach().numpy().copy()
    options = popdist.poptorch.Options(ipus_per_replica=1).deviceIterations(2).randomSeed(3)
    options.Precision.enableStochasticRounding(True)
    trainer = poptorch.trainingModel(model, options, poptorch.optim.AdamW(model.parameters(), lr=0.01))
    for step in range(3):
        trainer(torch.from_numpy(own(normal(step, 2, REPLICAS, 3, WIDTH), 1)).reshape(-1, WIDTH).half())
    popdist.execute_on_instances({0}, trainer.copyWeightsToHost)  # which needs no other instance
    yield from ((name, value.numpy()) for name, value in model.state_dict().items())


def results(*jobs):
    return {f"{job}: {name}": np.array(value) for job in jobs for name, value in globals()[job]()}


if __name__ == "__main__":
    np.savez(str(popdist.getInstanceIndex()), **results(*sys.argv[1:]))
