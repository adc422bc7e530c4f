"""Keyword arguments as the library's options, whose one table is in C."""

import os
from collections.abc import Mapping

import numpy as np

from ._errors import check, create
from ._library import encode, lib


def _spell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


class Options:
    """`allow_oom=True` is the command's `--allow-oom`. None leaves an option at its default."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.handle = create("ipu_options", lib.ipu_options_create)
        for name, value in values.items():
            if value is not None:
                check(lib.ipu_options_set(self.handle, encode(name.replace("_", "-")), encode(_spell(value))))

    @property
    def batches(self) -> int:
        return int(lib.ipu_options_batches(self.handle))
