"""Runs an iterable in another process, as the one persistent worker of a PyTorch DataLoader."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data._utils import worker

from ..enums import SharingStrategy
from ._parcel import Parcel, pack_batch, pack_dataset, unpack


class _Feed(IterableDataset[Parcel]):
    def __init__(self, source: Iterable[Any], strategy: SharingStrategy) -> None:
        self._source = source
        self._share = strategy != SharingStrategy.FileSystem
        self._packed: Parcel | None = None
        self._start_method = multiprocessing.get_start_method()
        self._environment = dict(os.environ)

    def __getstate__(self) -> dict[str, Any]:
        # Unpacked on first use, where a failure reaches the parent as an exception.
        return {**vars(self), "_source": (), "_packed": pack_dataset(self._source, self._share)}

    def __iter__(self) -> Iterator[Parcel]:
        # To the source this is the main process: it may have workers of its own.
        worker._worker_info = None
        if self._packed is not None:
            self._source, self._packed = unpack(self._packed), None
        for batch in self._source:
            yield pack_batch(batch)

    def prepare_process(self, _worker_id: int) -> None:
        os.setpgid(0, 0)  # so that its workers can be ended with it, however stuck they are
        multiprocessing.current_process().daemon = False  # a daemon may not have children
        multiprocessing.set_start_method(self._start_method, force=True)
        os.environ.update(self._environment)  # the fork server's is as old as the server
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
        threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """PyTorch watches the parent's id, but that is the fork server's, which lives as long as we do."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(os.getpid(), signal.SIGKILL)


def _prepare_process(worker_id: int) -> None:
    info = torch.utils.data.get_worker_info()
    assert info is not None and isinstance(info.dataset, _Feed)
    info.dataset.prepare_process(worker_id)


def _as_it_is(parcel: Any) -> Any:
    return parcel


def _context(strategy: SharingStrategy) -> Any:
    if strategy == SharingStrategy.Fork:
        return multiprocessing.get_context("fork")
    context = multiprocessing.get_context("forkserver")
    # Imported once by the server, rather than for seconds by each process.
    preloaded = multiprocessing.forkserver._forkserver._preload_modules  # type: ignore[attr-defined]
    context.set_forkserver_preload(list(dict.fromkeys([*preloaded, "poptorch"])))
    return context


class Feeder:
    """A process that keeps up to `depth` of the batches of `source` ready, starting at once."""

    def __init__(self, source: Iterable[Any], depth: int, strategy: SharingStrategy) -> None:
        self._owner = os.getpid()
        self._loader = DataLoader(
            _Feed(source, strategy),
            batch_size=None,
            num_workers=1,
            collate_fn=_as_it_is,
            worker_init_fn=_prepare_process,
            multiprocessing_context=_context(strategy),
            prefetch_factor=depth,
            persistent_workers=True,
        )
        self._parcels: Any
        self.restart()
        self.pid: int = self._parcels._workers[0].pid

    def restart(self) -> None:
        self._parcels = iter(self._loader)

    def __next__(self) -> Any:
        return unpack(next(self._parcels))

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        try:
            self._parcels._shutdown_workers()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
