"""A process's events, in the Trace Event format's open-ended list, which a killed run leaves usable."""

import functools
import json
import math
import os
import threading
import time
from pathlib import Path
from typing import BinaryIO

from ipusim import Error

_lock = threading.Lock()


@functools.cache
def _folder() -> Path | None:
    try:
        options = dict(json.loads(os.environ.get("PVTI_OPTIONS") or "{}"))
    except (TypeError, ValueError) as error:
        raise Error(f"PVTI_OPTIONS is not a JSON object: {error}") from None
    return Path(options.get("directory", ".")) if str(options.get("enable")).lower() == "true" else None


@functools.cache
def _file(folder: Path, process: int) -> BinaryIO:
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / f"host-{time.strftime('%Y%m%d-%H%M%S')}-{process}.json").open("xb", buffering=0)
    file.write(b"[\n")
    return file


def is_on() -> bool:
    return _folder() is not None


def number(value: float) -> float | str:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else str(float(value))


def add(**event: object) -> None:
    if folder := _folder():
        event |= {"ts": time.monotonic_ns() / 1000, "pid": os.getpid(), "tid": threading.get_native_id()}
        with _lock:
            _file(folder, os.getpid()).write(f"{json.dumps(event)},\n".encode())
