"""Estimates each row of a table of single layers, as an ordinary model, and prints one JSON line for it.

Only forward matrix products can be built; other rows are counted on standard error and left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

Row = dict[str, Any]

DTYPES = {"half": TensorProto.FLOAT16, "float": TensorProto.FLOAT}


def can_build(row: Row) -> bool:
    return bool(row["op"] == "matmul" and row["passes"] == ["forward"])


def matmul_model(row: Row) -> onnx.ModelProto:
    groups, m, k, n = (row[field] for field in ("groups", "m", "k", "n"))
    shapes = {"a": [groups, m, k], "b": [groups, k, n]}
    nodes = [helper.make_node("MatMul", ["a", "b"], ["product"])]
    for field, shape in (("bias", [groups, 1, n]), ("accumulate", [groups, m, n])):
        if row[field]:
            shapes[field] = shape
            nodes.append(helper.make_node("Add", [nodes[-1].output[0], field], [f"with_{field}"]))
    dtype = DTYPES[row["dtype"]]
    inputs = [helper.make_tensor_value_info(name, dtype, shape) for name, shape in shapes.items()]
    result = helper.make_tensor_value_info(nodes[-1].output[0], dtype, [groups, m, n])
    return helper.make_model(helper.make_graph(nodes, "layer", inputs, [result]))


def predict(row: Row, folder: Path) -> Row:
    model, target = folder / "layer.onnx", folder / "target.json"
    onnx.save(matmul_model(row), model)
    target.write_text(json.dumps({"base": row["target"], "tiles": row["tiles"]}))
    command = ["ipusim", "estimate", str(model), "--json", "--allow-oom", f"--target={target}"]
    command += [f"--partials={row['partials'] or 'float'}"]
    command += [f"--memory-proportion={row['available_memory_proportion']}"]
    estimate = subprocess.run(command, capture_output=True, text=True, check=False)
    if estimate.returncode:
        sys.exit(f"{row['name']}: {estimate.stderr.strip()}")
    profile = json.loads(estimate.stdout)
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
        rows = [json.loads(line) for line in table.read_text("utf-8-sig").splitlines() if line.strip()]
        buildable = [row for row in rows if can_build(row)]
        with tempfile.TemporaryDirectory() as folder:
            for row in buildable:
                print(json.dumps(predict(row, Path(folder))), flush=True)
    except KeyError as missing:
        sys.exit(f"{table}: a row has no field or dtype {missing}")
    except (OSError, ValueError) as error:
        sys.exit(f"{table}: {error}")
    if left_out := len(rows) - len(buildable):
        print(f"Left out {left_out} rows that are not forward matrix products.", file=sys.stderr)


if __name__ == "__main__":
    main()
