"""Estimates each row of a table of single layers, as an ordinary graph, and prints one JSON line for it."""

import argparse
import json
import sys
from pathlib import Path

import ipusim
from predict_graphs import Program
from predict_layers import FAMILIES, Row


def read_table(table: Path) -> list[Row]:
    return [json.loads(line) for line in table.read_text("utf-8-sig").splitlines() if line.strip()]


def target_of(row: Row) -> Row:
    """The vendor's model has no host to wait for, counts all of a tile as usable, and may hold no code."""
    target = {"base": row["target"], "tiles": row["tiles"], "global_sync_cycles": 0, "unusable_bytes": 0}
    return (
        target if row.get("code_compiled", True) else target | {"reserved_bytes": 0, "kernel_code_bytes": 0}
    )


def predict(row: Row, figures: Row | None = None) -> Row:
    """`figures` are keys of a target file, to try in place of the built-in ones."""
    program = Program()
    FAMILIES[row["op"]](program, row)
    profile = program.estimate(
        (figures or {}) | target_of(row),
        partials=row.get("partials") or "float",
        memory_proportion=row.get("available_memory_proportion"),
    )
    return {
        "name": row["name"],
        "target": row["target"],
        "cycles": profile["cycles"] - profile["ipu_cycles"][0]["host"],  # the tables leave out the host
        "total_memory_bytes": profile["memory"][0]["total_bytes"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/predict-workloads", description=__doc__)
    parser.add_argument("table", type=Path, metavar="F.jsonl", help="docs/accuracy.md lists its fields")
    table = parser.parse_args().table
    try:
        rows = read_table(table)
    except (OSError, ValueError) as error:
        sys.exit(f"{table}: {error}")
    failures = 0
    for number, row in enumerate(rows, 1):
        try:
            print(json.dumps(predict(row)), flush=True)
        except (KeyError, TypeError, ValueError, OverflowError, ipusim.Error) as error:
            cause = (
                f"it lacks the field, or has the unknown value, {error}"
                if isinstance(error, KeyError)
                else error
            )
            print(f"{table}: row {number}: {cause}", file=sys.stderr)
            failures += 1
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
