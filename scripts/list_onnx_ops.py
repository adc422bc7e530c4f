"""Rewrites the table of supported ops in docs/onnx.md from the importer's registry."""

import itertools
import re
from pathlib import Path

from ipusim._library import decode, lib

MANUAL = Path(__file__).parents[1] / "docs/onnx.md"
HEADER = "| Letter | ONNX ops |\n|---|---|\n"


def table() -> str:
    names = map(decode, itertools.takewhile(bool, map(lib.ipu_onnx_supported_op, itertools.count())))
    ops = sorted((name for name in names if "." not in name), key=str.lower)
    rows = itertools.groupby(ops, lambda op: op[0])
    return HEADER + "".join(f"| {letter} | `{'` `'.join(row)}` |\n" for letter, row in rows)


if __name__ == "__main__":
    MANUAL.write_text(re.sub(re.escape(HEADER) + r"(\|.*\n)*", table(), MANUAL.read_text()))
