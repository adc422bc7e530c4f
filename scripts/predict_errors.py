"""Compares predictions with a table's reference figures, and prints the errors for each family of row."""

import argparse
import collections
import csv
import functools
import math
import random
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import ipusim
import predict_hardware
import predict_workloads
from predict_layers import Row

Ratios = tuple[float, ...]  # predicted over reference: cycles, then memory

FOLDS = 5
# The fitted keys of a target, and the values that a fit chooses from. It starts in the middle of each.
CHOICES = {
    "worker_restart_cycles": (40, 80, 120, 160, 200, 240, 280),
    "reduce_call_cycles": (200, 300, 500, 700, 900, 1100, 1300),
    "tap_cycles": (0, 1, 2, 3, 4, 6, 8),
    "lookup_cycles": (8, 14, 20, 30, 40, 50, 60),
    "rearrange_call_cycles": (400, 700, 1000, 1300, 1600, 1900, 2200),
    "rearrange_bytes_per_cycle": (1, 2, 3, 4, 6, 8),
    "temporary_bytes_per_cycle": (4, 6, 10, 16, 32, 64),
    "kernel_code_bytes": (256, 512, 768, 1024, 1536, 2048),
}
MEMORY_WEIGHT = 0.3
MK1_SHARE = 0.4  # of mk2's tile


def print_errors(rows: Iterable[tuple[Sequence[str], Ratios]]) -> None:
    """A row counts in each of its families."""
    families = collections.defaultdict(list)
    for names, ratios in rows:
        for name in names:
            families[name].append(ratios)
    for name, members in sorted(families.items()):
        cells = []
        for ratios in zip(*members, strict=True):
            errors = sorted(abs(ratio - 1) for ratio in ratios)
            cells.append(f"{statistics.median(errors):8.1%}{errors[math.ceil(0.9 * len(errors)) - 1]:8.1%}")
        print(f"{name:32}{len(members):4}", *cells)


def families_of(row: Row) -> list[str]:
    if row["op"] == "conv":
        kind = "depthwise" if row["groups"] > 1 else "1x1" if max(row["kernel_size"]) == 1 else "wider"
        return ["all conv and matmul", f"conv, {kind}"]
    if row["op"] == "matmul":
        return [
            "all conv and matmul",
            "matmul, forward" if row["passes"] == ["forward"] else "matmul, training",
        ]
    return ["all others", row["op"]]


def shape_of(row: Row) -> tuple[object, ...]:
    """Equal for rows that differ only in target, type, passes or the order of their extents."""
    fields = [
        "in_channels_per_group",
        "out_channels_per_group",
        "m",
        "k",
        "n",
        "channels",
        "hidden_features",
        "table_rows",
        "shape",
    ]
    extents = (row.get(field, 0) for field in (*fields, "input_size", "kernel_size"))
    return row["op"], *sorted(n for item in extents for n in (item if isinstance(item, list) else [item]))


def ratios_of(row: Row, figures: Row) -> Ratios:
    if figures and row["target"] == "mk1":
        figures = figures | {
            "temporary_bytes_per_cycle": round(figures["temporary_bytes_per_cycle"] * MK1_SHARE)
        }
    predicted = predict_workloads.predict(row, figures)
    return tuple(predicted[field] / row[field] for field in ("cycles", "total_memory_bytes"))


def fit(ratios_with: Callable[[tuple[int, ...]], list[Ratios]], members: Sequence[int]) -> tuple[int, ...]:
    """Changes one figure at a time, until no change lowers the members' mean logarithmic error."""

    def loss(values: tuple[int, ...]) -> float:
        ratios = (ratios_with(values)[index] for index in members)
        return sum(abs(math.log(cycles)) + MEMORY_WEIGHT * abs(math.log(memory)) for cycles, memory in ratios)

    best: tuple[int, ...] = tuple(choices[len(choices) // 2] for choices in CHOICES.values())
    while True:
        start = best
        for at, choices in enumerate(CHOICES.values()):
            best = min([best, *((*best[:at], value, *best[at + 1 :]) for value in choices)], key=loss)
        if best == start:
            return best


def held_out_ratios(rows: Sequence[Row]) -> list[Ratios]:
    @functools.cache
    def ratios_with(values: tuple[int, ...]) -> list[Ratios]:
        return [ratios_of(row, dict(zip(CHOICES, values, strict=True))) for row in rows]

    shapes = list(dict.fromkeys(map(shape_of, rows)))
    random.Random(0).shuffle(shapes)
    folds = [shapes.index(shape_of(row)) % FOLDS for row in rows]
    fits = []
    for fold in range(FOLDS):
        fits.append(fit(ratios_with, [index for index, own in enumerate(folds) if own != fold]))
        print(f"Without part {fold + 1}:", *(f"{key}={n}" for key, n in zip(CHOICES, fits[-1], strict=True)))
    return [ratios_with(fits[fold])[index] for index, fold in enumerate(folds)]


def compare_workloads(table: Path, cross_validates: bool) -> None:
    rows = predict_workloads.read_table(table)
    ratios = held_out_ratios(rows) if cross_validates else [ratios_of(row, {}) for row in rows]
    print("Rows, then the median and 90th percentile of the error in cycles, then in total memory")
    print_errors(zip(map(families_of, rows), ratios, strict=True))


def compare_hardware(table: Path) -> None:
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    rows = [row for row in rows if row["basis"] == "hardware"]
    compared = []
    for row in rows:
        value = predict_hardware.predict(row, rows)
        print(f"{row['id']:28}", f"{value:.4g} against {row['value']} {row['unit']}" if value else "left out")
        if value:
            names = [
                f"all {row['kind']}",
                row["workload"],
                *(["all but models"] if row["kind"] != "model" else []),
            ]
            compared.append((names, (value / float(row["value"]),)))
    print("Rows, then the median and 90th percentile of the error")
    print_errors(compared)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/predict-errors", description=__doc__)
    parser.add_argument(
        "table", type=Path, metavar="F.jsonl|F.csv", help="layers, or measurements of hardware"
    )
    parser.add_argument(
        "--cross-validate", action="store_true", help="predict each layer with figures fitted to other shapes"
    )
    arguments = parser.parse_args()
    try:
        if arguments.table.suffix == ".csv":
            compare_hardware(arguments.table)
        else:
            compare_workloads(arguments.table, arguments.cross_validate)
    except KeyError as missing:
        sys.exit(f"{arguments.table}: a row lacks the field, or has the unknown value, {missing}")
    except (OSError, ValueError, ipusim.Error) as error:
        sys.exit(f"{arguments.table}: {error}")


if __name__ == "__main__":
    main()
