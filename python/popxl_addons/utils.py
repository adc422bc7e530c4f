"""Small containers and a timer."""

from __future__ import annotations

import collections
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextlib import nullcontext as null_context
from typing import Any, TypeVar

import numpy.typing as npt

import popxl
from popxl.tensor import Variable

__all__ = ["OrderedDict", "WeightsDict", "null_context", "suffix_graph_name", "timer"]

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_log = logging.getLogger(__name__)


class OrderedDict(collections.OrderedDict[_Key, _Value]):
    """A dictionary that prints one item to a line, and can be read by position."""

    def idx(self, idx: int) -> _Value:
        return [*self.values()][idx]

    def __repr__(self) -> str:
        lines = "".join(f"{key}: {value},\n" for key, value in self.items())
        return f"{{\n{lines}}}" if lines else "{}"


class WeightsDict(collections.UserDict[Variable, npt.NDArray[Any]]):
    """Host data by variable. It refuses data of the wrong type or shape."""

    def __setitem__(self, key: Variable, value: npt.NDArray[Any]) -> None:
        found = popxl.dtype.as_dtype(value.dtype)
        if found != key.dtype:
            raise ValueError(f"{key}: tensor and weight dtypes do not equal {key.dtype} != {found}")
        if value.shape != key.shape_on_host:
            raise ValueError(
                f"{key}: tensor and weight shapes do not equal {key.shape_on_host} != {value.shape}"
            )
        self.data[key] = value


@contextmanager
def timer(title: str | None = None, log_to_wandb: bool = True) -> Iterator[None]:
    """Logs how long the block takes on the host, also to the program's Weights & Biases run if it has one."""
    _log.info("Starting %s", title or "")
    start_seconds = time.perf_counter()
    yield
    minutes = (time.perf_counter() - start_seconds) / 60
    _log.info("%s: %.2f mins", f"{title} duration" if title else "Duration", minutes)
    run = getattr(sys.modules.get("wandb"), "run", None)
    if run is not None and title and log_to_wandb:
        run.summary["_".join([*title.lower().split(" "), "mins"])] = minutes


def suffix_graph_name(name: str, suffix: str) -> str:
    """A name for a graph that is derived from the one called `name`."""
    return re.sub(r"_subgraph\(\d+\)", "", name) + "_" + suffix
