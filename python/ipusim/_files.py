"""Writing a file so that a failure leaves the old one as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ._errors import Error


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], start_from: Path | None = None) -> Iterator[BinaryIO]:
    """A new file, empty or else a copy, that takes the place of `path` when the block ends well."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x+b") as file:
            if start_from:
                with start_from.open("rb") as source:
                    shutil.copyfileobj(source, file)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise Error(f"Failed to open file {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
