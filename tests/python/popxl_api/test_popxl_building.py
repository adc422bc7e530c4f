"""What can be seen of a program without running it."""

import copy
import inspect
import itertools

import numpy as np
import pytest

import ipusim
import popxl
from popxl import ops
from popxl.errors import UndefinedValue
from popxl.utils import to_numpy

PAIR = popxl.TensorSpec((2,), popxl.float32)


@pytest.fixture
def ir():
    made = popxl.Ir()
    with made.main_graph:
        yield made


def test_an_engine_error_names_the_users_line_and_building_goes_on(ir):
    a, b = popxl.variable(np.ones(2)), popxl.variable(np.ones(3))
    with pytest.raises(ipusim.Error, match=r"\[2\] and \[3\]") as caught:
        a + b
    assert f"test_popxl_building.py:{inspect.currentframe().f_lineno - 1}" in str(caught.value)
    assert (a + a).shape == (2,)


def test_misplaced_inputs_are_named_as_the_op_names_them(ir):
    outer = popxl.variable(1.0) + 0
    with pytest.raises(ValueError, match="`rhs` is not in the current Graph"):
        ir.create_graph(lambda x: x + outer, outer)
    with pytest.raises(TypeError, match="`rhs` is not a Tensor"):
        ops.add(outer, "1")
    with pytest.raises(ValueError, match="`lhs` and `rhs` are located on different IPUs: 0 != 1"):
        outer + outer.copy_to_ipu(1)


def test_blocks_end_when_an_exception_leaves_them(ir):
    with pytest.raises(KeyError), popxl.ipu(3), popxl.name_scope("s"), popxl.io_tiles():
        ir.create_graph(lambda: {}["missing"])
    y = popxl.variable(1.0) + 1
    assert (popxl.gcg(), y.ipu, y.tile_set, y.id) == (ir.main_graph, 0, "compute", "add_out")


def test_ids_have_scopes_and_are_unique(ir):
    def layer(x):
        with popxl.name_scope("a"), popxl.name_scope("b"):
            return x + popxl.graph_input(x.shape, x.dtype, "w")

    graph = ir.create_graph(layer, PAIR)
    assert graph.name.endswith(".layer_subgraph(0)")
    assert [t.id for t in graph.inputs] == [f"{graph.name}/x", f"{graph.name}/a/b/w"]
    assert graph.get_tensor(graph.outputs[0].id) is graph.outputs[0]
    same = [popxl.variable(1, name="w"), popxl.constant(1, name="w"), popxl.variable(1, name="w")]
    assert same[0].id == "w"
    assert len({t.id for t in same}) == 3


def test_create_graph_finds_tensors_in_every_form_of_argument(ir):
    def fn(a: "popxl.TensorByRef", b: list[popxl.TensorByRef], n, *c, d, table=None, **e: popxl.TensorByRef):
        assert (n, table) == (5, {"k": 1})
        return (t for t in (a, *b, *c, d, *e.values()))

    graph = ir.create_graph(fn, PAIR, [PAIR, PAIR], 5, PAIR, d=PAIR, table={"k": 1}, z=PAIR)
    assert list(graph.inputs_by_name) == ["a", "b_0", "b_1", "c_0", "d", "z"]
    assert graph.outputs == graph.inputs
    assert {t.name for t in graph._by_ref_inputs} == {"a", "b_0", "b_1", "z"}
    with pytest.raises(TypeError, match="mixture"):
        ir.create_graph(lambda xs: None, [PAIR, 1])
    with pytest.raises(ValueError, match="Output of subgraph"):
        ir.create_graph(lambda: 1)


def test_a_variable_has_no_ipu_until_it_is_used(ir):
    v = popxl.variable(1.0)
    with pytest.raises(UndefinedValue):
        _ = v.ipu
    with pytest.raises(ValueError, match="specify `source`"):
        ops.ipu_copy(v, 1)
    assert (ops.ipu_copy(v, 1, source=2).ipu, v.ipu) == (1, 2)
    with pytest.raises(ipusim.Error, match="it is on IPU 2"):
        ops.ipu_copy(v, 1, source=0)


def test_an_input_of_the_main_graph_cannot_be_used(ir):
    x = popxl.graph_input(**PAIR)
    with pytest.raises(ipusim.Error, match="load its inputs from streams"):
        x + 1


def test_hooks_see_each_op_of_their_own_graph_once(ir):
    seen = []
    handle = ir.main_graph.register_op_created_hook(lambda op: seen.append(op.kind))
    x = popxl.variable(np.ones((2, 2)))
    x += x[0, ::-1]
    ir.create_graph(lambda t: t * 2, x)
    ir.main_graph.remove_op_created_hook(handle)
    x * 2
    assert seen == ["slice", "add_"]


def test_bad_calls_say_what_is_wrong(ir):
    graph, x = ir.create_graph(lambda left, right: left + right, PAIR, PAIR), popxl.variable(np.ones(2))
    for arguments, by_input, error, text in [
        ((x,), None, ValueError, r"(?s)Not enough inputs.*right"),
        ((x, x, x), None, ValueError, "Too many inputs"),
        ((x,), {graph.inputs[0]: x}, ValueError, "specified twice"),
        ((x,), {graph.outputs[0]: x}, ValueError, "not in the called graph"),
        ((x, None), None, TypeError, "could not be coerced"),
        ((x, x[:1]), None, ipusim.Error, "right.*does not match"),
    ]:
        with pytest.raises(error, match=text):
            ops.call(graph, *arguments, inputs_dict=by_input)


def test_a_shards_meta_shape_follows_it():
    ir = popxl.Ir(2)
    with ir.main_graph:
        whole, shard = popxl.replica_sharded_variable(np.ones((3, 3)))
        (result,) = ops.call(ir.create_graph(lambda t: t * 2, shard), shard)
        assert result.spec == popxl.TensorSpec((5,), popxl.float32, (3, 3))
        with pytest.raises(ipusim.Error, match="is not on the IPU"):
            whole + 1


@pytest.mark.parametrize("replicas", [1, 4, 6, 12])
def test_groupings_partition_the_replicas_and_transpose_back(replicas):
    ir = popxl.Ir(replicas)
    for stride, size in itertools.product(range(1, replicas + 1), repeat=2):
        if replicas % (stride * size):
            with pytest.raises(ValueError, match="factor"):
                ir.replica_grouping(stride, size)
            continue
        grouping = ir.replica_grouping(stride, size)
        members = np.argsort(grouping.assignment, kind="stable").reshape(-1, size)
        assert (np.diff(members) == stride).all()
        assert ir.replica_grouping_from_assignments(grouping.assignment).stride == grouping.stride
        assert grouping.transpose().group_size == grouping.num_groups
        assert grouping.transpose().transpose() == grouping


def test_host_data_is_narrowed_unless_a_dtype_is_given():
    assert [to_numpy(x).dtype for x in (1, 1.0, [True], np.ones(1, ">f8"))] == ["i4", "f4", "?", "f4"]
    assert to_numpy(1.0, popxl.float64).dtype == to_numpy(1.0, downcast=False).dtype == "f8"
    assert to_numpy(-1, popxl.uint32) == 2**32 - 1
    assert copy.deepcopy(popxl.float16) is popxl.dtype.as_dtype(np.ones(1, "f2")) is popxl.half
    with pytest.raises(ValueError, match="Expected numbers"):
        to_numpy(None, popxl.float32)
    with pytest.raises(TypeError, match=r"Expected a popxl\.dtype"):
        to_numpy(1, np.float32)


def test_io_tile_exchange_wants_one_step(ir):
    buffer = popxl.remote_buffer((2,), popxl.float32, 2)
    with popxl.transforms.io_tile_exchange():
        assert ops.remote_load(buffer, 0).tile_set == "io"
        ops.remote_load(buffer, 1)
    with pytest.raises(RuntimeError, match="remote_load, remote_store"), popxl.transforms.io_tile_exchange():
        ops.remote_store(buffer, 1, ops.remote_load(buffer, 0))


def test_a_dot_checkpoint_draws_ops_and_tensors(ir, tmp_path, monkeypatch):
    monkeypatch.delenv("POPART_DOT_CHECKS", raising=False)
    popxl.variable(1.0, name='say "w"') + 1
    ir.dot_checkpoint("now", tmp_path)
    assert r'"say \"w\"" -> op_0_2;' in (tmp_path / "now.dot").read_text()
