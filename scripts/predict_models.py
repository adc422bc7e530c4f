"""Predicts the published throughput of whole models. docs/accuracy.md states what each row assumes."""

import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import predict_networks
from ipusim._errors import check, create
from ipusim._library import Pointer, encode, ffi, lib
from ipusim._schedule import Schedule
from predict_graphs import estimate, options_for
from predict_machine import Machine
from predict_networks import Network

Row = dict[str, str]

OVERLAPPING_IO_TILES = 64  # where a row overlaps its transfers, but does not say on how many tiles
BERT_LARGE_SPLITS = {4: (3, 7, 7, 7), 8: (1, 3, 3, 3, 3, 4, 4, 3)}


def stated(row: Row, pattern: str, default: int = 0) -> int:
    found = re.search(pattern, row["parameters"])
    if not found and not default:
        raise ValueError(f"{row['id']}: its parameters do not match {pattern}")
    return int(found[1]) if found else default


def profile_of(
    row: Row, n: Network, result: Pointer, settings: Mapping[str, int], optimizer: str = "", **options: object
) -> dict[str, Any]:
    lib.ipu_value_set_name(result, b"result")
    check(lib.ipu_module_check(n.module))
    schedule = Schedule()
    for name, value in {"shapes-only": 1, **settings}.items():
        schedule.set(name, value)
    schedule.add_anchor("result", lib.IPU_ANCHOR_FINAL if optimizer else lib.IPU_ANCHOR_ALL)
    if optimizer:
        schedule.set_loss("result")
        with create("ipu_optimizer", lib.ipu_optimizer_create, encode(optimizer)) as handle:
            if optimizer == "sgd":
                check(lib.ipu_optimizer_set(handle, ffi.NULL, b"momentum", 0.9, True))
            check(lib.ipu_schedule_set_optimizer(schedule.handle, handle))
    chosen = options_for({"base": row["chip"]}, partials="half", in_place=True, outline=True, **options)
    schedule.build(n.module, chosen)
    profile = estimate(schedule.program, chosen)
    if not profile["fits"]:
        excess = max(ipu["max_tile_bytes"] for ipu in profile["memory"]) / profile["tile_bytes"] - 1
        print(f"{row['id']}: ran on hardware, but here a tile is {excess:.0%} too full", file=sys.stderr)
    return profile


def inference(row: Row, build: Callable[[Network, int], Pointer]) -> float:
    batch, n = stated(row, r"batch (\d+)"), Network(trains=False, float8="fp8" in row["parameters"])
    overlaps = "I/O tiles" in row["parameters"] or "overlapped" in row["parameters"]
    machine = Machine(row["chip"], 1)
    tiles = machine.tiles - (stated(row, r"(\d+) I/O tiles", OVERLAPPING_IO_TILES) if overlaps else 0)
    profile = profile_of(row, n, build(n, batch), {}, tiles=tiles)
    cycles: int = profile["cycles"]
    if overlaps:
        host_cycles: int = profile["ipu_cycles"][0]["host"]
        cycles = max(cycles - host_cycles, host_cycles)
    return batch * machine.clock_hz / cycles


def image_dtype(row: Row) -> str:
    return "byte" if "8-bit input" in row["parameters"] else "half"


def resnet_training(row: Row) -> float:
    replicas, batch = int(row["ipus"]), stated(row, r"(?:micro-batch |; (?=\d+ per IPU))(\d+)")
    samples, n = stated(row, r"global batch (\d+)"), Network(trains=True)
    settings = {"accumulation": samples // (replicas * batch), "recompute": 3, "state-sharded": 1}
    loss = predict_networks.resnet50(n, batch, "byte")
    profile = profile_of(row, n, loss, settings, "sgd", replicas=replicas, memory_proportion=0.15)
    return samples / float(profile["simulated_seconds"])


def bert_training(row: Row) -> float:
    replicas, n = stated(row, r"(\d+) replicas"), Network(trains=True)
    ipus, batch = int(row["ipus"]) // replicas, stated(row, r"micro-batch (\d+)", 8)
    accumulation = stated(row, r"accumulation (\d+)", -1)
    if accumulation < 0:
        accumulation = stated(row, r"global batch (\d+)") // (replicas * batch)
    loss = predict_networks.bert(
        n, batch, stated(row, r"(?:length |large_)(\d+)"), 1024, BERT_LARGE_SPLITS[ipus]
    )
    settings = {"sharding": 1, "pipelining": 1, "accumulation": accumulation, "state-sharded": 1}
    settings |= {"recompute": 3, "state-off-chip": ipus == 4}
    profile = profile_of(row, n, loss, settings, "lamb", replicas=replicas, memory_proportion=0.25)
    packing = stated(row, r"about (\d+) sequences per row", 1)
    return replicas * accumulation * batch * packing / float(profile["simulated_seconds"])


MODELS: dict[str, Callable[[Row], float]] = {
    "BERT-base inference": lambda row: inference(
        row, lambda n, batch: predict_networks.bert(n, batch, stated(row, r"length (\d+)"), 768, [12])
    ),
    "BERT-large pretraining": bert_training,
    "ResNet-50 inference": lambda row: inference(
        row, lambda n, batch: predict_networks.resnet50(n, batch, image_dtype(row))
    ),
    "ResNet-50 training": resnet_training,
    "ViT-base/16 inference": lambda row: inference(
        row, lambda n, batch: predict_networks.vit_base(n, batch, image_dtype(row))
    ),
}


def predict(row: Row) -> float | None:
    """None for another model, or if the row says that something which decides its figure is unknown."""
    model = MODELS.get(row["workload"].split(" (")[0])
    return model(row) if model and "unknown" not in row["parameters"] else None
