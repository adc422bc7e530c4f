"""Writes ipusim/_ffi.py, cffi's out-of-line description of the public headers.

Usage: generate_binding.py HEADER_FOLDER OUTPUT
"""

import re
import sys
from pathlib import Path

import cffi


def _in_include_order(folder: Path) -> list[Path]:
    ordered: list[Path] = []

    def visit(header: Path) -> None:
        if header not in ordered:
            for name in re.findall(r"^#include <ipusim/(.+)>", header.read_text("utf-8"), re.MULTILINE):
                visit(folder / name)
            ordered.append(header)

    for header in sorted(folder.glob("*.h")):
        visit(header)
    return ordered


def declarations(folder: Path) -> str:
    """The headers as cffi reads them: of the preprocessor's lines, it takes only integer constants."""
    text = "\n".join(header.read_text("utf-8") for header in _in_include_order(folder))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    text = re.sub(r"^#ifdef __cplusplus$.*?^#endif$", "", text, flags=re.DOTALL | re.MULTILINE)
    text = re.sub(r"^#(?!define \w+ +-?\d+ *$)(.*\\\n)*.*", "", text, flags=re.MULTILINE)
    return re.sub(r"\bIPU_API\b", "", text)


def main(folder: str, output: str) -> None:
    ffi = cffi.FFI()
    ffi.cdef(declarations(Path(folder)))
    ffi.set_source("ipusim._ffi", None)
    ffi.emit_python_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
