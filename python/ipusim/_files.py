"""Writing a file so that a failure leaves the old one as it was."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ._errors import Error


def sync(file: BinaryIO) -> None:
    """Raises now if the disk has no room for what was written."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that replaces `path` when the block ends well. A pipe or device is written as it is."""
    if Path(path).exists() and not Path(path).is_file():
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x+b") as file:
            yield file
            sync(file)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], start_from: Path | None = None) -> Iterator[BinaryIO]:
    """As `written_whole`, with the vendor's error. The file starts empty, or else as a copy."""
    step = "open"
    try:
        with written_whole(path) as file:
            step = "write"
            if start_from:
                with start_from.open("rb") as source:
                    shutil.copyfileobj(source, file)
            yield file
    except OSError as error:
        raise Error(f"Failed to {step} file {path}: {error.strerror or error}") from None
