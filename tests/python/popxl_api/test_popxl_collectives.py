"""Collectives and I/O tiles, against NumPy on all the replicas' tensors at once."""

import numpy as np
import pytest
from popxl_support import store

import popart
import popxl
from popxl import ops
from popxl.ops import collectives
from popxl_addons.ops import replicated_all_reduce_TP as tensor_parallel
from popxl_addons.ops.replicated_strided_collectives import replicated_all_gather_strided

ASSIGNMENT = [0, 1, 1, 0, 1, 0]
MEMBERS = np.array([[r for r, group in enumerate(ASSIGNMENT) if group == own] for own in ASSIGNMENT])
RANKS = [list(members).index(r) for r, members in enumerate(MEMBERS)]
REDUCTIONS = {
    "add": np.sum,
    "mean": np.mean,
    "mul": np.prod,
    "min": np.min,
    "max": np.max,
    "square_add": lambda x, axis: np.sum(x * x, axis),
}


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (len(ASSIGNMENT), *shape)).astype(np.float32)


def run(build, *arrays, **options):
    """`build` gets a grouping and each replica's tensors."""
    ir = popxl.Ir(len(ASSIGNMENT))
    for name, value in options.items():
        setattr(ir._pb_ir.getSessionOptions(), name, value)
    with ir.main_graph, popxl.in_sequence():
        inputs = {popxl.h2d_stream(a.shape[1:], popxl.dtype.as_dtype(a)): a for a in arrays}
        group = ir.replica_grouping_from_assignments(ASSIGNMENT)
        streams = [store(t) for t in build(group, *map(ops.host_load, inputs))]
    with popxl.Session(ir, "ipu_hw") as session:
        outputs = session.run(inputs)
    return [outputs[stream] for stream in streams]


def with_gradients(function, xs, dys):
    graph = popxl.gir().create_graph(function, *xs)
    count = len(graph.outputs)
    backward = popxl.transforms.autodiff(graph)
    call = ops.call_with_info(graph, *xs)
    return *call.outputs[:count], *ops.call(backward.graph, *dys, inputs_dict=backward.inputs_dict(call))


def differentiated(function, x, dy):
    return run(lambda group, t, dt: with_gradients(lambda u: function(u, group), [t], [dt]), x, dy)


def shards(wholes):
    flat = wholes.reshape(len(wholes), -1)
    rows = np.pad(flat, ((0, 0), (0, -flat.shape[1] % 3))).reshape(len(flat), 3, -1)
    return rows[range(len(rows)), RANKS]


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("scatters", [False, True])
def test_reductions_and_their_gradients(op, scatters):
    def expected(x):
        reduced = REDUCTIONS[op](x[MEMBERS], axis=1)
        return shards(reduced) if scatters else reduced

    x = numbers(2, 5).astype(np.float64)
    if op == "mul":
        x[0, 0, :2] = x[3, 0, 0] = 0
    dy = numbers(*expected(x).shape[1:], seed=1)
    function = collectives.replicated_reduce_scatter if scatters else collectives.replicated_all_reduce
    y, dx = differentiated(lambda t, group: function(t, op, group), x.astype(np.float32), dy)
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [np.sum(dy * (expected(x + step) - expected(x - step))) / 2e-6 for step in steps]
    np.testing.assert_allclose(y, expected(x), atol=1e-5)
    np.testing.assert_allclose(dx.ravel(), slopes, atol=1e-4)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gathering_and_slicing_are_each_others_gradient(axis):
    x = numbers(2, 4, 5)
    whole = np.array([np.concatenate(parts, axis) for parts in x[MEMBERS]])
    y, dx = differentiated(lambda t, group: collectives.replicated_all_gather(t, axis, group), x, whole)
    part, dwhole = differentiated(lambda t, group: collectives.replicated_slice(t, axis, group), whole, x)
    for actual, expected in ((y, whole), (dx, x), (part, x), (dwhole, whole)):
        np.testing.assert_array_equal(actual, expected)


def test_padded_shards_make_up_their_whole():
    def build(group, t):
        shard = collectives.replicated_reduce_scatter(t, "max", group, True)
        own = collectives.replica_sharded_slice(t, group)
        assert shard.shape == own.shape == (4,) and shard.meta_shape == own.meta_shape == (2, 5)
        whole = collectives.replicated_all_gather(shard, group=group)
        assert whole.meta_shape == ()
        return whole, replicated_all_gather_strided(own, group), replicated_all_gather_strided(t, group)

    x = numbers(2, 5)
    whole, mixed, flat = run(build, x)
    np.testing.assert_array_equal(whole, x[MEMBERS].max(1))
    np.testing.assert_array_equal(mixed.reshape(6, 10), shards(x)[MEMBERS].reshape(6, 12)[:, :10])
    np.testing.assert_array_equal(flat, x[MEMBERS].reshape(6, 30))


def test_tensor_parallel_forms_reduce_in_one_direction():
    x, dy = numbers(7), numbers(7, seed=1)
    y, dx = differentiated(
        lambda t, g: tensor_parallel.replicated_all_reduce_identical_inputs(t, group=g), x, dy
    )
    np.testing.assert_array_equal([y, dx], [x, dy[MEMBERS].sum(1)])
    y, dx = differentiated(
        lambda t, g: tensor_parallel.replicated_all_reduce_identical_grad_inputs(t, group=g), x, dy
    )
    np.testing.assert_array_equal([y, dx], [x[MEMBERS].sum(1), dy])


@pytest.mark.parametrize("shape", [(), (2,), (3, 70)])
def test_all_reduce_across_ipus_and_its_gradient(shape):
    def build(_group, *ts):
        placed = [t.copy_to_ipu(ipu) if ipu else t for t, ipu in zip(ts, (2, 0, 1), strict=True)]
        results = with_gradients(lambda *us: collectives.all_reduce(list(us), [2, 0, 1]), placed, placed)
        assert [t.ipu for t in results] == [2, 0, 1] * 2
        return results

    a, b, c = (numbers(*shape, seed=seed) for seed in range(3))
    np.testing.assert_array_equal(run(build, a, b, c), [a + b + c] * 6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("checks", "overflow"), [(False, 65504), (True, np.nan)])
def test_float16_is_rounded_once_in_place(checks, overflow):
    def build(group, t):
        collectives.replicated_all_reduce_(t, group=group)
        return [t]

    x = np.array([[2048 if rank == 0 else 1, 30000] for rank in RANKS], np.float16)
    np.testing.assert_array_equal(run(build, x, enableFloatingPointChecks=checks)[0], [[2050, overflow]] * 6)


def test_wrong_arguments_are_named():
    with popxl.Ir(4).main_graph:
        x = popxl.variable(np.zeros((3, 2), np.int32))
        with pytest.raises(ValueError, match="Not a valid op: sum"):
            collectives.replicated_all_reduce(x, "sum")
        with pytest.raises(ValueError, match="must equally divide"):
            collectives.replicated_slice(x)
        with pytest.raises(ValueError, match="output_shape"):
            collectives.replicated_all_gather(x, output_shape="flat")
        with pytest.raises(ValueError, match="meta shape"):
            collectives.replicated_all_gather(x, output_shape="meta_shape")
        with pytest.raises(popart.popart_exception, match="'mean' is not defined for int32"):
            collectives.replicated_all_reduce(x, "mean")


def test_collectives_and_gradients_pass_through_io_tiles():
    def reduce(t, group):
        with popxl.io_tiles():
            total = collectives.replicated_all_reduce(ops.io_tile_copy(t), group=group)
        assert (t.tile_set, total.tile_set) == ("compute", "io")
        return ops.io_tile_copy(total) * 2

    def build(group, t):
        return with_gradients(lambda u: reduce(u, group), [t], [t])

    x = numbers(40, 50)
    np.testing.assert_array_equal(run(build, x, numIOTiles=32), [2 * x[MEMBERS].sum(1)] * 2)
    with pytest.raises(popart.popart_exception, match="No IO tile graph for index 0"):
        run(build, x)
    with pytest.raises(popart.popart_exception, match="33 is an invalid number of IO tiles"):
        run(build, x, numIOTiles=33)
