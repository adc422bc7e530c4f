"""libpvti and gcipuinfo."""

import json
import os
import subprocess
import sys

import pytest

import gcipuinfo

SCRIPT = """
import libpvti as pvti

class Work:
    def double(self, x):
        return 2 * x

channel, work = pvti.createTraceChannel("mine"), Work()
pvti.instrument(work, ["double"], channel)
with pvti.Tracepoint(channel, "outer"):
    pvti.Graph("loss", "nats").addSeries("train").add(work.double(4))
pvti.HeatmapDouble("sizes", [0, 1]).add([float("nan")])
pvti.disableTraceChannel(channel)
pvti.Tracepoint.event(channel, "unseen")
"""


def trace(folder, options):
    environment = os.environ | {"PVTI_OPTIONS": options}
    return subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, capture_output=True)


def test_tracepoints_are_recorded_in_order(tmp_path):
    assert trace(tmp_path, '{"enable": "true", "directory": "out"}').returncode == 0
    [file] = (tmp_path / "out").iterdir()
    events = json.loads(file.read_text().rstrip(",\n") + "]")
    assert [f"{event['ph']} {event['name']}" for event in events] == [
        *("B outer", "B double", "E double", "C loss (nats)", "E outer", "i sizes")
    ]
    assert events[3]["args"] == {"train": 8}
    assert events[5]["args"] == {"edges": [0, 1], "values": ["nan"]}


def test_nothing_is_written_unless_it_is_asked_for(tmp_path):
    assert trace(tmp_path, "").returncode == 0
    assert b"PVTI_OPTIONS is not a JSON object" in trace(tmp_path, "on").stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("target", "clock"), [("mk2", "1330MHz"), ("bow", "1850MHz")])
def test_devices_have_the_targets_clock(target, clock, monkeypatch):
    monkeypatch.setenv("IPUSIM_TARGET", target)
    info = gcipuinfo.gcipuinfo()
    assert info.getNamedAttributeForAll("id") == list(map(str, range(64)))
    assert info.getDevices()[0]["clock"] == clock
