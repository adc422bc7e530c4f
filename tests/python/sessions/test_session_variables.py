"""popxl.Session: variables on the host, on the device and in mapped files."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import popart
import popxl
import stream_weights
from popxl import ops

PLACES = ["tiles", "remote", "sharded", "remote sharded"]


def incrementer(data, place, replicas=1, grouping=(1, None), **options):
    """A program that adds each replica's input to its part of a variable."""
    ir = popxl.Ir(replication=replicas)
    with ir.main_graph, popxl.in_sequence():
        group = options["replica_grouping"] = ir.replica_grouping(*grouping)
        buffer = None
        if place == "tiles":
            variable = part = popxl.variable(data, name="w", **options)
        elif place == "sharded":
            variable, part = popxl.replica_sharded_variable(data, name="w", **options)
        elif place == "remote":
            buffer = popxl.remote_buffer(data.shape[group.num_groups > 1 :], popxl.float32, 2)
            variable = popxl.remote_variable(data, buffer, 1, name="w", **options)
        else:
            buffer = popxl.replica_sharded_buffer(data.shape, popxl.float32, group, entries=2)
            variable = popxl.remote_replica_sharded_variable(data, buffer, 1, name="w", **options)
        if buffer:
            part = ops.remote_load(buffer, 1)
        step = popxl.h2d_stream((), popxl.float32)
        part += ops.host_load(step)
        if buffer:
            ops.remote_store(buffer, 1, part)
    return ir, variable, step


def mapped(path, values, mode="r+"):
    np.asarray(values, np.float32).tofile(path)
    return np.memmap(path, np.float32, mode, shape=np.shape(values))


@pytest.mark.parametrize("retrieval_mode", ["one_per_group", "all_replicas"])
@pytest.mark.parametrize("elems", [5, 6])
@pytest.mark.parametrize("place", PLACES)
def test_groups_and_shards_come_back_whole(place, elems, retrieval_mode):
    data = np.random.default_rng(0).integers(100, size=(2, elems)).astype(np.float32)
    ir, w, step = incrementer(data, place, 4, (2, 2), retrieval_mode=retrieval_mode)
    steps = np.float32([100, 200, 300, 400])
    with popxl.Session(ir, "ipu_hw") as session:
        session.run({step: steps})
    groups = [0, 1, 0, 1]
    if "sharded" in place:
        expected = [data[g] + np.repeat(steps[g::2], 3)[:elems] for g in groups]
    else:
        expected = data[groups] + steps[:, None]
    np.testing.assert_array_equal(
        session.get_tensor_data(w), expected[: 2 if retrieval_mode == "one_per_group" else 4]
    )


@pytest.mark.parametrize("place", PLACES)
def test_writes_reach_the_device_now_or_on_entry(place):
    ir, w, step = incrementer(np.zeros(5, np.float32), place, 2)
    session = popxl.Session(ir, "ipu_hw")
    session.write_variable_data(w, np.full(5, 10, np.float32))
    with session:
        session.run({step: [1, 1]})
        first = session.get_tensor_data(w)
        session.run({step: [1, 1]})
        assert first.tolist() == [11] * 5
        session.write_variable_data(w, np.full(5, 20, np.float32))
        session.run({step: [1, 1]})
    with session:
        session.run({step: [1, 1]})
    assert session.get_tensor_data(w).tolist() == [22] * 5


def test_writing_one_variable_keeps_what_runs_did_to_another():
    ir, w, step = incrementer(np.zeros(2, np.float32), "tiles")
    with ir.main_graph:
        other = popxl.variable(1.0)
    with popxl.Session(ir) as session:
        session.run({step: 3})
        session.write_variable_data(other, 2)
        assert [data.tolist() for data in session.get_tensors_data(iter([w, other])).values()] == [[3, 3], 2]


@pytest.mark.parametrize("place", PLACES)
def test_the_host_keeps_its_values_when_told_to(place):
    ir, w, step = incrementer(np.zeros(4, np.float32), place, 2)
    with popxl.Session(ir, "ipu_hw", weights_to_host_on_exit=False) as session:
        session.run({step: [1, 1]})
        session.weights_to_host()
        session.run({step: [1, 1]})
    assert session.get_tensor_data(w).tolist() == [1] * 4


def test_wrong_writes_change_nothing():
    ir, w, _ = incrementer(np.zeros(2, np.float32), "tiles")
    with ir.main_graph:
        other, constant = popxl.variable(1.0), popxl.constant(1.0)
    session = popxl.Session(ir)
    for tensor, data, error in (
        (w, np.ones(2), TypeError),
        (w, np.ones(3, np.float32), ValueError),
        (constant, 2, TypeError),
    ):
        with pytest.raises(error):
            session.write_variables_data({other: 5, tensor: data})
    assert session.get_tensor_data(other) == session.get_tensor_data(constant) == 1


@pytest.mark.parametrize("elems", [5, 6])
@pytest.mark.parametrize("place", PLACES)
def test_a_mapped_variable_is_the_users_own_file(place, elems, tmp_path):
    data = mapped(tmp_path / "w", range(elems))
    ir, w, step = incrementer(data, place, 2)
    with popxl.Session(ir, "ipu_hw") as session:
        session.run({step: [1, 1]})
        assert session.get_tensor_data(w) is data and data[0] == 1
        session.run({step: [1, 1]})
    np.testing.assert_array_equal(np.fromfile(tmp_path / "w", np.float32), np.arange(elems) + 2)


@pytest.mark.parametrize("place", PLACES)
def test_a_read_only_file_stays_as_it_is(place, tmp_path):
    ir, w, step = incrementer(mapped(tmp_path / "w", [1, 2], "r"), place, 2)
    with popxl.Session(ir, "ipu_hw") as session:
        session.run({step: [1, 1]})
        with pytest.raises(popart.popart_exception, match="read-only"):
            session.weights_to_host()
        with pytest.raises(ValueError, match="read-only"):
            session.write_variable_data(w, np.zeros(2, np.float32))
    assert session.get_tensor_data(w).tolist() == [1, 2]


def test_a_file_that_has_shrunk_is_an_error_and_is_left_alone(tmp_path):
    ir, w, step = incrementer(mapped(tmp_path / "w", np.ones(4096)), "remote")
    session = popxl.Session(ir, "ipu_hw")
    os.truncate(tmp_path / "w", 8)
    with pytest.raises(popart.popart_exception, match=r"variable 'w' maps 16384 bytes .* now has 8"), session:
        session.run({step: 1})
    with pytest.raises(popart.popart_exception, match="now has 8"):
        session.write_variable_data(w, np.zeros(4096, np.float32))
    assert not session.is_attached
    assert np.fromfile(tmp_path / "w", np.float32).tolist() == [1, 1]


@pytest.mark.skipif(not stream_weights.STATUS.exists(), reason="only Linux reports anonymous memory")
@pytest.mark.parametrize("flags", [[], ["--store"]])
def test_mapped_weights_stream_without_a_copy_in_ram(flags, tmp_path):
    command = [
        sys.executable,
        stream_weights.__file__,
        "--layers=96",
        "--width=512",
        "--folder",
        tmp_path,
        *flags,
    ]
    figures = json.loads(subprocess.check_output(command))
    assert figures["peak_anonymous_bytes"] - figures["anonymous_bytes_before"] < figures["weight_bytes"] / 2
