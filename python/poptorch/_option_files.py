"""Options that are written as text: a file of calls, or JSON."""

import functools
import importlib
import json
import os
from pathlib import Path

from . import enums
from ._errors import Error


class ConfigFileError(Exception):
    """A line of a file of options is wrong."""

    __module__ = "poptorch.options"


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))  # UTF-8 or UTF-16, with or without a mark


def apply_file(options: object, path: str | os.PathLike[str]) -> None:
    """Each line is Python, as the format requires, so the file is trusted like the program itself."""
    names = {"options": options, "poptorch": importlib.import_module("poptorch")}
    names["torch"] = importlib.import_module("torch")
    calls = []
    for number, line in enumerate(map(str.strip, _read_text(Path(path)).splitlines()), 1):
        if line and not line.startswith("#"):
            try:  # the blank lines make a traceback show the right line of the file
                calls.append(compile("\n" * (number - 1) + f"options.{line}", path, "exec"))
            except SyntaxError as error:
                place = f"line {number} of {Path(path).name}"
                raise ConfigFileError(f"SyntaxError at {place}: {error.msg}\n> options.{line}") from None
    for call in calls:
        exec(call, names)


def _argument(value: object) -> object:
    """Text such as "OutputMode.All" stands for that member."""
    kind, _, member = value.partition(".") if isinstance(value, str) else ("", "", "")
    return getattr(getattr(enums, kind, None), "__members__", {}).get(member, value)


def apply_json(options: object, text: str, source: str) -> None:
    try:
        calls = json.loads(text)
    except ValueError as error:
        raise Error(f"{source} is not JSON: {error}") from None
    if not isinstance(calls, dict):
        raise Error(f'{source} must be a JSON object, such as {{"deviceIterations": 4}}')
    for path, given in calls.items():
        method = functools.reduce(lambda part, name: getattr(part, name, None), path.split("."), options)
        if not callable(method):
            raise Error(f"{source}: '{path}' is not a method of poptorch.Options")
        method(*map(_argument, given if isinstance(given, list) else [given]))
