"""The file of compileAndExport: a line that gives the format's version, then a pickled dictionary."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from ipusim._files import refuse_placeholder, replacing

from ._errors import Error
from ._logging import logger

_FORMAT, _VERSION = b"ipusim poptorch executable ", 1


def write(path: Path, contents: Mapping[str, object]) -> None:
    if path.parent.exists() and not path.parent.is_dir():
        raise AssertionError(f"Destination folder {path.parent} is not a directory")
    if path.is_dir():
        logger.warning("save(): %s is a directory, saving model to %s", path, path / "model.poptorch")
        path /= "model.poptorch"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(b"%s%d\n" % (_FORMAT, _VERSION))
        pickle.dump(dict(contents), file, protocol=4)


def _unpickle(file: BinaryIO, path: Path) -> dict[str, Any]:
    try:
        contents = dict(pickle.load(file))
    except (ImportError, AttributeError) as error:
        raise Error(f"{path} needs code that cannot be imported here, or is damaged: {error}") from error
    except Exception as error:  # a damaged pickle can raise anything
        raise Error(f"Invalid file {path}: it is damaged or cut short ({error})") from error
    if missing := {"args", "kwargs", "training", "modes"} - contents.keys():
        raise Error(f"Invalid file {path}: it is damaged, and has no '{min(missing)}'")
    return contents


def read(path: Path) -> dict[str, Any]:
    refuse_placeholder(path, "an executable", Error)
    try:
        with path.open("rb") as file:
            name, _, version = file.readline(2 * len(_FORMAT)).strip().rpartition(b" ")
            if name + b" " != _FORMAT or not version.isdigit():
                raise Error(f"Invalid file {path}: it is not an executable that ipusim's poptorch exported")
            if int(version) > _VERSION:
                raise Error(f"{path} is version {int(version)} of its format: it needs a later ipusim")
            return _unpickle(file, path)
    except OSError as error:
        raise Error(f"Could not open file {path}: {error.strerror}") from None
