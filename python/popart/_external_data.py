"""Which files a model may name for its external data. Sessions both read and write them."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from ipusim import _errors
from ipusim._files import is_link_into_store
from ipusim._library import encode, ffi, lib

# PopART's programs may save tensors anywhere, so the files that this one has chosen itself are exempt.
_admitted: set[Path] = set()


def admit(file: Path) -> None:
    _admitted.add(file.resolve())


def path_of(model: bytes | str | os.PathLike[str]) -> Path | None:
    """None for a serialised model."""
    return None if isinstance(model, bytes) else Path(model).absolute()


def check(tensor: str, file: Path, model: Path | None) -> Path:
    """Returns the file's real path."""
    resolved = file.resolve()
    try:
        if resolved not in _admitted:
            model_path = encode(str(model)) if model else ffi.NULL
            _errors.check(lib.ipu_onnx_check_external_file(model_path, encode(str(resolved))))
    except _errors.Error as error:
        raise _errors.Error(f"cannot read the external data of tensor '{tensor}': {error}") from None
    return resolved


def may_update(file: Path, location: str, saved_model: Path) -> bool:
    """Whether new weights may go into `file`, which a model that is being saved names by `location`."""
    if is_link_into_store(file):
        return False
    real, folder = file.resolve(), saved_model.parent.resolve()
    return real in _admitted or (real == (folder / location).resolve() and real.is_relative_to(folder))


def file_beside(saved_model: Path, in_use: Iterable[Path]) -> Path:
    """For the data that may not be updated where it is."""
    taken = {file.resolve() for file in in_use}
    suffixes = itertools.chain([".data"], (f".{number}.data" for number in itertools.count(1)))
    files = (saved_model.with_name(saved_model.name + suffix) for suffix in suffixes)
    return next(file for file in files if file.resolve() not in taken)
