"""Profiles as databases, and pva."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import popart
import pva

WIDTH, BATCHES = 64, 3


def layer(options=None, width=WIDTH, device=None):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, width]), "x")
    w = builder.addInitializedInputTensor(np.ones((width, width), np.float32), "w")
    y = builder.aiOnnx.matmul([x, w], "dense")
    device = device or popart.DeviceManager().acquireAvailableDevice(numIpus=1, tilesPerIpu=4)
    flow = popart.DataFlow(BATCHES, [y])
    return popart.InferenceSession(builder.getModelProto(), flow, device, userOptions=options)


def run(session, name):
    inputs = {"x": np.ones((BATCHES, 2, WIDTH), np.float32)}
    session.run(popart.PyStepIO(inputs, session.initAnchorArrays()), name)


def reporting_to(folder):
    options = popart.SessionOptions()
    options.engineOptions = {"autoReport.all": "true", "autoReport.directory": str(folder)}
    return options


def test_a_report_has_the_allocators_and_the_clocks_figures(tmp_path):
    session = layer(reporting_to(tmp_path))
    session.prepareDevice()
    assert pva.openReport(tmp_path / "inference/profile.pop").execution.totalCycles.total == 0
    run(session, "first")
    run(session, "second")
    report = session.getReport()
    summary = json.loads((tmp_path / "inference/summary.json").read_text())
    memory = [tile.memory for tile in report.compilation.tiles]
    assert sum(tile.total.includingGaps for tile in memory) == summary["memory"][0]["total_bytes"]
    assert all(t.alwaysLiveBytes <= t.total.excludingGaps <= t.total.includingGaps for t in memory)
    assert sum(tile.alwaysLiveBytes for tile in memory) > WIDTH * WIDTH * 4
    assert [each.name for each in report.execution.runs] == ["first", "second"]
    assert sum(step.ipus[0].cycles for step in report.execution.steps) == 2 * summary["cycles"]
    assert report.execution.totalCycles.total == 2 * summary["cycles"]


def test_a_visitor_sees_each_execution_of_a_step():
    class Products(pva.ProgramVisitor):
        count = 0

        def visitOnTileExecute(self, program):
            self.count += "dense" in program.name and "product" in program.computeset.vertices[0].type.name

    session, visitor = layer(), Products()
    session.prepareDevice()
    run(session, "")
    for step in session.getReport().execution.steps:
        step.program.accept(visitor)
    assert visitor.count == BATCHES
    assert b"matmul" in session.getSerializedGraph()
    assert "OnTileExecute: MatMul" in session.getSummaryReport()


def test_the_environment_asks_for_a_profile_of_a_program_that_does_not_fit(tmp_path, monkeypatch):
    keys = {
        "autoReport.outputGraphProfile": "true",
        "autoReport.directory": str(tmp_path),
        "debug.allowOutOfMemory": "true",
    }
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(keys))
    with pytest.raises(popart.OutOfMemoryException) as raised:
        layer(width=1024).prepareDevice()
    compilation = pva.openReport(raised.value.getProfilePath()).compilation
    assert max(t.memory.total.includingGaps for t in compilation.tiles) > compilation.target.bytesPerTile


def test_reports_need_a_prepared_ipu():
    with pytest.raises(popart.popart_exception, match="must have been prepared"):
        layer().getReport()
    session = layer(device=popart.DeviceManager().createCpuDevice())
    session.prepareDevice()
    with pytest.raises(popart.poplar_exception, match="Profiling is disabled"):
        session.getSummaryReport()


def test_files_that_are_not_our_profiles_are_refused(tmp_path):
    layer(reporting_to(tmp_path)).prepareDevice()
    path = tmp_path / "inference/profile.pop"
    whole = path.read_bytes()
    for pragma, words in (("user_version = 2", "version 2"), ("application_id = 7", "not a profile")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {pragma}")
        with pytest.raises(popart.popart_exception, match=words):
            pva.openReport(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(popart.popart_exception, match="not a whole"):
        pva.openReport(path)
