"""Predicts published microbenchmarks from their descriptions. docs/accuracy.md states what each assumes."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import predict_machine
import predict_models
from ipusim._library import lib
from predict_graphs import Program
from predict_machine import WORD_BYTES, Machine

Row = dict[str, str]

LARGE_WORDS = 10_000  # where the size of a large message is not stated
PREFIXES = {"G": 1e9, "T": 1e12}
# The IPU that IPU 0 sends to, by the first of these that the description has.
DESTINATIONS = {"same IPU": 0, "one C2 card": 1, "without a direct link": 3, "direct link": 2, "opposite": 15}


def numbers(row: Row, pattern: str) -> list[int]:
    found = re.search(pattern, row["parameters"])
    if not found:
        raise ValueError(f"{row['id']}: its parameters do not match {pattern}")
    return [int(group) for group in found.groups() if group]


def in_unit(row: Row, seconds: float, amount: float) -> float:
    """A latency, or the rate of `amount`."""
    return seconds * 1e6 if row["unit"] == "us" else amount / seconds / PREFIXES[row["unit"][0]]


def machine_for(row: Row, ipus: int = 0) -> Machine:
    return Machine(row["chip"], max(ipus, int(row["ipus"])))


def message_words(row: Row) -> int:
    return 1 if row["unit"] == "us" else LARGE_WORDS


def tile_to_tile(row: Row) -> float:
    dest = next(ipu for words, ipu in DESTINATIONS.items() if words in row["parameters"])
    m = machine_for(row, dest + 1)
    pairs = [(0, dest), (dest, 0)] if "both directions" in row["parameters"] else [(0, dest)]
    count, words = m.tiles if "concurrent" in row["parameters"] else 1, message_words(row)
    predict_machine.copies(m, pairs, count, words)
    return in_unit(row, m.seconds(), len(pairs) * count * words * WORD_BYTES)


def random_traffic(row: Row) -> float:
    m, words = machine_for(row), min(message_words(row), 1000)
    predict_machine.random_traffic(m, words)
    return in_unit(row, m.seconds(), m.ipus * m.tiles * words * WORD_BYTES)


def broadcast(row: Row) -> float:
    m = machine_for(row)
    size_bytes = numbers(row, r"(\d+) (?:Ki)?B from")[0] * (1024 if "KiB" in row["parameters"] else 1)
    predict_machine.broadcast(m, size_bytes // WORD_BYTES)
    return in_unit(row, m.seconds(), m.ipus * m.tiles * size_bytes)


def gather(row: Row) -> float:
    m = machine_for(row)
    predict_machine.gather(m)
    return in_unit(row, m.seconds(), m.ipus * m.tiles * WORD_BYTES)


def all_to_all(row: Row) -> float:
    m, (count,) = machine_for(row), numbers(row, r"(\d+) tiles")
    predict_machine.all_to_all(m, count)
    return in_unit(row, m.seconds(), count * count * WORD_BYTES)


def host_stream(row: Row) -> float:
    m = machine_for(row)
    kilobytes, tiles = numbers(row, r"(\d+) KB to each of (\d+)") if "KB" in row["parameters"] else (0, 1)
    words = max(kilobytes * 1000 // WORD_BYTES, 1)
    for ipu in range(m.ipus):
        m.load(ipu, tiles // m.ipus, words)
    return in_unit(row, m.seconds(), tiles * words * WORD_BYTES)


def estimate(row: Row, p: Program, tiles: int = 0, **options: object) -> dict[str, Any]:
    return p.estimate({"base": row["chip"]} | ({"tiles": tiles} if tiles else {}), **options)


def seconds_of(row: Row, p: Program, tiles: int = 0, **options: object) -> float:
    """Without the program's one visit to the host."""
    profile, host = estimate(row, p, tiles, **options), Program()
    host.output(host.variable("x", "float", [1]))
    cycles: int = (
        profile["cycles"] - profile["ipu_cycles"][0]["host"] - estimate(row, host)["ipu_cycles"][0]["sync"]
    )
    return cycles / machine_for(row).clock_hz


def one_op(op: str, dtype: str, *shapes: Sequence[int], **attrs: int | Sequence[int]) -> Program:
    p = Program()
    p.output(p.apply(op, *(p.variable(f"x{i}", dtype, shape) for i, shape in enumerate(shapes)), **attrs))
    return p


def amp(row: Row) -> float:
    m, k, n = numbers(row, r"\[(\d+)x(\d+)\]x\[\d+x(\d+)\]")
    profile = estimate(row, one_op("matmul", "half", [m, k], [k, n]), tiles=1, partials="half")
    return float(profile["ipu_cycles"][0]["compute"])


def call_overhead(row: Row) -> float:
    return float(estimate(row, one_op("neg", "float", [1]))["ipu_cycles"][0]["compute"])


def triad(row: Row) -> float:
    tiles, workers, elems = numbers(row, r"(\d+) tiles x (\d+) workers x (\d+) elements")
    p = Program()
    b, c = (p.variable(name, "float", [tiles, workers * elems]) for name in "bc")
    p.output(p.apply("accumulate", b, c, p.scalar(3)))
    seconds = estimate(row, p)["ipu_cycles"][0]["compute"] / machine_for(row).clock_hz
    return in_unit(row, seconds, tiles * workers * elems * 3 * WORD_BYTES)


def sum_reduce(row: Row) -> float:
    ipus, tiles = int(row["ipus"]), machine_for(row).tiles
    elems = 1 if "one fp32" in row["parameters"] else numbers(row, r"(\d+) fp32")[0]
    p, sums = Program(), []
    for ipu in range(ipus):
        lib.ipu_module_set_placement(p.module, ipu, -1)
        sums.append(p.apply("reduce_sum", p.variable(f"x{ipu}", "float", [tiles * elems]), keepdims=1))
    lib.ipu_module_set_placement(p.module, 0, -1)
    sums[1:] = [lib.ipu_copy_to_ipu(p.handle, other, 0) for other in sums[1:]]
    p.output(p.apply("reduce_sum", p.apply("concat", *sums)) if ipus > 1 else sums[0])
    return in_unit(row, seconds_of(row, p), ipus * tiles * elems * WORD_BYTES)


def reduce_on_one_tile(row: Row) -> float:
    (elems,) = numbers(row, r"(\d+) fp32")
    return in_unit(row, seconds_of(row, one_op("reduce_sum", "float", [elems]), tiles=1), elems * WORD_BYTES)


def square_product(row: Row, side: int) -> Program:
    return one_op("matmul", "half" if "fp16" in row["parameters"] else "float", [side, side], [side, side])


def sides_that_fit(row: Row) -> list[int]:
    return [side for side in range(128, 8192, 128) if estimate(row, square_product(row, side))["fits"]]


def best_product(row: Row) -> float:
    return max(in_unit(row, seconds_of(row, square_product(row, n)), 2 * n**3) for n in sides_that_fit(row))


def convolution(row: Row) -> float:
    batch, size, taps, inputs, outputs = numbers(
        row, r"batch (\d+); (\d+)x\d+ input; (\d+)x\d+ kernel; (\d+) to (\d+)"
    )
    p = one_op("conv", "half", [batch, inputs, size, size], [outputs, inputs, taps, taps], same_padding=1)
    return in_unit(row, seconds_of(row, p), 2 * batch * (size * taps) ** 2 * inputs * outputs)


def stencil(row: Row, single: Row) -> float:
    """The vertex is the user's own code, so its time for a point comes from the same program on one IPU."""

    def step(of: Row) -> tuple[int, int, float]:
        m, mesh = machine_for(of), numbers(of, r"(\d+)x(\d+)(?:x(\d+))? fp32")
        on_tile = predict_machine.stencil_step(m, mesh, 2 if "order 4" in of["workload"] else 1)
        return math.prod(mesh), on_tile, m.seconds()

    work = numbers(row, r"(\d+) FLOP per")[0] if "FLOP" in row["unit"] else 1
    points, on_tile, moving_seconds = step(single)
    step_seconds = points * work / (float(single["value"]) * PREFIXES[single["unit"][0]])
    point_seconds = (step_seconds - moving_seconds) / on_tile
    points, on_tile, moving_seconds = step(row)
    return in_unit(row, moving_seconds + on_tile * point_seconds, points * work)


BENCHMARKS: dict[str, Callable[[Row], float]] = {
    "all-to-all": all_to_all,
    "broadcast": broadcast,
    "forward convolution": convolution,
    "gather": gather,
    "host to IPU stream": host_stream,
    "local copy call overhead": call_overhead,
    "on-tile AMP matmul": amp,
    "random traffic": random_traffic,
    "square GEMM": best_product,
    "square GEMM memory fit": lambda row: max(sides_that_fit(row)),
    "STREAM triad": triad,
    "sum reduce": sum_reduce,
    "sum reduce on one tile": reduce_on_one_tile,
    "tile-to-tile copy": tile_to_tile,
}


def predict(row: Row, table: Sequence[Row]) -> float | None:
    if row["kind"] == "model":
        return predict_models.predict(row)
    if row["kind"] == "stencil" and row["ipus"] != "1":
        alike = (other for other in table if (other["workload"], other["ipus"]) == (row["workload"], "1"))
        single = next(alike, None)
        return stencil(row, single) if single else None
    benchmark = BENCHMARKS.get(row["workload"])
    return benchmark(row) if benchmark else None
