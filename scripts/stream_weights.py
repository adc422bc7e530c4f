"""Streams layers from memory-mapped files through one IPU, and measures the peak of anonymous host memory."""

import argparse
import json
import sys
import tempfile
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import popxl
import popxl_addons as addons
from benchmarks.watcher import STATUS, Watcher
from popxl import ops
from popxl_addons import remote

LIMIT_BYTES = 1_500_000_000
BATCH = 4


class Layer(addons.Module):
    def __init__(self) -> None:
        super().__init__()
        self.random = np.random.default_rng(0)

    def draw(self, width: int) -> NDArray[np.float32]:
        return (self.random.random((width, width), np.float32) - 0.5) * np.float32(width**-0.5)

    def build(self, x: popxl.Tensor) -> popxl.Tensor:
        weight = self.add_variable_input("weight", lambda: self.draw(x.shape[1]), x.dtype)
        return x + ops.tanh(x @ weight)


def build_session(layers: int, width: int, folder: str, negates: bool) -> tuple[popxl.Session, list[Any]]:
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        x = ops.host_load(popxl.h2d_stream((BATCH, width), popxl.float32))
        factories, layer = Layer().create_graph(x)
        buffers = remote.named_variable_buffers(factories, entries=layers)
        variables = [factories.init_remote(buffers, i, f"layer{i}", memmap_dir=folder) for i in range(layers)]

        def step(x: popxl.Tensor, index: popxl.Tensor) -> tuple[popxl.Tensor, popxl.Tensor]:
            with popxl.in_sequence():
                loaded = remote.load_remote(buffers, index)
                (y,) = layer.bind(loaded).call(x)
                if negates:
                    ops.remote_store(buffers.weight, index, -loaded.weight)
                return y, index + 1

        first = popxl.constant(0, popxl.int32)
        y, _ = ops.repeat(ir.create_graph(step, x, first), layers, x, first)
        addons.host_store(y)
    return popxl.Session(ir, "ipu_hw"), [variable.weight for variable in variables]


def measure(layers: int, width: int, folder: str, negates: bool) -> dict[str, float]:
    x = np.random.default_rng(1).standard_normal((BATCH, width), np.float32)
    with Watcher() as watcher:
        session, variables = build_session(layers, width, folder, negates)
        start = time.perf_counter()
        with session:
            (y,) = session.run({session.expected_inputs()[0]: x}).values()
        seconds = time.perf_counter() - start
        weights = [session.get_tensor_data(variable) for variable in variables]
    for weight in weights:
        x = x + np.tanh((-x if negates else x) @ weight)
    return {
        "weight_bytes": sum(weight.nbytes for weight in weights),
        "anonymous_bytes_before": watcher.first_bytes,
        "peak_anonymous_bytes": watcher.peak_bytes,
        "relative_error": float(np.linalg.norm(y - x) / np.linalg.norm(x)),
        "run_seconds": round(seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/stream-weights", description=__doc__)
    parser.add_argument("--layers", type=int, default=64)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--store", action="store_true", help="also change every weight, and store it back")
    parser.add_argument("--folder", help="where to keep the files meanwhile; a temporary folder by default")
    arguments = parser.parse_args()
    if not STATUS.exists():
        sys.exit(f"This measurement needs Linux's {STATUS}.")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        figures = measure(arguments.layers, arguments.width, folder, arguments.store)
    print(json.dumps(figures, indent=2))
    if not figures["relative_error"] < 1e-4:
        sys.exit("The result differs from NumPy's.")
    if figures["peak_anonymous_bytes"] >= LIMIT_BYTES:
        sys.exit(f"The peak is not under {LIMIT_BYTES} bytes.")


if __name__ == "__main__":
    main()
