"""Runs the device conformance suite on real IPUs, then compares their cycles with the simulator's."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ITERATIONS = 8
LAYERS = 8  # so that computing outweighs the streams
Layer = Callable[[str, str, str], onnx.NodeProto]  # from the names of its input, its weights and its output


@dataclass(frozen=True)
class Case:
    name: str
    layer: Layer
    shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    fan_in: int = 1
    ipus: int = 1
    half: bool = False


def _matmul(x: str, w: str, y: str) -> onnx.NodeProto:
    return helper.make_node("MatMul", [x, w], [y])


def _conv(x: str, w: str, y: str) -> onnx.NodeProto:
    return helper.make_node("Conv", [x, w], [y], pads=[1, 1, 1, 1])


def _add(x: str, w: str, y: str) -> onnx.NodeProto:
    return helper.make_node("Add", [x, w], [y])


def _softmax(x: str, _: str, y: str) -> onnx.NodeProto:
    return helper.make_node("Softmax", [x], [y])


CASES = (
    Case("matmul-small", _matmul, (16, 64), (64, 64), 64),
    Case("matmul", _matmul, (128, 1024), (1024, 1024), 1024),
    Case("matmul-half", _matmul, (128, 1024), (1024, 1024), 1024, half=True),
    Case("conv", _conv, (1, 64, 28, 28), (64, 64, 3, 3), 576),
    Case("conv-half", _conv, (1, 64, 28, 28), (64, 64, 3, 3), 576, half=True),
    Case("add", _add, (128, 1024), (128, 1024)),
    Case("softmax", _softmax, (128, 1024), (1,)),
    Case("pipeline", _matmul, (128, 1024), (1024, 1024), 1024, ipus=2, half=True),
)


def write_model(case: Case, folder: Path) -> None:
    random = np.random.default_rng(0)
    nodes = [case.layer(f"x{i}", f"w{i}", f"x{i + 1}") for i in range(LAYERS)]
    weights = [random.standard_normal(case.weight_shape, np.float32) / case.fan_in**0.5 for _ in nodes]
    ends = [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, case.shape) for i in (0, LAYERS)]
    initializers = [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)]
    graph = helper.make_graph(nodes, case.name, ends[:1], ends[1:], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder / "model.onnx")
    np.save(folder / "x.npy", random.standard_normal(case.shape, np.float32))


def run(case: Case, device: str, target: str, folder: Path) -> int:
    """Returns the cycles, and leaves the result in DEVICE.npy."""
    words = [
        "ipusim",
        "run",
        str(folder / "model.onnx"),
        "--json",
        f"--device={device}",
        f"--target={target}",
    ]
    words += [f"--input=x0={folder}/x.npy", f"--output=x{LAYERS}={folder}/{device}.npy"]
    words += [f"--ipus={case.ipus}", f"--iterations={ITERATIONS}", "--half" if case.half else "--no-half"]
    return int(json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)["cycles"])


def compare(case: Case, target: str) -> bool:
    """Prints a row. False if the case failed, or its results differ."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_model(case, folder)
        try:
            measured, modelled = (run(case, device, target, folder) for device in ("ipu", "sim"))
        except subprocess.CalledProcessError:
            print(f"{case.name:14}failed", flush=True)
            return False
        theirs, ours = (np.load(folder / f"{device}.npy") for device in ("ipu", "sim"))
    difference = float(np.abs(theirs - ours).max() / np.abs(ours).max())
    agrees = difference < (2e-2 if case.half else 1e-4)
    row = f"{case.name:14}{measured:14,}{modelled:14,}{modelled / max(measured, 1):8.2f}{difference:12.1e}"
    print(row if agrees else f"{row}  results differ", flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-hardware", description=__doc__)
    parser.add_argument("--suite", help=argparse.SUPPRESS)
    parser.add_argument(
        "--target", default="mk2", help="the kind of IPU that this machine has (default: mk2)"
    )
    parser.add_argument("--cycles-only", action="store_true", help="leave out the conformance suite")
    parser.add_argument("--case", action="append", choices=[c.name for c in CASES], help="compare only these")
    args = parser.parse_args()
    devices = json.loads(subprocess.check_output(["ipusim", "devices", "--json"]))["devices"]
    if not any(device["name"] == "ipu" and device["available"] for device in devices):
        sys.exit("The device ipu is unavailable: 'ipusim devices' says why.")
    conforms = args.cycles_only or subprocess.run([args.suite, "ipu"], check=False).returncode == 0
    print(f"\n{'Cycles':14}{'from the SDK':>14}{'modelled':>14}{'ratio':>8}{'difference':>12}", flush=True)
    agreements = [compare(case, args.target) for case in CASES if not args.case or case.name in args.case]
    if not args.cycles_only:
        print(f"\nThe conformance suite {'passed' if conforms else 'FAILED'}.")
    return 0 if conforms and all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
