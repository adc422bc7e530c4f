"""Checkpoint folders, in the vendor's layout.

A checkpoint is first written whole to a hidden folder. Renaming that to `_COMMITTED` is the moment when it
replaces the old one. Its files then move to their places, and readers look in both folders.

That layout is version 1, and has no lasting mark. A later version N must leave an entry named `_MARK` + N.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ipusim._arrays import Array
from ipusim._files import refuse_placeholder

MODEL = "model"
SESSION_INFO = "session_info.json"
DATALOADER = "dataloader.bin"
_DRAFT = ".ipusim-checkpoint-draft"
_MARK, _VERSION = ".ipusim-checkpoint-v", 1
_COMMITTED = f"{_MARK}{_VERSION}"


def _check_version(folder: Path) -> None:
    for mark in folder.glob(f"{_MARK}*"):
        version = mark.name.removeprefix(_MARK)
        if version.isdecimal() and int(version) > _VERSION:
            raise ValueError(f"'{folder}' is version {version} of its format: it needs a later ipusim")


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _install(folder: Path) -> list[Path]:
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return []
    names = _files_in(committed)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (committed / name).replace(folder / name)
    shutil.rmtree(committed)
    return names


@contextlib.contextmanager
def writing(folder: Path, out_names: list[Path]) -> Iterator[Path]:
    """Gives a folder to fill. If the block succeeds, its files replace their namesakes in `folder`."""
    _check_version(folder)
    folder.mkdir(parents=True, exist_ok=True)
    _install(folder)  # finishes a save that was interrupted
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        (draft / MODEL).mkdir(parents=True)
        yield draft
        for name in _files_in(draft):
            with (draft / name).open("rb") as file:
                os.fsync(file.fileno())
        draft.rename(folder / _COMMITTED)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    out_names += _install(folder)


def locate(folder: Path, name: str) -> Path:
    """Where the checkpoint's file `name` is, or would be."""
    _check_version(folder)
    pending = folder / _COMMITTED / name
    return pending if pending.exists() else folder / name


def model_files(folder: Path) -> dict[str, Path]:
    """The files of variables, by file name."""
    _check_version(folder)
    places = folder / MODEL, folder / _COMMITTED / MODEL
    return {path.name: path for place in places for path in sorted(place.glob("*.np[yz]"))}


def remove(folder: Path, names: Iterable[Path]) -> None:
    """Deletes these files, and the folders that this empties. Whatever else is there is the user's."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for emptied in folder / MODEL, folder:
        with contextlib.suppress(OSError):
            emptied.rmdir()


def write_npz(path: Path, key: str, array: Array) -> None:
    # np.savez would take some keys, such as "file", for its own arguments.
    with zipfile.ZipFile(path, "w") as archive, archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_npz(path: Path, key: str) -> Array:
    refuse_placeholder(path, "a checkpoint", ValueError)
    try:
        with np.load(path, allow_pickle=False) as archive:
            return np.asarray(archive[key])
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"'{path}' is not a checkpoint of the variable '{key}': {error}") from error
