"""Compares real models on 1, 2 and 4 full-size IPUs with ONNX Runtime."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

import ipusim
import models
import reference
from models import Array, Feed

MODELS = ("minilm", *models.LIGHT_MODELS)
# If another input moved the output by less, a wrong layer could hide within the tolerance.
MIN_SENSITIVITY = 100 * reference.TOLERANCE


@dataclass
class Case:
    model: onnx.ModelProto | Path
    feed: Feed
    expected: Array
    measure: Callable[[Array, Array], float]
    sensitivity: float  # how far another input moves the output, by the same measure

    def error(self, **options: object) -> float:
        return self.measure(
            ipusim.onnx_backend.run_model(self.model, self.feed, "IPU", **options)[0], self.expected
        )


def load(name: str) -> Case:
    model: onnx.ModelProto | Path
    if name == "minilm":
        model, measure = models.minilm_path(), reference.absolute_error
        feed, other = models.sentences(1), models.sentences(2)
    else:
        model, measure = models.light_model(name), reference.relative_error
        feed, other = ({models.input_name(model): models.image(seed)} for seed in (1, 2))
    run = reference.prepare(model)
    expected = run(feed)
    return Case(model, feed, expected, measure, measure(run(other), expected))


def report(subject: str, outcome: str, passed: bool) -> bool:
    print(f"{'ok' if passed else 'FAILED':7}{subject:30}{outcome}", flush=True)
    return passed


def check(name: str, ipu_counts: list[int]) -> list[bool]:
    case = load(name)
    moved = f"{case.sensitivity:.1e}, {case.sensitivity / reference.TOLERANCE:.0f} times the tolerance"
    results = [
        report(name, f"another input moves it by {moved}", MIN_SENSITIVITY < case.sensitivity < float("inf"))
    ]
    for ipus in ipu_counts:
        try:
            error = case.error(ipus=ipus, ipusim_device="sim", target="mk2")
            outcome, passed = f"error {error:.1e}", error <= reference.TOLERANCE
        except ipusim.Error as failure:
            outcome, passed = str(failure), False
        results.append(report(f"{name} --ipus {ipus}", outcome, passed))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/check-models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--ipus", type=int, action="append", help="may be repeated; default: 1, 2 and 4")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MODELS]:
        parser.error(f"no model {unknown[0]}; choose from {' '.join(MODELS)}")
    results = [
        passed for name in arguments.names or MODELS for passed in check(name, arguments.ipus or [1, 2, 4])
    ]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
