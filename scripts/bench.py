"""Times ipusim beside PyTorch and ONNX Runtime: interleaved, on the same cores and threads."""

import argparse
import os
from collections.abc import Callable
from functools import partial

import torch

from benchmarks import compiling, estimates, memory, scaling, speed, starting, steps

Workload = tuple[Callable[[int], object], int]  # with its usual number of rounds

WORKLOADS: dict[str, Workload] = {
    "models": (speed.time_models, 9),
    "cores": (scaling.time_cores, 15),
    "ipus": (scaling.time_ipus, 9),
    "steps": (steps.time_steps, 15),
    "compile": (compiling.time_compiling, 3),
    "start": (starting.time_starting, 5),
    "memory": (memory.measure_memory, 1),
    "estimate": (estimates.time_estimates, 3),
}
PARTS: dict[str, Workload] = {name: (partial(speed.time_model, name), 9) for name in speed.MODELS}


def main() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    choices = f"{' '.join(WORKLOADS)}; or one of the models: {' '.join(PARTS)}"
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"by default, {choices}")
    parser.add_argument("--threads", type=int, default=cores, help="default: one for each core")
    parser.add_argument("--rounds", type=int, help="default: from 3 to 15, by workload")
    arguments = parser.parse_args()
    known = {**WORKLOADS, **PARTS}
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no workload {unknown[0]}; choose from {choices}")
    if arguments.threads < 1 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--threads and --rounds must be at least 1")
    torch.set_num_threads(arguments.threads)
    os.environ["IPUSIM_THREADS"] = str(arguments.threads)
    print(f"Threads: {arguments.threads}. Figures are median (least-greatest); ratios are to the first row.")
    for name in arguments.names or WORKLOADS:
        bench, rounds = known[name]
        bench(arguments.rounds or rounds)


if __name__ == "__main__":
    main()
