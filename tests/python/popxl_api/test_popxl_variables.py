"""Which part of a variable's host data each replica has, and what the host reads back."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from popxl_support import store

import ipusim
import popxl
from popxl import ops

GROUPINGS = [[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1], [0, 1, 2, 3], [0, 1, 1, 0]]


def make(kind, data, grouping, mode):
    """The variable, this replica's part of it, and the buffer that that came from, if any."""
    options = {"replica_grouping": grouping, "retrieval_mode": mode}
    if kind == "whole":
        return (*[popxl.variable(data, **options)] * 2, None)
    if kind == "sharded":
        return (*popxl.replica_sharded_variable(data, **options), None)
    if kind == "remote":
        buffer = popxl.remote_buffer(data.shape[-2:], popxl.int32, 2)
        return popxl.remote_variable(data, buffer, 1, **options), ops.remote_load(buffer, 1), buffer
    buffer = popxl.replica_sharded_buffer(data.shape, popxl.int32, grouping, entries=2)
    variable = popxl.remote_replica_sharded_variable(data, buffer, 1, **options)
    return variable, ops.remote_load(buffer, 1), buffer


@pytest.mark.parametrize("mode", ["one_per_group", "all_replicas"])
@pytest.mark.parametrize("kind", ["whole", "sharded", "remote", "remote sharded"])
@pytest.mark.parametrize(("assignment", "shape"), [(a, s) for a in GROUPINGS for s in [(2, 4), (3, 3)]])
def test_replicas_get_their_part_and_the_host_the_whole(kind, mode, assignment, shape):
    ir = popxl.Ir(4)
    grouping = ir.replica_grouping_from_assignments(assignment)
    by_group = np.arange(grouping.num_groups * np.prod(shape), dtype=np.int32).reshape(-1, *shape) + 1
    data = by_group if grouping.num_groups > 1 else by_group[0]
    with ir.main_graph, popxl.in_sequence():
        variable, part, buffer = make(kind, data, grouping, mode)
        stream = store(part)
        part += 100
        if buffer:
            ops.remote_store(buffer, 1, part)
    with popxl.Session(ir, "ipu_model") as session:
        seen = session.run()[stream].reshape(4, -1)
    shards = grouping.const_rg.group_size if "sharded" in kind else 1
    for replica, group in enumerate(assignment):
        start = assignment[:replica].count(group) % shards * part.nelms
        wanted = by_group[group].ravel()[start : start + part.nelms]
        assert_array_equal(seen[replica], np.pad(wanted, (0, part.nelms - wanted.size)))
    each_replica = mode == "all_replicas" and grouping.group_size > 1
    assert_array_equal(
        session.get_tensor_data(variable), (by_group[assignment] if each_replica else data) + 100
    )


def test_data_is_copied_unless_it_is_a_mapped_file(tmp_path):
    plain, mapped = np.ones(3, np.float32), np.memmap(tmp_path / "w", np.float32, "w+", shape=3)
    ir = popxl.Ir()
    with ir.main_graph:
        a, b = popxl.variable(plain), popxl.variable(mapped)
        b += a
    plain[:] = 9
    with popxl.Session(ir, "ipu_model") as session:
        session.run()
    assert session.get_tensor_data(b) is mapped
    assert_array_equal(np.fromfile(tmp_path / "w", np.float32), [1, 1, 1])


def test_a_64_bit_variable_keeps_its_dtype_on_the_host():
    ir = popxl.Ir()
    with ir.main_graph:
        v = popxl.variable([1, 2], popxl.int64)
        v += 1
    with popxl.Session(ir, "cpu") as session:
        session.run()
    assert_array_equal(session.get_tensor_data(v), np.array([2, 3], np.int64), strict=True)


def test_data_that_does_not_suit_its_grouping_or_buffer_is_refused():
    ir, data = popxl.Ir(4), np.ones((3, 4), np.float32)
    with ir.main_graph:
        with pytest.raises(ipusim.Error, match="2 replica groups"):
            popxl.variable(data, replica_grouping=ir.replica_grouping(group_size=2))
        with pytest.raises(ValueError, match="does not match buffer"):
            popxl.remote_variable(data, popxl.remote_buffer((4, 4), popxl.float32))
        with pytest.raises(ValueError, match="cannot be the shards"):
            popxl.remote_replica_sharded_variable(data, popxl.remote_buffer((5,), popxl.float32))
        with pytest.raises(ValueError, match="divisible"):
            popxl.replica_sharded_variable(data, shard_over=3)
    assert ir.main_graph.variables == ()


@pytest.mark.parametrize(
    "make",
    [
        lambda: popxl.variable(np.array([1, 2**31])),
        lambda: popxl.variable(np.array([-(2**31) - 1]), downcast=False),
        lambda: popxl.constant(np.array([2**32], np.uint64)),
        lambda: popxl.constant(2**31, popxl.int64),
        lambda: popxl.variable(1) + 2**32,
    ],
)
def test_integers_that_would_wrap_are_refused(make):
    with popxl.Ir().main_graph, pytest.raises(RuntimeError, match=r"holds -?\d+, which does not fit u?int32"):
        make()


def test_written_integers_must_fit_but_a_stated_dtype_takes_either_sign():
    ir = popxl.Ir()
    with ir.main_graph:
        wide, mask = popxl.variable([1], popxl.int64, "wide"), popxl.variable(-1, popxl.uint32)
    session = popxl.Session(ir)
    assert session.get_tensor_data(mask) == 2**32 - 1
    with pytest.raises(RuntimeError, match="'wide' holds 4294967296"):
        session.write_variable_data(wide, np.array([2**32]))


def test_the_nearest_choice_is_suggested():
    with popxl.Ir().main_graph, pytest.raises(ValueError, match="did you mean 'all_replicas'"):
        popxl.variable(1, retrieval_mode="all_replica")
    with pytest.raises(ValueError, match="did you mean 'ipu_model'"):
        popxl.Session(popxl.Ir(), "ipumodel")


def test_two_sessions_of_one_ir_each_read_their_own_value():
    ir = popxl.Ir()
    with ir.main_graph:
        count = popxl.variable(0)
        count += 1
    with popxl.Session(ir) as busy, popxl.Session(ir) as idle:
        for session in (busy, busy, idle):
            session.run()
        assert [int(session.get_tensor_data(count)) for session in (busy, idle, busy)] == [2, 1, 2]


@pytest.mark.parametrize(("before", "after"), [(1, 2), (4, 2)])
def test_a_grouping_for_another_number_of_replicas_is_refused(before, after):
    ir = popxl.Ir(before)
    with ir.main_graph:
        popxl.variable(1, name="w", replica_grouping=ir.replica_grouping())
    ir.replication_factor = after
    with pytest.raises(
        ipusim.Error, match=f"'w': its grouping is of {before} replicas, but the program has 2"
    ):
        popxl.Session(ir, "ipu_hw")
