"""Batch serialisation, pipelines, loops and sharding."""

import numpy as np
import pytest
from addons_support import Dense, dense_gradients, random, run

import popxl
import popxl_addons as addons
from popxl import ops
from popxl_addons import rts
from popxl_addons.transforms.pipelining import Restore, Stash
from popxl_addons.transforms.repeat_graph import repeat_graph

W = random(4, 4, seed=2)
IO_MODES = ["compute", "io", "io_overlapped"]


def ir_with_io_tiles(transfers, replicas=1):
    ir = popxl.Ir(replicas)
    ir._pb_ir.getSessionOptions().numIOTiles = 32
    ir.num_host_transfers = transfers
    return ir


@pytest.mark.parametrize("steps", [1, 2, 3, 5])
@pytest.mark.parametrize("io_mode", IO_MODES)
def test_two_serialised_layers_train_from_rows_of_buffers(io_mode, steps):
    xs = random(steps, 2, 4)
    ir = ir_with_io_tiles(steps)
    with ir.main_graph, popxl.in_sequence():
        factories, forward = Dense(W).create_graph(popxl.TensorSpec((2, 4), popxl.float32))
        x, y = forward.graph.inputs[0], forward.graph.outputs[0]
        mean_factories, backward = addons.autodiff_with_accumulation(forward, [forward.args.w], None, [x])
        dy, dx = backward.graph.inputs[0], backward.graph.outputs[0]
        values, gradients = addons.batch_serial_buffer(x), addons.batch_serial_buffer(x)
        loads = {x: (values, 0), dy: addons.RemoteHandle(gradients, lambda row: row + 1)}
        stores = {y: (values, 1), dx: (gradients, 0)}
        fwd, bwd = addons.batch_serialise_fwd_and_grad(
            forward, backward, forward.args, steps, loads, {}, stores, rows=3, io_mode=io_mode
        )
        for step in range(steps):
            ops.remote_store(values, step, popxl.constant(xs[step]))
            ops.remote_store(gradients, 2 * steps + step, popxl.constant(np.ones((2, 4))))
        layers = [factories.init(f"layer{row}") for row in range(2)]
        for row, layer in enumerate(layers):
            fwd.graph.bind(layer).call(row)
        for row, layer in reversed(list(enumerate(layers))):
            layer.update(mean_factories.init(f"layer{row}"))
            bwd.graph.bind(layer).call(row)
        streams = [addons.host_store(layer.accum.w) for layer in layers]
    hidden = [dense_gradients(np.tanh(x @ W), W, 1) for x in xs]
    expected = [[dense_gradients(x, W, h[0])[1], h[1]] for x, h in zip(xs, hidden, strict=True)]
    found = [result.reshape(steps, 4, 4)[0] for result in run(ir, streams)]
    np.testing.assert_allclose(found, np.mean(expected, axis=0), atol=1e-5)


def test_every_io_mode_splits_the_seed_alike():
    def noise(io_mode):
        ir = ir_with_io_tiles(4)
        with ir.main_graph:
            _, seed = addons.seed_variable(5)
            graph = addons.GraphWithNamedArgs(ir.create_graph(lambda s: ops.random_uniform(s, (3,)), seed))
            stream = popxl.d2h_stream((3,), popxl.float32)
            stores = {graph.graph.outputs[0]: stream}
            addons.batch_serialise(graph, 4, {}, stores, {}, graph.graph.inputs[0], 1, io_mode).graph.call(
                0, seed
            )
        return run(ir, [stream])[0]

    first, *others = map(noise, IO_MODES)
    assert np.unique(first).size == first.size
    np.testing.assert_array_equal(others, [first, first])


@pytest.mark.parametrize("use_io_tiles", [False, True])
def test_reducing_then_gathering_is_a_mean(use_io_tiles):
    data = {"even": random(4, 2, 4), "odd": random(4, 3)}
    ir = ir_with_io_tiles(1, replicas=4)
    with ir.main_graph, popxl.in_sequence():
        own = ir.replica_grouping(group_size=1)
        tensors = addons.NamedTensors(**{k: popxl.variable(v, replica_grouping=own) for k, v in data.items()})
        reduce, keys = rts.reduce_replica_sharded_graph(tensors, "mean", use_io_tiles)
        shards = addons.NamedTensors.pack(keys, reduce.bind(tensors).call())
        assert (shards.even.shape, shards.odd.shape) == ((2,), (3,))
        buffers = addons.named_buffers(shards)
        addons.store_remote_graph(buffers, 2, use_io_tiles).bind(shards).call(1)
        load, keys = addons.load_remote_graph(buffers, 2, use_io_tiles)
        loaded = addons.NamedTensors.pack(keys, load.call(1))
        gather, _ = rts.all_gather_replica_sharded_graph(loaded, use_io_tiles)
        streams = list(map(addons.host_store, gather.bind(loaded).call()))
    for found, given in zip(run(ir, streams), data.values(), strict=True):
        np.testing.assert_allclose(found, np.broadcast_to(given.mean(0), given.shape), atol=1e-6)


def test_a_repeated_graph_keeps_its_writes_and_routed_tensors():
    ir = popxl.Ir()
    ir.num_host_transfers = 3
    with ir.main_graph, popxl.in_sequence():
        total, inner = popxl.variable(1), ir.create_empty_graph()
        ops.call(inner)
        with inner:
            ops.add_(addons.route_tensor_into_graph(total, modified=True), popxl.constant(2))
        stream = addons.host_store(total)
    assert addons.is_subgraph(repeat_graph(ir.main_graph, 3), inner)
    assert run(ir, [stream])[0].tolist() == [3, 5, 7]


def test_memory_proportions_follow_the_ipu():
    ir = popxl.Ir()
    with ir.main_graph:
        for ipu in range(3):
            with popxl.ipu(ipu):
                _ = popxl.variable(W) @ popxl.variable(W)
    addons.set_available_memory_proportion_by_ipu(ir, [0.25, 0.5])
    lines = [line for line in ir._pb_ir._dump().splitlines() if "matmul" in line and "proportion" in line]
    assert ["0.25" in line for line in lines] == [True, False, True]
    with pytest.raises(ValueError, match="at most 1"):
        addons.set_available_memory_proportion_by_ipu(ir, [30])


def test_a_pipeline_trains_with_stashed_activations():
    xs = random(7, 2, 4)
    ir = popxl.Ir()
    ir.num_host_transfers = len(xs)
    with ir.main_graph:
        stream = popxl.h2d_stream((2, 4), popxl.float32)
        factories, forward = Dense(W).create_graph(stream.spec)
        mean_factories, backward = addons.autodiff_with_accumulation(forward, [forward.args.w])
        with addons.pipelined_execution(len(xs)) as pipeline:
            weights, means = factories.init(), mean_factories.init()
            with pipeline.stage(0):
                site = forward.bind(weights).call_with_info(ops.host_load(stream))
                y = site.outputs[0].copy_to_ipu(1)
            with pipeline.stage(1), popxl.ipu(1):
                dy = (y * 2).copy_to_ipu(0)
            with pipeline.stage(2):
                activations = pipeline.stash_and_restore_activations(site, backward.grad_graph_info)
                backward.bind(means).call(dy, args=activations)
    with popxl.Session(ir, "ipu_hw") as session:
        session.run({stream: xs})
    expected = np.mean([dense_gradients(x, W, 2 * np.tanh(x @ W))[1] for x in xs], axis=0)
    np.testing.assert_allclose(session.get_tensor_data(means.accum.w), expected, atol=1e-5)


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_outer_tensor_is_restored_as_an_earlier_stage_saw_it(by_hand):
    ir = popxl.Ir()
    ir.num_host_transfers = 6
    with ir.main_graph, popxl.in_sequence():
        count = popxl.variable([0])
        with addons.pipelined_execution(6) as pipeline:
            with pipeline.stage(0):
                ops.add_(count, popxl.constant(1))
                if by_hand:
                    factories, stash = Stash().create_graph(count, 3)
                    ring = factories.init("stash")
                    stash.bind(ring).call(count)
            with pipeline.stage(1), popxl.ipu(1):
                addons.host_store(popxl.constant(1) + 1)
            with pipeline.stage(2):
                if by_hand:
                    factories, restore = Restore().create_graph(ring.stash)
                    (then,) = restore.bind(factories.init("restore")).call(ring.stash)
                else:
                    then = pipeline.stash_and_restore_tensor(count, from_stage=0)
                streams = [addons.host_store(then), addons.host_store(count)]
    then, now = run(ir, streams)
    assert (then.ravel().tolist(), now.ravel().tolist()) == ([1, 2, 3, 4, 5, 6], [3, 4, 5, 6, 6, 6])


def test_wrong_pipelines_say_why():
    with popxl.Ir().main_graph:
        x = popxl.variable(1)
        with pytest.raises(RuntimeError, match="in a stage context"), addons.pipelined_execution(4):
            _ = x + 1
        with (
            pytest.raises(ValueError, match="steps=1 stages=1"),
            addons.pipelined_execution(1) as p,
            p.stage(0),
        ):
            _ = x + 1
        with pytest.raises(RuntimeError, match="from_stage"), addons.pipelined_execution(4) as p, p.stage(1):
            p.stash_and_restore_tensor(x)


def test_prints_obey_the_log_level(monkeypatch, capsys):
    monkeypatch.setenv("MODEL_LOG_LEVEL", "INFO")
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        addons.print_text("hidden")
        addons.print_text("here", level="INFO")
        addons.print_tensor(popxl.constant(3), "three", level="WARN")
    run(ir, [])
    assert capsys.readouterr().err == "here: []\nthree: 3\n"
