"""The vendor's log, which POPART_LOG_LEVEL and POPART_LOG_DEST control."""

import os
import sys
from pathlib import Path

from ._errors import Error

_LEVELS = {"TRACE": 0, "DEBUG": 1, "INFO": 2, "WARN": 3, "ERR": 4, "ERROR": 4, "CRITICAL": 5, "OFF": 6}
_chosen_levels: dict[str, int] = {}


def _parse_level(text: str) -> int:
    if text.upper() not in _LEVELS:
        raise Error(f"'{text}' is not a log level; the levels are {', '.join(_LEVELS)}")
    return _LEVELS[text.upper()]


def _write(line: str) -> None:
    destination = os.environ.get("POPART_LOG_DEST") or "stderr"
    if destination in ("stdout", "stderr"):
        print(line, file=getattr(sys, destination), flush=True)
        return
    with Path(destination).open("a", encoding="utf-8") as file:
        print(line, file=file)


class Logger:
    """Loggers of one name share their level, and "all" sets that of every name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def setLevel(self, level: str) -> None:
        number = _parse_level(level)
        if self._name == "all":
            _chosen_levels.clear()
        _chosen_levels[self._name] = number

    def _log(self, level: str, message: str) -> None:
        least = _chosen_levels.get(self._name, _chosen_levels.get("all"))
        if least is None:
            least = _parse_level(os.environ.get("POPART_LOG_LEVEL") or "WARN")
        if _LEVELS[level] >= least:
            _write(f"popart:{'python' if self._name == 'all' else self._name} {level[0]}: {message}")

    def debug(self, message: str) -> None:
        self._log("DEBUG", message)

    def info(self, message: str) -> None:
        self._log("INFO", message)

    def warn(self, message: str) -> None:
        self._log("WARN", message)

    def error(self, message: str) -> None:
        self._log("ERROR", message)

    def critical(self, message: str) -> None:
        self._log("CRITICAL", message)


def get_logger(name: str = "all") -> Logger:
    return Logger(name)
