"""Times large estimates, and ipusim beside ONNX Runtime: interleaved, on the same cores and threads."""

import argparse
import json
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import onnx

import models
import reference
from ipusim import _errors, _library, _onnx, _options, _session, onnx_backend
from models import Array

PEER = "ONNX Runtime"
BERT = Path(__file__).parents[1] / "examples/bert/pretrain.py"


def spread(samples: Sequence[float], unit: str) -> str:
    median = statistics.median(samples)
    digits = 2 if median < 10 else 0
    return f"{median:7.{digits}f}{unit} ({min(samples):.{digits}f}-{max(samples):.{digits}f})"


def race(title: str, contenders: Mapping[str, Callable[[], object]], rounds: int) -> None:
    """Each ratio is taken within one round, so that it is fair when the machine's speed drifts."""
    times_ms: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            start = time.perf_counter()
            result = work()
            times_ms[name].append((time.perf_counter() - start) * 1e3)
            del result  # freed outside the timing
    print(f"\n{title}, {rounds} rounds")
    for name, samples in times_ms.items():
        ratios = [ours / peer for ours, peer in zip(samples, times_ms[PEER], strict=True)]
        print(f"  {name:36}{spread(samples, ' ms'):28}{'' if name == PEER else spread(ratios, 'x')}".rstrip())


def require_agreement(name: str, actual: Array, expected: Array) -> None:
    error = reference.relative_error(actual, expected)
    if error > reference.TOLERANCE:
        sys.exit(f"{name} differs from {PEER} by {error:.1e} of the largest output")


def bench_run(threads: int, rounds: int) -> None:
    model = models.light_model("resnet50")
    feed = {models.input_name(model): models.image(1)}
    peer = reference.prepare(model, threads)
    contenders: dict[str, Callable[[], object]] = {PEER: partial(peer, feed)}
    for device in ("sim", "cpu"):
        rep = onnx_backend.prepare(model, ipusim_device=device, threads=threads)
        require_agreement(f"ResNet-50 on {device}", rep.run(feed)[0], peer(feed))  # also warms both up
        contenders[device] = partial(rep.run, feed)
    race("ResNet-50, one batch of 1", contenders, rounds)


def bench_compile(threads: int, rounds: int) -> None:
    model = models.light_model("resnet50")
    feed = {models.input_name(model): models.image(1)}
    options = _options.Options({"device": "sim", "threads": threads})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet50.onnx")
        onnx.save(model, path)
        already_read = [_onnx.Model(path) for _ in range(rounds)]

        def compile_only() -> object:
            # An estimate is the one way to compile without loading, so its own time is included.
            with already_read.pop().module(feed, options) as module:
                return _errors.create("ipu_profile", _library.lib.ipu_estimate, module, options.handle)

        def compile_and_load() -> object:
            with _onnx.Model(path).module(feed, options) as module:
                return _session.Session(module, options)

        contenders: dict[str, Callable[[], object]] = {
            PEER: partial(reference.prepare, path, threads),
            "sim: import, compile": compile_only,
            "sim: read, import, compile, load": compile_and_load,
        }
        race("ResNet-50, compiling", contenders, rounds)


def resident_mb(field: str) -> float:
    """Linux's VmRSS (now) or VmHWM (peak). Elsewhere only the peak is known."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(re.findall(rf"{field}:\s*(\d+) kB", status.read_text())[0]) * 1024 / 1e6
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def first_small_run(threads: int) -> tuple[float, float, Array]:
    model, feed = models.ten_op_model()
    before_mb = resident_mb("VmRSS")
    start = time.perf_counter()
    outputs = onnx_backend.run_model(model, feed, ipusim_device="sim", target="mk2", ipus=4, threads=threads)
    return (time.perf_counter() - start) * 1e3, resident_mb("VmHWM") - before_mb, outputs[0]


def bench_small(threads: int, rounds: int) -> None:
    """Each round has a new process, where no freed memory or warm cache can flatter it."""
    model, feed = models.ten_op_model()
    expected = reference.prepare(model)(feed)
    times_ms, extras_mb = [], []
    for _ in range(rounds):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            time_ms, extra_mb, output = process.submit(first_small_run, threads).result()
        require_agreement("the ten-op graph", output, expected)
        times_ms.append(time_ms)
        extras_mb.append(extra_mb)
    print(f"\nTen ops on 4 full-size IPUs, once the library is loaded, {rounds} rounds")
    print(f"  {'compile and run':36}{spread(times_ms, ' ms')}")
    print(f"  {'extra peak memory':36}{spread(extras_mb, ' MB')}")


SIX_BILLION = f"--split{' 1' * 8}{' 2' * 56} --hidden 2048 --vocabulary 8192 --micro-batch 1"
# Each has the script's flags, and whether it should fit.
ESTIMATES = {
    "BERT-Large pre-training, 4 IPUs": ("", True),
    "The same without recomputation, at 4x the micro-batch": ("--no-recomputation --micro-batch 32", False),
    "6 billion parameters, 64 IPUs": (SIX_BILLION, True),
}


def estimate_once(flags: str) -> tuple[bool, float, float, float]:
    """Whether it fits, then wall and processor seconds and peak GB, of the whole command."""
    command = ["ipusim", "estimate", "--json", str(BERT), *flags.split()]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode not in (0, 3):
            sys.exit(errors.read())
        fits = json.load(output)["fits"]
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return fits, seconds, usage.ru_utime + usage.ru_stime, peak_gb


def bench_estimate(_threads: int, rounds: int) -> None:
    for title, (flags, should_fit) in ESTIMATES.items():
        fits, wall, processor, peak = zip(*(estimate_once(flags) for _ in range(rounds)), strict=True)
        print(f"\n{title}: {'fits' if all(fits) else 'refused'}, {rounds} rounds")
        print(f"  {'ipusim estimate':36}{spread(wall, ' s')}")
        print(f"  {'processor time':36}{spread(processor, ' s')}")
        print(f"  {'peak memory':36}{spread(peak, ' GB')}")
        if all(fits) != should_fit:
            sys.exit(f"That should {'fit' if should_fit else 'be refused'}")


WORKLOADS = {
    "run": (bench_run, 15),
    "compile": (bench_compile, 5),
    "small": (bench_small, 5),
    "estimate": (bench_estimate, 3),
}


def main() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--threads", type=int, default=cores, help="default: one for each core")
    parser.add_argument("--rounds", type=int, help="default: 15 for run, 3 for estimate, otherwise 5")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in WORKLOADS]:
        parser.error(f"no workload {unknown[0]}; choose from {' '.join(WORKLOADS)}")
    if arguments.threads < 1 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--threads and --rounds must be at least 1")
    print(f"Threads: {arguments.threads}. Figures are median (least-greatest); ratios are to {PEER}'s time.")
    for name in arguments.names or WORKLOADS:
        bench, rounds = WORKLOADS[name]
        bench(arguments.threads, arguments.rounds or rounds)


if __name__ == "__main__":
    main()
