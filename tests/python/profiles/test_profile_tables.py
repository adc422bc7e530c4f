"""The database's tables agree with the clocks and the allocator."""

import random

import numpy as np
import pytest
from profile_support import AWKWARD_NAMES, ROWS, WIDTH, profile_chain, rows, summary

import popart
import popxl
import pva
from command_support import ipusim, save_network
from popxl import ops

PARTS = ("compute", "exchange", "sync", "link", "host", "remote", "io_tiles")


def check_costs(folder):
    facts = summary(folder)
    sums = ", ".join(f"sum({part}_cycles)" for part in PARTS)
    found = rows(folder, f"SELECT sum(cycles), {sums} FROM costs GROUP BY ipu ORDER BY ipu")
    assert len(found) == facts["ipus"] // facts["replicas"]
    for (total, *parts), clock in zip(found, facts["ipu_cycles"], strict=False):
        assert parts == [clock.get(part, 0) for part in PARTS]
        assert total == sum(clock.values())
    return [total for total, *_ in found]


def check_everything(folder):
    totals = check_costs(folder)
    assert not rows(folder, "SELECT * FROM costs JOIN ops ON op = id WHERE kind LIKE '(correction%'")
    ends = "SELECT sum(cycles), max(start + cycles) FROM timeline WHERE NOT on_io_tiles GROUP BY ipu"
    assert rows(folder, ends) == [(total, total) for total in totals]
    for ipu, tile, peak in rows(folder, "SELECT ipu, tile, max(live_bytes) FROM liveness GROUP BY 1, 2"):
        size = "tile_bytes * tile_count" if tile is None else "tile_bytes"
        place = f"p.ipu = {ipu} AND tile IS {'NULL' if tile is None else tile}"
        assert rows(folder, f"SELECT sum({size}) FROM peaks p JOIN buffers ON buffer = id WHERE {place}") == [
            (peak,)
        ]
        if tile is not None:
            assert rows(folder, f"SELECT peak_live_bytes FROM tiles p WHERE {place}") == [(peak,)]


@pytest.mark.parametrize("seed", range(12))
def test_layers_add_up_to_the_totals(tmp_path, seed):
    choose = random.Random(seed).choice
    save_network(tmp_path / "net.onnx")
    flags = ["--ipus", choose([1, 2, 4]), "--replicas", choose([1, 2]), "--iterations", choose([1, 5, 10000])]
    flags += ["--sync", choose(["full", "each", "ladder"]), choose(["--pipeline", "--no-pipeline"])]
    flags += choose(
        [[], ["--outline", "--outline-threshold=-1", choose(["--alias-zero-copy", "--in-place"])]]
    )
    ipusim(tmp_path, "estimate", "net.onnx", "--shape", "4x48", "--tiles", 8, "--profile", "out", *flags)
    check_everything(tmp_path / "out")


def test_a_layer_has_its_own_flops_and_weights_and_not_the_links(tmp_path):
    out = profile_chain(tmp_path, "out", ["a", "b"], "--ipus", 2, "--iterations", 3, widths=[32, 128])
    query = (
        "SELECT layer, sum(flops), sum(always_live_bytes), sum(link_cycles) FROM costs JOIN ops ON op = id"
    )
    assert rows(out, query + " WHERE kind = 'MatMul' GROUP BY layer") == [
        ("a", 3 * 2 * ROWS * WIDTH * 32, WIDTH * 32 * 4, 0),
        ("b", 3 * 2 * ROWS * 32 * 128, 32 * 128 * 4, 0),
    ]
    assert rows(out, "SELECT DISTINCT ipu, stage FROM timeline WHERE stage NOT NULL ORDER BY 1") == [
        (0, 0),
        (1, 1),
    ]


def run_main(ir, folder, monkeypatch, inputs):
    monkeypatch.setenv("IPUSIM_PROFILE", str(folder))
    with popxl.Session(ir, popart.DeviceManager().acquireAvailableDevice(tilesPerIpu=64)) as session:
        session.run(inputs)


@pytest.mark.parametrize("io_tiles", [0, 32])
def test_streams_that_move_together_share_the_cycles_by_their_bytes(tmp_path, monkeypatch, io_tiles):
    ir = popxl.Ir()
    ir._pb_ir.getSessionOptions().numIOTiles = io_tiles
    with ir.main_graph:
        streams = [popxl.h2d_stream([elems], popxl.float32) for elems in (1000, 9000)]
        with popxl.io_tiles() if io_tiles else popxl.ipu(0):
            small = ops.host_load(streams[0])
            large = ops.host_load(streams[1])
        for x in (small, large):
            x = ops.io_tile_copy(x) if io_tiles else x
            ops.host_store(popxl.d2h_stream([], popxl.float32), ops.sum(x))
    run_main(ir, tmp_path, monkeypatch, {stream: np.zeros(stream.shape, np.float32) for stream in streams})
    check_everything(tmp_path)
    column = "background_cycles" if io_tiles else "host_cycles"
    [(first,), (second,)] = rows(
        tmp_path, f"SELECT {column} FROM costs JOIN ops ON op = id WHERE kind = 'host_load' ORDER BY line"
    )
    assert second >= 9 * first > 0


@pytest.mark.parametrize("choices", ["00000", "10010", "11101"])
def test_each_side_of_a_branch_is_charged_as_often_as_it_ran(tmp_path, monkeypatch, choices):
    ir = popxl.Ir()
    ir.num_host_transfers = len(choices)
    with ir.main_graph:
        stream, result = popxl.h2d_stream([], popxl.bool), popxl.d2h_stream([32, 32], popxl.float32)
        x = popxl.variable(np.ones((32, 32), np.float32))
        dear, cheap = ir.create_graph(lambda x: x @ x, x), ir.create_graph(lambda x: x + 1, x)

        def step(x):
            ops.host_store(result, ops.conditional(ops.host_load(stream), dear, cheap, [x], [x])[0])

        ops.repeat(ir.create_graph(step, x), len(choices), x)
    run_main(ir, tmp_path, monkeypatch, {stream: np.array([c == "1" for c in choices])})
    check_costs(tmp_path)
    assert rows(tmp_path, "SELECT sum(flops) FROM costs") == [(choices.count("1") * 2 * 32**3,)]
    assert not rows(tmp_path, "SELECT * FROM costs JOIN ops ON op = id WHERE kind LIKE '(%'")
    traced = rows(tmp_path, "SELECT * FROM timeline JOIN ops ON op = id WHERE kind = 'matmul'")
    assert bool(traced) == (choices.count("1") > 2)


def test_awkward_names_stay_text(tmp_path):
    out = profile_chain(tmp_path, "out", AWKWARD_NAMES)
    assert [name for (name,) in rows(out, "SELECT layer FROM ops WHERE kind = 'MatMul'")] == AWKWARD_NAMES
    assert any("層" in program.name for program in pva.openReport(out / "profile.pop").compilation.programs)


@pytest.mark.parametrize("proportion", [0.6, 0.01])
def test_a_product_in_slices_counts_its_flops_once(tmp_path, proportion):
    out = profile_chain(tmp_path, "out", "ab", "--memory-proportion", proportion, widths=[2048, 128])
    assert rows(out, "SELECT sum(flops) FROM costs") == [(2 * ROWS * 2048 * (WIDTH + 128),)]
    assert rows(out, "SELECT max(ideal_cycles / cycles) < 1 FROM costs") == [(1,)]
