"""Estimates of large models whose weights are only shapes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import row, spread

BERT = Path(__file__).parents[2] / "examples/bert/pretrain.py"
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


def time_estimates(rounds: int) -> None:
    for title, (flags, should_fit) in ESTIMATES.items():
        fits, wall, processor, peak = zip(*(estimate_once(flags) for _ in range(rounds)), strict=True)
        print(f"\n{title}: {'fits' if all(fits) else 'refused'}, {rounds} rounds")
        row("ipusim estimate", spread(wall, " s"))
        row("processor time", spread(processor, " s"))
        row("peak memory", spread(peak, " GB"))
        if all(fits) != should_fit:
            sys.exit(f"That should {'fit' if should_fit else 'be refused'}")
