"""The file of compileAndExport: a line that gives the format's version, then a pickled dictionary."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ipusim._files import replacing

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


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            name, _, version = file.readline(2 * len(_FORMAT)).strip().rpartition(b" ")
            if name + b" " != _FORMAT or not version.isdigit():
                raise Error(f"Invalid file {path}: it is not an executable that ipusim's poptorch exported")
            if int(version) > _VERSION:
                raise Error(f"{path} is version {int(version)} of its format: it needs a later ipusim")
            return dict(pickle.load(file))
    except OSError as error:
        raise Error(f"Could not open file {path}: {error.strerror}") from None
    except (EOFError, pickle.UnpicklingError) as error:
        raise Error(f"Invalid file {path}: it is damaged or cut short ({error})") from None
