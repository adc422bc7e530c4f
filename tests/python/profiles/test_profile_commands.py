"""ipusim report, ipusim diff and budgets."""

import json
import random
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from profile_support import AWKWARD_NAMES, ROWS, WIDTH, profile_chain, summary

from command_support import ipusim, refusal


def page_data(folder):
    page = (folder / "report.html").read_text()
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def trace_events(folder):
    return [e for e in json.loads((folder / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]


def test_every_grouping_and_the_trace_add_up_to_the_clocks(tmp_path):
    out = profile_chain(tmp_path, "out", "abcd", "--ipus", 2, "--iterations", 6, widths=[64, 512, 512, 64])
    printed = ipusim(tmp_path, "report", "out").stdout
    assert "modelled, not measured" in printed and "out/report.html" in printed
    assert re.search(r"%  +1.0 MiB  c\n", printed) and re.search(r"constant +w2\n", printed)
    facts = summary(out)
    clocks = [sum(clock.values()) for clock in facts["ipu_cycles"]]
    data = page_data(out)
    for grouping in ("byLayer", "byLine", "byKind", "byOp"):
        assert sum(row[4] for row in data[grouping]) == sum(clocks)
    assert all(total == sum(parts) for _, _, total, *parts in data["tiles"])
    tracks = defaultdict(list)
    for event in trace_events(out):
        tracks[event["pid"], event["cat"] == "stage"].append(event)
    assert [sum(e["args"]["cycles"] for e in tracks[pid, False]) for pid in (1, 2)] == clocks
    assert [[e["name"] for e in tracks[pid, True]] for pid in (1, 2)] == [["Stage 0"] * 6, ["Stage 1"] * 6]
    for events in tracks.values():
        assert all(round(a["ts"] + a["dur"], 3) <= b["ts"] for a, b in pairwise(events))
    end = max(e["ts"] + e["dur"] for e in trace_events(out))
    assert end == pytest.approx(facts["simulated_seconds"] * 1e6, abs=1e-3)


def test_awkward_names_stay_text(tmp_path):
    out = profile_chain(tmp_path, "<b>&", AWKWARD_NAMES)
    printed = ipusim(tmp_path, "report", "<b>&").stdout
    assert "слой 層 🙂" in printed and "\x1b" not in printed
    page = (out / "report.html").read_text()
    assert page.count("<script") == page.count("</script") == 2
    assert not re.search(r"<img|<b>|<!--|https?:", page)
    assert {row[0] for row in page_data(out)["byLayer"]} >= set(AWKWARD_NAMES)
    assert {event["name"] for event in trace_events(out)} >= set(AWKWARD_NAMES)


def test_a_long_run_of_many_layers_has_a_small_page(tmp_path):
    names = [f"block.{i}.dense" for i in range(2100)]
    out = profile_chain(tmp_path, "out", names, "--ipus", 4, "--iterations", 10000, widths=[4] * len(names))
    ipusim(tmp_path, "report", "out")
    assert (out / "report.html").stat().st_size < 10e6
    layers = page_data(out)["byLayer"]
    assert layers[-1][0].endswith(" more)")
    assert sum(row[4] for row in layers) == sum(sum(clock.values()) for clock in summary(out)["ipu_cycles"])


def test_an_index_lists_every_profile_even_past_a_damaged_one(tmp_path):
    for name in ("all/a/test[x y#<1>]", "all/b", "all/c"):
        profile_chain(tmp_path, name, "a")
    profile_chain(tmp_path, "all/host", "a", "--device", "cpu")
    (tmp_path / "all/b/profile.pop").write_text("not a database, though long enough to look like one" * 9)
    (tmp_path / "all/loop").symlink_to(tmp_path / "all")
    done = ipusim(tmp_path, "report", "all", status=1)
    assert "all/b/profile.pop" in done.stderr and "host: its device counts no cycles" in done.stdout
    links = re.findall(r'href="(.*?)/report.html"', (tmp_path / "all/index.html").read_text())
    assert links == ["a/test%5Bx%20y%23%3C1%3E%5D", "c", "host"]
    assert (tmp_path / "all/c/report.html").exists()


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    profile_chain(tmp_path, "site/out", "a")
    for _ in range(2):
        ipusim(tmp_path, "report", "site")
    (tmp_path / "site/index.html").write_text("<!DOCTYPE html>\nmine")
    assert "not written by ipusim" in ipusim(tmp_path, "report", "site", status=1).stderr
    assert (tmp_path / "site/index.html").read_text().endswith("mine")


ENDLESS = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n ipu, n cycles FROM c"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 2", "format version 2"),
        ("PRAGMA application_id = 7", "not a profile"),
        ("DROP TABLE costs", "no such table"),
        ("DELETE FROM summary", "damaged"),
        (f"DROP TABLE costs; CREATE VIEW costs AS {ENDLESS}", "cannot read"),
    ],
)
def test_a_damaged_profile_is_refused(tmp_path, damage, message):
    out = profile_chain(tmp_path, "out", "a")
    with closing(sqlite3.connect(out / "profile.pop")) as database:
        database.executescript(damage)
    assert message in refusal(tmp_path, "report", "out/profile.pop")
    assert message in refusal(tmp_path, "diff", "out", "out")


def test_absurd_numbers_do_not_overflow_in_a_trace(tmp_path):
    out = profile_chain(tmp_path, "out", "a")
    with closing(sqlite3.connect(out / "profile.pop")) as database:
        database.executescript(f"UPDATE timeline SET ipu = {2**63 - 1}, start = {-(2**63)}, cycles = -1")
    ipusim(tmp_path, "report", "out")
    events = json.loads((out / "trace.json").read_text())["traceEvents"]
    assert all(event["pid"] > 0 and event.get("args", {}).get("cycles", 0) >= 0 for event in events)


def test_changed_bytes_never_crash_a_reader(tmp_path):
    path = profile_chain(tmp_path, "out", "abcdef", "--ipus", 2, "--iterations", 40) / "profile.pop"
    whole, generator = path.read_bytes(), random.Random(0)
    for _ in range(15):
        changed = bytearray(whole)
        for _ in range(10):
            changed[generator.randrange(4096, len(whole))] = generator.randrange(256)
        path.write_bytes(changed)
        ipusim(tmp_path, "report", "out", status=[0, 1], text=False)
        ipusim(tmp_path, "diff", "out", "out", status=[0, 1], text=False)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["report"], 2, "report DIR"),
        (["diff", "."], 2, "OLD_DIR NEW_DIR"),
        (["report", ".", "--half"], 2, "--half does not apply"),
        (["report", ".", "--max-cycles", "0"], 2, "whole number"),
        (["report", "."], 1, "no profile.pop"),
        (["report", ""], 1, "empty"),
        (["diff", "absent", "."], 1, "'absent'"),
    ],
)
def test_mistakes_are_explained(tmp_path, words, status, message):
    assert message in refusal(tmp_path, *words, status=status)


def changed_layers(printed):
    return {line.split("  ")[-1].strip() for line in printed.partition("  Layer\n")[2].splitlines()}


def test_a_diff_lists_only_the_layers_that_changed(tmp_path):
    old = profile_chain(tmp_path, "old", ["a", "b", "c", "gone", "z"], widths=[64, 64, 64, 64, 64])
    new = profile_chain(tmp_path, "new", ["a", "b", "c", "fresh", "z"], widths=[64, 64, 256, 64, 64])
    printed = ipusim(tmp_path, "diff", "old", "new").stdout
    assert {"c", "fresh (added)", "gone (removed)"} <= changed_layers(printed)
    assert "a" not in changed_layers(printed)
    growth = summary(new)["cycles"] - summary(old)["cycles"]
    assert re.search(rf"Cycles .* \+{growth:,} ", printed)
    assert (
        sum(
            int(n.replace(",", ""))
            for n in re.findall(r"(?m)^.{29} +([+-][\d,]+)  ", printed.partition("Layer\n")[2])
        )
        == growth
    )
    assert "No layer changed" in ipusim(tmp_path, "diff", "old", "old").stdout


def test_a_diff_pairs_folders_by_name_and_ignores_moved_lines(tmp_path):
    for name in ("old/same", "old/gone", "new/same", "new/fresh"):
        out = profile_chain(tmp_path, name, "ab")
        with closing(sqlite3.connect(out / "profile.pop")) as database:
            shift = name.startswith("new")
            database.executescript(
                f"UPDATE ops SET layer = NULL, file = '/{name}/net.py', line = id + {shift}"
            )
    lines = ipusim(tmp_path, "diff", "old", "new").stdout.splitlines()
    assert lines[2:] == ["fresh: only in new", "gone: only in old", "same: the same"]


@pytest.mark.parametrize("command", ["estimate", "run", "report", "diff"])
def test_a_budget_is_broken_by_one_more(tmp_path, command):
    profile_chain(tmp_path, "dearer", "abc")
    facts = summary(profile_chain(tmp_path, "out", "ab"))
    np.save(tmp_path / "x.npy", np.zeros((ROWS, WIDTH), np.float32))
    words = {"report": ["out"], "diff": ["dearer", "out"]}.get(
        command, ["chain.onnx", "--tiles", 8, "--input", "x.npy"]
    )
    for flag, spent in (
        ("--max-cycles", facts["cycles"]),
        ("--max-tile-bytes", facts["memory"][0]["max_tile_bytes"]),
    ):
        ipusim(tmp_path, command, *words, flag, spent)
        done = ipusim(tmp_path, command, *words, flag, spent - 1, status=3)
        assert f"1 over the budget of {spent - 1:,}" in done.stderr and done.stdout


def test_a_budget_is_not_passed_by_a_device_that_counts_nothing(tmp_path):
    profile_chain(tmp_path, "out", "a", "--device", "cpu")
    for words in (["report", "out"], ["estimate", "chain.onnx", "--device", "cpu"]):
        assert "needs the device sim" in ipusim(tmp_path, *words, "--max-cycles", 9, status=1).stderr
