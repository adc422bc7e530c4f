"""ONNX Runtime, as the oracle and as the benchmark's peer."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from models import Array, Feed

TOLERANCE = 1e-4


def prepare(model: onnx.ModelProto | Path, threads: int = 0) -> Callable[[Feed], Array]:
    """A function from the model's inputs to its first output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its idle workers would otherwise spin on the cores that ipusim is being timed on.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    source = model if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return lambda feed: np.asarray(session.run(None, feed)[0])


def absolute_error(actual: Array, expected: Array) -> float:
    """Infinite if the shapes differ or either holds a NaN, so that no comparison passes by accident."""
    if actual.shape != expected.shape or np.isnan(actual - expected).any():
        return float("inf")
    return float(np.abs(actual - expected).max())


def relative_error(actual: Array, expected: Array) -> float:
    """Relative to the largest expected value."""
    return absolute_error(actual, expected) / float(np.abs(expected).max())
