"""Keyword arguments as the library's options, whose one table is in C."""

import collections
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ._errors import Error, check, create
from ._library import Pointer, decode, encode, lib

_sessions_in_folder: collections.Counter[Path] = collections.Counter()
_counting = threading.Lock()


def _spell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


class Options:
    """`allow_oom=True` is the command's `--allow-oom`. None leaves an option at its default."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self.handle = create("ipu_options", lib.ipu_options_create)
        for name, value in values.items():
            self.set(name.replace("_", "-"), value)
        folder = decode(lib.ipu_options_get(self.handle, b"profile"))
        self.profile_folder = Path(folder).absolute() if folder else None
        self._numbers_sessions = True

    def report_to(self, folder: Path) -> None:
        """For the vendor's autoReport, where a later session of the same name replaces the profile."""
        if self.profile_folder is None:
            self.profile_folder, self._numbers_sessions = folder.absolute(), False

    def set(self, name: str, value: object, source: str = "") -> None:
        """An error starts with `source`, which is the user's name for the setting."""
        if value is None:
            return
        try:
            check(lib.ipu_options_set(self.handle, encode(name), encode(_spell(value))))
        except Error as error:
            raise Error(f"{source}: {error}" if source else str(error)) from None

    def get(self, name: str) -> str:
        return decode(lib.ipu_options_get(self.handle, encode(name)))

    def note_unmodelled(self, setting: str) -> None:
        check(lib.ipu_options_note_unmodelled(self.handle, encode(setting)))

    @contextmanager
    def for_new_session(self) -> Iterator[Pointer]:
        """The handle. Each session after a profile folder's first gets a subfolder, session-2 and so on."""
        folder = self.profile_folder
        if folder is None:
            yield self.handle
            return
        with _counting:
            number = _sessions_in_folder[folder] + 1 if self._numbers_sessions else 1
            _sessions_in_folder[folder] = number
        try:
            self.set("profile", folder if number == 1 else folder / f"session-{number}")
            yield self.handle
        except BaseException:
            with _counting:
                if _sessions_in_folder[folder] == number:  # or else another thread has taken the next
                    _sessions_in_folder[folder] -= 1
            raise

    @property
    def batches(self) -> int:
        return int(lib.ipu_options_batches(self.handle))
