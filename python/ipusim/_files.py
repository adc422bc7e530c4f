"""Care with users' files: a failed write leaves the old one as it was, and a placeholder is named."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ._errors import Error


def refuse_placeholder(path: Path, expected: str, error: type[Exception] = Error) -> None:
    """Raises for an empty file or a Git LFS pointer. Any other trouble is left to the file's reader."""
    lfs_start = b"version https://git-lfs"
    try:
        if is_stream(path):
            return
        with path.open("rb") as file:
            start = file.read(len(lfs_start))
    except OSError:
        return
    if not start:
        raise error(f"'{path}' is empty, not {expected}")
    if start == lfs_start:
        raise error(f"'{path}' is a Git LFS pointer, not {expected}: fetch it with 'git lfs pull'")


def sync(file: BinaryIO) -> None:
    """Raises now if the disk has no room for what was written."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def is_link_into_store(path: Path) -> bool:
    """Hugging Face's cache, git-annex and the like name a file by its contents, so it must never change."""
    if not (path.is_symlink() and path.is_file()):
        return False
    return "blobs" in path.resolve().parts[-3:-1] or not path.stat().st_mode & stat.S_IWUSR


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def written_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that replaces `path` when the block ends well. A pipe or device is written as it is."""
    named = Path(path)
    if is_stream(named):
        with named.open("wb") as stream:
            yield stream
        return
    target = named.absolute() if is_link_into_store(named) else Path(os.path.realpath(named))
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x+b") as file:
            yield file
            sync(file)
        if target.exists() and not target.is_symlink():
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
