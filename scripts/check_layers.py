"""Checks that each layer includes only what is below it, and clients only the public headers.

Usage: check_layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = (
    "base",
    "sim",
    "engine/ir",
    "engine/ops",
    "engine/alias",
    "engine/autodiff",
    "engine/lower",
    "engine/passes",
    "engine/profile",
    "engine/bridge",
    "engine/device",
    "engine/schedule",
    "engine/fit",
    "engine/onnx",
)
CLIENTS = ("examples", "tools")
PUBLIC = "include/ipusim"
# The lowest layer that may see each public header.
PUBLIC_HEADER_LAYERS = {
    "cancel.h": "base",
    "dtype.h": "base",
    "status.h": "base",
    "instances.h": "sim",
    "machine.h": "sim",
    "target.h": "sim",
    "graph.h": "engine/ir",
    "edit.h": "engine/ir",
    "model.h": "engine/ir",
    "stand_in.h": "engine/ops",
    "gradient.h": "engine/autodiff",
    "session.h": "engine/profile",
    "profiles.h": "engine/profile",
    "sdk.h": "engine/device",
    "export.h": "engine/device",
    "optimizer.h": "engine/schedule",
    "schedule.h": "engine/schedule",
    "fit.h": "engine/fit",
    "onnx.h": "engine/onnx",
}
TOP_FOLDERS = {folder.partition("/")[0] for folder in (*LAYERS, *CLIENTS, PUBLIC, "tests")}


def folder_of(path: str) -> str | None:
    return next((folder for folder in (*LAYERS, *CLIENTS, PUBLIC) if path.startswith(f"{folder}/")), None)


def layer_of(path: str) -> str | None:
    folder = folder_of(path)
    return PUBLIC_HEADER_LAYERS.get(Path(path).name) if folder == PUBLIC else folder


def resolve(root: Path, source: str, name: str) -> str | None:
    """The project file that `source` means by `name`. None for a system header."""
    beside = os.path.normpath(Path(source).parent / name)
    if (root / beside).exists():
        return beside
    path = os.path.normpath(f"include/{name}" if name.startswith("ipusim/") else name)
    return path if path.partition("/")[0] in TOP_FOLDERS else None


def may_include(source: str, header: str) -> bool:
    if folder_of(source) in CLIENTS:
        return folder_of(header) in (folder_of(source), PUBLIC)
    if folder_of(source) == PUBLIC and folder_of(header) != PUBLIC:
        return False
    upper, lower = layer_of(source), layer_of(header)
    return upper in LAYERS and lower in LAYERS and LAYERS.index(lower) <= LAYERS.index(upper)


def violations(root: Path) -> Iterator[str]:
    for path in sorted(path for top in TOP_FOLDERS - {"tests"} for path in (root / top).rglob("*.[ch]")):
        source = path.relative_to(root).as_posix()
        if layer_of(source) is None:
            yield f"{source}: is in no layer; give it one in scripts/check_layers.py"
            continue
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            match = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
            header = resolve(root, source, match[1]) if match else None
            if header and not may_include(source, header):
                yield f"{source}:{number}: {folder_of(source)} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])) or None)
