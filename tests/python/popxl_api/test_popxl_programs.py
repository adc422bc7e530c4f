"""Control flow, indexing, printing and gradients, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from popxl_support import evaluate, store

import ipusim
import popxl
from popxl import ops


def random_index(rng, extent):
    if rng.random() < 0.3:
        return int(rng.integers(-extent, extent))
    start, stop = (None if rng.random() < 0.3 else int(rng.integers(-7, 7)) for _ in range(2))
    return slice(start, stop, rng.choice([None, 1, 2, 3, -1, -2]))


def test_basic_indexing_matches_numpy():
    rng, data = np.random.default_rng(0), np.arange(120, dtype=np.int32).reshape(4, 5, 6)
    keys = [tuple(random_index(rng, n) for n in data.shape[: rng.integers(1, 4)]) for _ in range(60)]

    def build():
        x = popxl.variable(data)
        return [x[key] for key in keys]

    for key, value in zip(keys, evaluate(build), strict=True):
        assert_array_equal(value, data[key], strict=True)


def test_gathers_masks_and_diagonals():
    data = np.arange(10, dtype=np.float32).reshape(2, 5)

    def build():
        x = popxl.variable(data)
        return x[[1, 1, 0]], x[data > 3], x.diag(), x.T.diag()

    expected = data[[1, 1, 0]], data * (data > 3), data.diagonal(), data.diagonal()
    for value, wanted in zip(evaluate(build), expected, strict=True):
        assert_array_equal(value, wanted)


def test_writes_reach_the_caller_only_by_reference():
    def by_value(t):
        t += 1

    def by_reference(t: popxl.TensorByRef):
        t += 1

    def build():
        a, b, c, d = (popxl.variable(0) for _ in range(4))
        copying, sharing = (popxl.gir().create_graph(fn, a) for fn in (by_value, by_reference))
        ops.call(copying, a)
        ops.call(sharing, b)
        ops.call_with_info(copying, c).set_parent_input_modified(c)
        ops.repeat(sharing, 5, d)
        return a, b, c, d

    assert evaluate(build) == [0, 1, 1, 5]


@pytest.mark.parametrize("count", [0, 1, 7])
def test_repeat_carries_its_outputs(count):
    def build():
        a, b = popxl.constant(0), popxl.constant(1)
        return ops.repeat(popxl.gir().create_graph(lambda x, y, k: (y, x + y * k), a, b, a), count, a, b, 2)

    x, y = 0, 1
    for _ in range(count):
        x, y = y, x + 2 * y
    assert evaluate(build) == [x, y]


@pytest.mark.parametrize("flag", [True, False])
def test_each_branch_takes_its_own_arguments(flag):
    def build():
        ir, x, n = popxl.gir(), popxl.variable([1.0, 2.0]), popxl.variable([3, 4])
        doubling = ir.create_graph(lambda t: t * 2, x)
        adding = ir.create_graph(lambda i, t: ops.cast(i, popxl.float32) + t, n, x)
        site = ops.conditional_with_info(popxl.variable(flag), doubling, adding, [x], [n, x])
        assert site.inputs[1:] == (x, n, x)
        assert site.parent_to_graph(n) is adding.inputs[0]
        return site.outputs

    assert_array_equal(evaluate(build)[0], [2, 4] if flag else [4, 6])


def test_a_remote_buffer_can_grow_after_it_is_used():
    def build():
        buffer, x = popxl.remote_buffer((9,), popxl.float16), popxl.variable([0, 0])
        buffer.set_remote_buffer_info(popxl.int32, (2,), 1)
        ops.remote_store(buffer, 2, popxl.constant([5, 6]))
        with pytest.raises(ValueError, match="in use"):
            buffer.set_remote_buffer_info(popxl.int32, (3,), 1)
        with pytest.raises(AttributeError, match="can't set attribute 'tensor_shape'"):
            buffer.tensor_shape = (3,)
        buffer.entries = 3
        with pytest.raises(ipusim.Error, match="and at most"):
            buffer.entries = 2**50
        ops.remote_load_(buffer, popxl.variable(2), x)
        return x, ops.remote_load(buffer, 1)

    assert_array_equal(evaluate(build), [[5, 6], [0, 0]])


def test_a_remote_buffer_can_hold_empty_tensors():
    def build():
        buffer = popxl.remote_buffer((0,), popxl.int32, 2)
        popxl.remote_variable(np.zeros(0, np.int32), buffer)
        ops.remote_store(buffer, 1, ops.remote_load(buffer, 0))
        return [ops.remote_load(buffer, 1)]

    assert evaluate(build)[0].shape == (0,)


def test_a_graph_that_never_runs_needs_no_inputs():
    def build():
        popxl.gir().create_graph(lambda: ops.host_load(popxl.h2d_stream((), popxl.int32)))
        return [popxl.constant(1) + 1]

    assert evaluate(build) == [2]


def test_autodiff_connects_through_a_call_site_made_before_it(capsys):
    x_data, w_data = np.array([[1, 2]], np.float32), np.array([[3], [4]], np.float32)

    def forward(x, w):
        return ops.print_tensor(x + 1, "h", print_gradient=True, digits=3) @ w

    def build():
        x, w = popxl.variable(x_data), popxl.variable(w_data)
        graph = popxl.gir().create_graph(forward, x, w)
        site = ops.call_with_info(graph, x, w)
        info = popxl.transforms.autodiff(graph)
        assert len(site.outputs) == 2
        assert [t.name for t in info.graph.outputs] == ["Gradient___x", "Gradient___w"]
        seed = popxl.constant([[2.0]])
        back = ops.call_with_info(info.graph, seed, inputs_dict=info.inputs_dict(site))
        gradients = info.fwd_parent_ins_to_grad_parent_outs(site, back)
        return gradients[x], gradients[w]

    dx, dw = evaluate(build)
    assert_allclose(dx, 2 * w_data.T)
    assert_allclose(dw, 2 * (x_data + 1).T)
    assert capsys.readouterr().err == "h: [\n [2.00 3.00]\n]\nh_gradient: [\n [6.00 8.00]\n]\n"


def test_autodiff_refuses_a_graph_that_writes_to_an_input():
    graph = popxl.Ir().create_graph(lambda t: ops.relu_(t), popxl.TensorSpec((2,), popxl.float32))
    with pytest.raises(ipusim.Error, match=r"contains a modifying op.*'t'"):
        popxl.transforms.autodiff(graph)


def test_print_tensor_follows_its_options(capsys):
    def build():
        ints, floats = popxl.constant(np.arange(100)), popxl.constant([-1500.0, 0.25])
        ops.print_tensor(ints, "i", summarise_threshold=9, edge_items=1, separator=",", open_bracket="<")
        ops.print_tensor(floats, "s", digits=2)
        ops.print_tensor(floats, "f", digits=5, float_format="fixed")
        return [ops.print_tensor(floats, "n", digits=0)]

    evaluate(build)
    printed = ["i: < 0,...,99]", "s: [-1.5e+03  2.5e-01]", "f: [-1500.0     0.2]", "n: [-1500.0 0.25]"]
    assert capsys.readouterr().err.splitlines() == printed


def test_order_is_ambiguous_only_outside_a_sequence():
    def session(in_sequence):
        ir = popxl.Ir()
        with popxl.in_sequence(in_sequence), ir.main_graph:
            x = popxl.variable(1.0)
            store(x * 2)
            x += 1
        return popxl.Session(ir, "cpu")

    assert session(True).ir.main_graph.variables
    with pytest.raises(ipusim.Error, match=r"^Inplacing ambiguity detected\."):
        session(False)


def test_a_list_as_an_index_follows_numpy():
    (taken,) = evaluate(lambda: [popxl.variable([1, 2, 3])[[-1, 0, -3]]])
    assert taken.tolist() == [3, 1, 1]
    with pytest.raises(IndexError, match="Index 3 is out of range"):
        evaluate(lambda: [popxl.variable([1, 2, 3])[np.array([0, 3])]])


def test_a_negative_label_is_hot_nowhere():
    (hot,) = evaluate(
        lambda: [ops.onehot(popxl.variable([-1, 1]), popxl.constant(2), popxl.constant([0, 1]), -1)]
    )
    assert hot.tolist() == [[0, 0], [0, 1]]


def test_a_list_need_only_fit_the_stream_that_it_feeds():
    ir = popxl.Ir()
    with ir.main_graph:
        seeds = popxl.h2d_stream((1,), popxl.uint32)
        result = store(ops.host_load(seeds))
    with popxl.Session(ir) as session:
        assert session.run({seeds: [2**32 - 1]})[result] == 2**32 - 1


def test_a_repeat_is_not_taken_for_one_call_of_a_differentiated_graph():
    ir = popxl.Ir()
    with ir.main_graph:
        x = popxl.variable(3.0)
        square = ir.create_graph(lambda x: x * x, x)
        backward = popxl.transforms.autodiff(square)
        with pytest.raises(TypeError, match="a graph that contains the repeat"):
            backward.inputs_dict(ops.repeat_with_info(square, 2, x))
