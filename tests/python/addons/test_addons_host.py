"""The parts that build no ops."""

import copy
import itertools
import pickle
import statistics

import numpy as np
import pytest

import popxl
import popxl_addons as addons
from popxl_addons import array_munging as arrays
from popxl_addons.dot_tree import DotTree, sanitise
from popxl_addons.layers._initial import truncated_normal
from popxl_addons.named_replica_grouping import get_ild_replica_grouping, get_instance_replica_grouping


def test_tree_is_reached_by_attribute_key_and_number():
    tree = DotTree.from_dict({"b.0.w": 1, "b.2.w": 2, "a": 3, "values.x": 4})
    assert (tree.b[0].w, tree["b.2.w"], tree.b[-1].w, tree["values.x"]) == (1, 2, 2, 4)
    assert tree.unpack() == (["a", "b.0.w", "b.2.w", "values.x"], [3, 1, 2, 4])
    assert DotTree.pack(*tree.unpack()).to_mapping(tree.map(str)) == {1: "1", 2: "2", 3: "3", 4: "4"}
    assert "a.x" not in tree and "b.1" not in tree
    for twin in copy.deepcopy(tree), pickle.loads(pickle.dumps(tree)):
        assert twin.to_dict() == tree.to_dict()
    assert tree.pop("b.0.w") == 1 and tree.len_flat() == 3
    assert sanitise("0/a-b") == "_0_a_b"


def test_inserting_leaves_shared_branches_alone():
    branch = DotTree(x=1)
    tree = DotTree(a=branch)
    with pytest.raises(ValueError, match="already exists"):
        tree.insert("a.y", 2)
    tree.insert("a.y", 2, overwrite=True)
    assert (tree.keys_flat(), branch.keys()) == (["a.x", "a.y"], ["x"])


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations([0, 1, -1], 2)))
def test_sharding_round_trips(first, second):
    x = np.arange(6**3).reshape(6, 6, 6)
    shards = arrays.shard(x, 3, first)
    np.testing.assert_array_equal(shards[1], x.take([2, 3], first))
    np.testing.assert_array_equal(arrays.unshard(shards, first), x)
    blocks = arrays.shard2D(x, 2, 3, first, second)
    np.testing.assert_array_equal(blocks[4], x.take([3, 4, 5], first).take([2, 3], second))
    np.testing.assert_array_equal(arrays.unshard2D(blocks, 2, 3, first, second), x)


def test_replicas_get_their_shards_and_items():
    assert arrays.repeat_shard(np.arange(2), 3, 2, 0, "strided").ravel().tolist() == [0, 0, 0, 1, 1, 1]
    assert arrays.repeat_shard(np.arange(2), 3, 2, 0).ravel().tolist() == [0, 1] * 3
    fed = arrays.tensor_parallel_input(np.arange(4), 2, 4, lambda x, i: x + 10 * i)
    assert fed.tolist() == [[0, 10, 1, 11], [2, 12, 3, 13]]
    assert arrays.tensor_parallel_output(fed, 2, 2, 4, ()).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="must divide"):
        arrays.tensor_parallel_input(np.arange(4), 3, 4)


def test_weights_are_quantiles_of_the_global_generators_numbers():
    np.random.seed(3)  # noqa: NPY002
    ours = truncated_normal(300, 300)
    normal = statistics.NormalDist(0, 0.02)
    chances = np.random.RandomState(3).uniform(normal.cdf(-0.04), normal.cdf(0.04), (300, 300))
    np.testing.assert_allclose(ours, np.vectorize(normal.inv_cdf)(chances), rtol=0, atol=1e-8)


def test_groups_are_cut_at_link_domains(monkeypatch):
    monkeypatch.setenv("POPLAR_TARGET_OPTIONS", '{"ipuLinkDomainSize": "4"}')
    ir = popxl.Ir(8)
    with ir.main_graph:
        assert get_ild_replica_grouping(ir.replica_grouping(2)).assignment == [0, 1, 0, 1, 2, 3, 2, 3]
        assert get_instance_replica_grouping().group_size == 8


def test_streams_are_found_by_name_and_position():
    with popxl.Ir().main_graph:
        streams = addons.InputStreams(x=((2,), popxl.float32), y=((), popxl.int32))
    assert list(streams) == [streams.x, streams["y"]] == streams[:] == list(streams.values())
    with pytest.raises(AttributeError, match="'x', 'y'"):
        _ = streams.z


def test_flops_count_loops_and_replicas(capsys):
    ir = popxl.Ir(2)
    with ir.main_graph:
        x = popxl.variable(np.ones((3, 4), np.float32))
        popxl.ops.repeat(ir.create_graph(lambda t: t @ popxl.constant(np.ones((4, 4))) + t, x), 5, x)
    assert addons.total_FLOPs(ir) == 2 * 5 * (2 * 3 * 4 * 4 + 3 * 4)
    addons.print_FLOPs(addons.evaluate_ir_FLOPs(ir))
    assert "MatMul  | 0.960E+03 | 88.9" in capsys.readouterr().out
