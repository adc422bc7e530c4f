"""Models with known costs, and reading their saved profiles."""

import json
import sqlite3
from contextlib import closing

import numpy as np
from onnx import helper

from command_support import ipusim, save_model, tensor

ROWS, WIDTH = 8, 64
AWKWARD_NAMES = [
    "</script><script>window.broken = 1</script>",
    "<img src=x onerror='window.broken = 1'>",
    'it\'s "quoted"; DROP TABLE ops; -- \\ %s &amp;',
    "слой 層 🙂",
    "<!--<script> two\nlines \x1b[31m \u2028",
    "層" * 60,
]


def save_chain(path, names, widths=None):
    """One named MatMul for each name, from x [ROWS, WIDTH]."""
    widths = [WIDTH, *(widths or [WIDTH] * len(names))]
    values = ["x", *(f"h{i}" for i in range(len(names)))]
    nodes = [
        helper.make_node("MatMul", [values[i], f"w{i}"], [values[i + 1]], n) for i, n in enumerate(names)
    ]
    weights = {f"w{i}": np.full(widths[i : i + 2], i + 1, np.float32) for i in range(len(names))}
    save_model(path, nodes, [tensor("x", [ROWS, WIDTH])], [tensor(values[-1], [ROWS, widths[-1]])], weights)


def profile_chain(folder, out, names, *flags, widths=None):
    save_chain(folder / "chain.onnx", names, widths)
    ipusim(folder, "estimate", "chain.onnx", "--tiles", 8, "--profile", out, *flags)
    return folder / out


def rows(folder, query):
    with closing(sqlite3.connect(folder / "profile.pop")) as database:
        return database.execute(query).fetchall()


def summary(folder):
    return json.loads((folder / "summary.json").read_text())
