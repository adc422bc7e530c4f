"""Simulated figures for a real architecture. They are modelled cycles, not timings, so they repeat."""

import functools
import json
import subprocess

import models


@functools.cache
def resnet50(*flags):
    command = ["ipusim", "estimate", models.light_path("resnet50"), "--iterations=32", "--json", *flags]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_a_pipeline_over_four_ipus_doubles_throughput():
    pipelined = resnet50("--ipus=4")
    assert pipelined["batches_per_second"] >= 2 * resnet50()["batches_per_second"]
    assert pipelined["ipu_cycles"][0]["host"] > 0
    assert pipelined["ipu_cycles"][1]["link"] > 0


def test_sharding_alone_gains_nothing():
    assert resnet50("--ipus=4", "--no-pipeline")["cycles"] >= resnet50()["cycles"]


def test_the_stages_are_balanced():
    work = [ipu["compute"] + ipu["exchange"] for ipu in resnet50("--ipus=4")["ipu_cycles"]]
    assert max(work) < 1.1 * sum(work) / len(work)
