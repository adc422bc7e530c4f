"""Prints what later releases must keep: on each line an owner, a colon, and its members."""

import importlib
import inspect
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ipusim._library import ffi, lib

ROOT = Path(__file__).parents[1]
PACKAGES = {path.parent.name for path in ROOT.glob("python/*/__init__.py")}

Entry = tuple[str, list[str]]


def c_entries() -> Iterator[Entry]:
    """Looking a function up fails unless the library exports it."""
    for name in dir(lib):
        value = getattr(lib, name)
        meaning = str(value) if isinstance(value, int) else ffi.typeof(value).cname
        yield f"c {name}", [meaning]
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if kind.kind == "struct" and _is_complete(name):
            fields = (f"{field.type.cname} {key}" for key, field in kind.fields)
            yield f"c {name}", [", ".join(fields)]
        else:
            yield f"c {name}", [kind.cname if kind.kind == "function" else kind.kind]


def _is_complete(struct: str) -> bool:
    try:
        return bool(ffi.sizeof(struct))
    except ffi.error:
        return False


def command_entries() -> Iterator[Entry]:
    text = subprocess.check_output(["ipusim", "--help"], text=True)
    yield "command verbs", re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    flags = re.findall(r"^  --(\[no-\])?([a-z0-9-]+)", text, re.MULTILINE)
    yield "command flags", [f"--{name}" for _, name in flags] + [f"--no-{name}" for no, name in flags if no]
    poprun = subprocess.check_output(["poprun", "--help"], text=True)
    yield "command poprun", re.findall(r"^  (?:-\w, )?(--[a-z-]+)", poprun, re.MULTILINE)
    yield "command variables", re.findall(r"\bIPUSIM_[A-Z_]+", text)


def _is_ours(module_name: str) -> bool:
    return module_name.partition(".")[0] in PACKAGES


def _exports(module: ModuleType) -> list[str]:
    """Without `__all__`: the functions and classes that a module defines, or that a package gathers."""
    if hasattr(module, "__all__"):
        return list(module.__all__)
    is_package = hasattr(module, "__path__")
    return [
        name
        for name, value in vars(module).items()
        if name[0] != "_"
        and callable(value)
        and (_is_ours(value.__module__) if is_package else value.__module__ == module.__name__)
    ]


def _members(owner: type) -> list[str]:
    ours = (base for base in owner.__mro__ if _is_ours(base.__module__))
    names = [name for base in ours for name in (*vars(base), *inspect.get_annotations(base))]
    return [name for name in (*names, *getattr(owner, "__members__", ())) if name[0] != "_"]


def python_entries() -> Iterator[Entry]:
    paths = (path.relative_to(ROOT / "python").with_suffix("") for path in ROOT.glob("python/**/*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    listed: set[type] = set()
    for name in sorted(name for name in names if "._" not in f".{name}"):
        module = importlib.import_module(name)
        exports = _exports(module)
        yield f"python {name}", exports
        for export in sorted(exports):
            value = getattr(module, export)
            if isinstance(value, type) and value not in listed and _members(value):
                listed.add(value)
                yield f"python {name}.{export}", _members(value)


if __name__ == "__main__":
    for owner, members in (*c_entries(), *command_entries(), *python_entries()):
        if members:
            print(f"{owner}: {'; '.join(sorted(set(members)))}")
