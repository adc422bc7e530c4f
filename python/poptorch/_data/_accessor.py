"""AsynchronousDataAccessor."""

import atexit
import copy
import weakref
from collections.abc import Iterable, Sized
from typing import Any, cast

import torch

from .._errors import Error
from .._logging import logger
from ..enums import SharingStrategy
from ._feeder import Feeder
from ._regroup import Rebatched, count_groups

_accessors: "weakref.WeakSet[AsynchronousDataAccessor]" = weakref.WeakSet()

_STARTING_RULES = (
    "If the data set itself works: it must also be picklable, its class importable, and the script's work "
    'under `if __name__ == "__main__":`, unless sharing_strategy is poptorch.SharingStrategy.Fork.'
)


@atexit.register
def _terminate_all() -> None:
    """Runs before multiprocessing's own handler, which would kill each process and orphan its workers."""
    for accessor in list(_accessors):
        accessor.terminate()


def check_size(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise Error(f"{name} must be a positive integer, not {value!r}")


class AsynchronousDataAccessor:
    """Iterates over `dataset` in another process, `buffer_size` batches ahead of the caller.

    With `load_indefinitely`, the next epoch starts loading as soon as one ends. With `rebatched_size`, the
    rows are regrouped in batches of that size. `miss_sleep_time_in_ms` and `early_preload` change nothing:
    the process never polls, and always starts at once.
    """

    __module__ = "poptorch"
    _feeder: Feeder | None = None

    def __init__(
        self,
        dataset: Iterable[Any] | torch.utils.data.Dataset[Any],
        buffer_size: int = 3,
        miss_sleep_time_in_ms: float = 0.1,  # noqa: ARG002
        load_indefinitely: bool = True,
        early_preload: bool = False,  # noqa: ARG002
        sharing_strategy: SharingStrategy = SharingStrategy.ForkServer,
        rebatched_size: int | None = None,
    ) -> None:
        check_size("buffer_size", buffer_size)
        if not isinstance(sharing_strategy, SharingStrategy):
            raise Error(f"sharing_strategy must be a poptorch.SharingStrategy, not {sharing_strategy!r}")
        self._drop_last = True
        if isinstance(dataset, torch.utils.data.DataLoader):
            if getattr(dataset, "_accessor", None) is not None:
                raise Error(
                    "The DataLoader already uses an AsynchronousDataAccessor internally. "
                    "Iterate over it as it is, or give it mode=poptorch.DataLoaderMode.Sync"
                )
            self._drop_last = getattr(dataset, "_drops_remainder", True)
            dataset = copy.copy(dataset)
            dataset._iterator = None  # its workers belong to this process
        self._dataset = self._source = cast(Iterable[Any], dataset)
        if rebatched_size is not None:
            check_size("rebatched_size", rebatched_size)
            self._source = Rebatched(self._dataset, rebatched_size, self._drop_last)
        self.rebatched_size = rebatched_size
        self._buffer_size = buffer_size
        self._load_indefinitely = load_indefinitely
        self._sharing_strategy = sharing_strategy
        self._terminated = False
        self._start()
        _accessors.add(self)

    def _start(self) -> None:
        """Waits for the first batch, so that a broken data set is reported where it is given."""
        try:
            self._feeder = Feeder(self._source, self._buffer_size, self._sharing_strategy)
            logger.debug("AsynchronousDataAccessor worker process: %d", self._feeder.pid)
            self._held = [next(self._feeder)]
        except StopIteration:
            self._stop()
            raise Error(
                "AsynchronousDataAccessor worker thread failed to start: The Dataset is empty, "
                "or too small for one whole batch"
            ) from None
        except BaseException as error:
            self._stop()
            if not isinstance(error, Exception):
                raise
            cause = f"{type(error).__name__}: {error}".rstrip()
            message = f"AsynchronousDataAccessor worker thread failed to start: {cause}"
            if self._sharing_strategy != SharingStrategy.Fork:
                message += f"\n{_STARTING_RULES}"
            logger.error("%s", message)
            raise Error(message) from error
        self._at_start, self._at_end = True, False

    def _stop(self) -> None:
        feeder, self._feeder = self._feeder, None
        if feeder is not None:
            feeder.stop()

    def _restart(self, feeder: Feeder) -> None:
        feeder.restart()
        self._at_start = True

    def _running_feeder(self) -> Feeder:
        if self._feeder is None:
            why = (
                "was terminated" if self._terminated else "failed in this epoch: iterate again to restart it"
            )
            raise Error(f"This AsynchronousDataAccessor {why}")
        return self._feeder

    def terminate(self) -> None:
        """Ends the loading process and its workers, for good."""
        self._terminated = True
        self._stop()

    def __del__(self) -> None:
        self._stop()

    def __len__(self) -> int:
        batches = len(cast(Sized, self._dataset))
        if self.rebatched_size is None:
            return batches
        size = (
            getattr(self._dataset, "combinedBatchSize", None)
            or getattr(self._dataset, "batch_size", None)
            or 1
        )
        rows = batches * size
        if isinstance(self._dataset, torch.utils.data.DataLoader) and self._dataset.batch_size:
            is_stream = isinstance(self._dataset.dataset, torch.utils.data.IterableDataset)
            rows = min(rows, len(cast(Sized, self._dataset.dataset if is_stream else self._dataset.sampler)))
        return count_groups(rows, self.rebatched_size, self._drop_last)

    def __iter__(self) -> "AsynchronousDataAccessor":
        if self._feeder is None and not self._terminated:
            self._start()
        feeder = self._running_feeder()
        if not self._at_start:
            try:
                self._restart(feeder)
            except BaseException:
                self._stop()
                raise
        self._at_end = False
        return self

    def __next__(self) -> Any:
        feeder = self._running_feeder()
        if self._at_end:
            raise StopIteration
        self._at_start = False
        try:
            try:
                return self._held.pop() if self._held else next(feeder)
            except StopIteration:
                self._at_end = True
                if self._load_indefinitely:
                    self._restart(feeder)
        except BaseException:
            self._stop()  # an error or an interrupt may have left half a message in the queue
            raise
        raise StopIteration
