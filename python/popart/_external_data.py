"""Which files a model may name for its external data. Sessions both read and write them."""

import os
from pathlib import Path

from ipusim import _errors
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
