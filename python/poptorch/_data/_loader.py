"""DataLoader."""

import functools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, cast

import torch
from torch.utils.data import Dataset, IterableDataset

from .._errors import Error
from .._logging import logger
from ..enums import DataLoaderMode
from ..options import Options
from ._accessor import AsynchronousDataAccessor, check_size
from ._partition import Share, ShuffledShare, share_of
from ._regroup import Combined, Rebatched, count_groups


def _batches_per_step(options: Options) -> int:
    input_groups = options.replication_factor // options.input_group_size
    return int(options.device_iterations * options.Training.gradient_accumulation * input_groups)


def _partition(options: Options, step: int | None, settings: dict[str, Any]) -> None:
    """Rewrites `settings`, the arguments of PyTorch's loader, to give only this process's share."""
    dataset = settings["dataset"]
    advice = "Split the data between the processes yourself, and pass auto_distributed_partitioning=False"
    if isinstance(dataset, IterableDataset):
        raise Error(f"auto_distributed_partitioning not supported for IterableDataset. {advice}")
    if settings["batch_sampler"] is not None:
        raise Error(
            f"`batch_sampler` option is mutually exclusive with auto_distributed_partitioning=True. {advice}"
        )
    if step is None:
        raise Error(f"batch_size=None not allowed when using auto_distributed_partitioning. {advice}")

    size, processes, drop_last = len(dataset), options.Distributed.numProcesses, settings["drop_last"]
    positions = share_of(size, options.Distributed.processId, processes, step if drop_last else None)
    settings["dataset"] = Share(dataset, positions)
    if settings["shuffle"] and settings.get("sampler") is None:
        if not options.exists("random_seed"):
            raise Error(
                "To shuffle with auto_distributed_partitioning, all processes must draw the same order: "
                "give each the same poptorch.Options.randomSeed()"
            )
        used = len(positions) * processes if drop_last else size
        settings.update(shuffle=False, sampler=ShuffledShare(size, used, positions, options.random_seed))


class DataLoader(torch.utils.data.DataLoader[Any]):
    """PyTorch's DataLoader, yielding as many micro-batches of `batch_size` as one call of the model takes."""

    __module__ = "poptorch"
    _accessor: AsynchronousDataAccessor | None = None

    def __init__(
        self,
        options: Options,
        dataset: Dataset[Any],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        num_workers: int = 0,
        drop_last: bool = True,
        persistent_workers: bool | None = None,
        auto_distributed_partitioning: bool = True,
        mode: DataLoaderMode = DataLoaderMode.Sync,
        async_options: dict[str, Any] | None = None,
        rebatched_worker_size: int | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(options, Options):
            raise Error(
                f"DataLoader's first argument must be a poptorch.Options, not a {type(options).__name__}"
            )
        if not isinstance(mode, DataLoaderMode):
            raise Error(f"mode must be a poptorch.DataLoaderMode, not {mode!r}")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle:
                raise Error("`batch_sampler` option is mutually exclusive with batch_size, shuffle.")
            batch_size = getattr(batch_sampler, "batch_size", None) or 1
        if batch_size is not None:
            check_size("batch_size", batch_size)
        options._freeze()
        self._options = options
        self._drops_remainder = drop_last
        self._combined_batch_size = None if batch_size is None else batch_size * _batches_per_step(options)
        # A sampler's batches are collated one by one, so that a collate_fn can pad each, and joined after.
        self._batches_to_join = 1 if batch_sampler is None else _batches_per_step(options)

        settings = dict(
            dataset=dataset,
            batch_size=self._combined_batch_size if batch_sampler is None else 1,
            shuffle=shuffle,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            drop_last=drop_last and batch_sampler is None and batch_size is not None,
            persistent_workers=num_workers > 0 if persistent_workers is None else persistent_workers,
            **kwargs,
        )
        if auto_distributed_partitioning and options.Distributed.numProcesses > 1:
            _partition(options, self._combined_batch_size, settings)
        super().__init__(**settings)
        self._warn_of_surprises()

        if mode != DataLoaderMode.Sync:
            if "rebatched_size" in (async_options or {}):
                raise Error(
                    "async_options cannot hold rebatched_size: the DataLoader sets it from its options"
                )
            source = self._asynchronous_source(mode, rebatched_worker_size, settings)
            self._accessor = AsynchronousDataAccessor(source, **(async_options or {}))

    def _asynchronous_source(
        self, mode: DataLoaderMode, worker_size: int | None, settings: dict[str, Any]
    ) -> Iterable[Any]:
        plain_loader = functools.partial(torch.utils.data.DataLoader, **settings)
        size = self.batch_size
        if size is None:
            return Combined(plain_loader(), self._batches_to_join, self._drops_remainder)
        if mode == DataLoaderMode.Async and self.drop_last:
            return plain_loader()
        if worker_size is None:
            if not isinstance(self.dataset, IterableDataset):
                return plain_loader()  # only streams leave a remainder in each worker
            worker_size = size
        check_size("rebatched_worker_size", worker_size)
        if worker_size > size:
            raise Error(
                f"The rebatched_worker_size ({worker_size}) must be <= to the combined batch size ({size})"
            )
        return Rebatched(plain_loader(batch_size=worker_size, drop_last=False), size, self.drop_last)

    def _warn_of_surprises(self) -> None:
        if isinstance(self.dataset, IterableDataset):
            if self.num_workers > 1 and self.worker_init_fn is None:
                logger.warning(
                    "Each of the %d workers has its own copy of the IterableDataset, and there is no "
                    "worker_init_fn. Unless the data set splits itself, every element comes %d times.",
                    self.num_workers,
                    self.num_workers,
                )
            return
        if self._drops_remainder or self.batch_sampler is None:
            return
        drawn, step, unit = (
            (self.sampler, self.batch_size, "elements")
            if self.batch_size
            else (self.batch_sampler, self._batches_to_join, "batches")
        )
        try:
            total = len(cast(Sized, drawn))
        except (TypeError, NotImplementedError):
            return
        if total % step:
            logger.warning(
                "With drop_last=False the last step gets %d %s rather than %d, because %d = %d x %d + %d. "
                "A compiled model takes one shape only: pad that batch, or set drop_last=True.",
                *(total % step, unit, step, total, total // step, step, total % step),
            )

    @property
    def combinedBatchSize(self) -> int | None:
        """How many elements one call of the model takes. None if `batch_size` was."""
        return self._combined_batch_size

    @property
    def options(self) -> Options:
        return self._options

    def terminate(self) -> None:
        """Ends the loading processes of an asynchronous mode, for good."""
        if self._accessor is not None:
            self._accessor.terminate()

    def __len__(self) -> int:
        return count_groups(super().__len__(), self._batches_to_join, self._drops_remainder)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self._accessor is not None:
            return iter(self._accessor)
        if self._batches_to_join == 1:
            return super().__iter__()
        return iter(Combined(super().__iter__(), self._batches_to_join, self._drops_remainder))
