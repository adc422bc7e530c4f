"""Timing contenders side by side, and printing the figures."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import reference
from models import Array

EAGER = "PyTorch eager"
RUNTIME = "ONNX Runtime"
SETTLE_SECONDS = 0.02  # PyTorch's idle workers spin for a while, on the cores that the next contender needs

Work = Callable[[], object]
Result = TypeVar("Result")


@contextmanager
def environment(**values: object) -> Iterator[None]:
    """Programs that are compiled within it keep these settings."""
    saved = dict(os.environ)
    os.environ.update({name: str(value) for name, value in values.items()})
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)


def spread(samples: Sequence[float], unit: str) -> str:
    median = statistics.median(samples)
    digits = 2 if median < 10 else 0
    return f"{median:7.{digits}f}{unit} ({min(samples):.{digits}f}-{max(samples):.{digits}f})"


def row(name: str, *cells: str) -> None:
    print(f"  {name:36}{''.join(f'{cell:28}' for cell in cells)}".rstrip(), flush=True)


def race(title: str, contenders: Mapping[str, Work], rounds: int) -> dict[str, float]:
    """Returns the median ratios to the first contender's time.

    Each ratio is taken within one round, so that it is fair when the machine's speed drifts."""
    times_ms: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            result = work()
            times_ms[name].append((time.perf_counter() - start) * 1e3)
            del result  # freed outside the timing
    print(f"\n{title}, {rounds} rounds")
    peer = next(iter(contenders))
    medians = {}
    for name, samples in times_ms.items():
        ratios = [ours / theirs for ours, theirs in zip(samples, times_ms[peer], strict=True)]
        medians[name] = statistics.median(ratios)
        row(name, spread(samples, " ms"), "" if name == peer else spread(ratios, "x"))
    return medians


def require_agreement(
    name: str, actual: Array, expected: Array, tolerance: float = reference.TOLERANCE
) -> None:
    error = reference.relative_error(actual, expected)
    if error > tolerance:
        sys.exit(f"{name} differs from its peer by {error:.1e} of the largest output")


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    """There, no freed memory or warm cache can flatter it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
