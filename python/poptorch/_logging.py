"""PopTorch's log."""

import logging
import os
import sys

from ipusim._log import get_logger

logger = logging.getLogger("poptorch::python")

_LEVELS = {
    "TRACE": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERR": logging.ERROR,
    "OFF": logging.CRITICAL + 1,
}
_OTHER_NAMES: dict[str | int, str] = {
    0: "TRACE",
    1: "DEBUG",
    2: "INFO",
    3: "WARN",
    4: "ERR",
    6: "OFF",
    "TRACE_ALL": "TRACE",
    "DEBUG_IR": "DEBUG",
}


class _ToStderr(logging.Handler):
    """Looks the stream up each time, because test runners and notebooks replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            time = f"{_CLOCK.formatTime(record, '%H:%M:%S')}.{int(record.msecs):03}"
            line = f"[{time}] [{record.name}] [{record.levelname.lower()}] {self.format(record)}"
            print(line, file=sys.stderr, flush=True)
        except (OSError, ValueError):
            self.handleError(record)


def _name_of(level: str | int) -> str:
    name = _OTHER_NAMES.get(level, level)
    if not isinstance(name, str) or name not in _LEVELS:
        *others, last = sorted(_LEVELS)
        raise ValueError(f"Unknown log level: {level}. Valid values are {', '.join(others)} and {last}")
    return name


def setLogLevel(level: str | int) -> None:
    """The least that is printed: TRACE, DEBUG, INFO, WARN, ERR or OFF."""
    logger.setLevel(_LEVELS[_name_of(level)])


def setPopartLogLevel(level: str) -> None:
    get_logger().setLevel(_name_of(level))


_CLOCK = logging.Formatter()
logger.addHandler(_ToStderr())
setLogLevel(os.environ.get("POPTORCH_LOG_LEVEL") or "WARN")


class WarnOnce:
    """Logs each distinct message that it is called with, the first time."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def __call__(self, message: str, level: int = logging.WARNING) -> None:
        if message not in self._seen:
            self._seen.add(message)
            logger.log(level, "%s", message)
