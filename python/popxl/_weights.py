"""Keeping a session's variables on the device in step with their copies on the host."""

import mmap
from collections.abc import Iterable

import numpy as np

from ipusim import Error
from ipusim._arrays import Array
from ipusim._log import get_logger
from ipusim._session import Session

from .ir import Ir
from .tensor import Variable


def check_file_is_whole(variable: Variable) -> None:
    """Touching a mapping past the end of its file would kill the process."""
    mapping = getattr(variable._memmap_arr, "_mmap", None)
    if isinstance(mapping, mmap.mmap):
        mapped = variable._memmap_arr
        assert isinstance(mapped, np.memmap)
        needed_bytes = mapped.offset - mapped.offset % mmap.ALLOCATIONGRANULARITY + len(mapping)
        if mapping.size() < needed_bytes:
            raise Error(
                f"variable '{variable.id}' maps {needed_bytes} bytes of '{mapped.filename}', "
                f"which now has {mapping.size()}"
            )


class Weights:
    """Runs update remote variables where they lie, unless `spares_host` and they are not in a file."""

    def __init__(self, session: Session, ir: Ir, spares_host: bool) -> None:
        self._session = session
        self._ir = ir
        self._stand_ins: dict[Variable, Array] = {}
        self._variables = dict.fromkeys(ir._variables)
        self.are_on_device = False
        self._current_at: int | None = ir._downloads
        places: dict[tuple[str, int], Variable] = {}
        for variable in self._variables:
            storage = variable._storage
            if (count := len(storage.grouping.assignment)) != ir.replication_factor:
                raise Error(
                    f"variable '{variable.id}': its grouping is of {count} replicas, but the program has "
                    f"{ir.replication_factor}. Set `replication_factor` before making groupings"
                )
            other = places.setdefault((storage.name, storage.entry), variable)
            if other is not variable:
                raise Error(f"variables '{other.id}' and '{variable.id}' are one entry of a remote buffer")
            check_file_is_whole(variable)
            if spares_host and self._changes_in_place(variable):
                self._stand_ins[variable] = np.empty_like(storage.attached)
            try:
                session.attach(
                    storage.name,
                    storage.entry,
                    self._stand_ins.get(variable, storage.attached),
                    storage.pieces,
                )
            except Error as error:
                raise Error(f"variable '{variable.id}': {error}") from None

    def __contains__(self, variable: Variable) -> bool:
        return variable in self._variables

    def _changes_in_place(self, variable: Variable) -> bool:
        return (
            variable._storage.entry >= 0 and variable._memmap_arr is None and variable not in self._stand_ins
        )

    @property
    def host_is_current(self) -> bool:
        return self._current_at == self._ir._downloads

    def mark(self, host_is_current: bool) -> None:
        self._ir._host_is_current = host_is_current
        self._current_at = self._ir._downloads if host_is_current else None

    def upload(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            storage = variable._storage
            check_file_is_whole(variable)
            storage.before_upload()
            if variable in self._stand_ins:
                self._stand_ins[variable][...] = storage.attached
            self._session.upload(storage.name, storage.entry)

    def upload_all(self) -> None:
        get_logger("devicex").debug(f"Writing weights from host, {len(self._variables)} in all")
        with self._session.turn():
            self.upload(self._variables)
            self.are_on_device = True
            self.mark(host_is_current=True)

    def download_all(self) -> None:
        """What is in a read-only file stays as it is."""
        with self._session.turn():
            if self.host_is_current:
                return
            self._ir._downloads += 1
            for variable in self._variables:
                storage = variable._storage
                if storage.array.flags.writeable:
                    check_file_is_whole(variable)
                    self._session.download(storage.name, storage.entry)
                    if variable in self._stand_ins:
                        storage.attached[...] = self._stand_ins[variable]
                    storage.after_download()
            self.mark(host_is_current=True)
        get_logger("devicex").debug("Writing weights to host complete.")

    def flush(self) -> None:
        for variable in self._variables:
            if isinstance(variable._memmap_arr, np.memmap):
                variable._memmap_arr.flush()

    def read(self, variable: Variable) -> Array:
        """The host's own array, unless the next run would change that under the user."""
        array = variable._storage.read()
        return (
            array.copy()
            if array is variable._storage.attached and self._changes_in_place(variable)
            else array
        )
