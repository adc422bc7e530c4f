"""The loading process: what it delivers, and how it ends."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import IterableDataset, TensorDataset, get_worker_info

import poptorch
from poptorch import AsynchronousDataAccessor, DataLoaderMode, SharingStrategy

FORK = {"sharing_strategy": SharingStrategy.Fork}


class Stream(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        return iter(range(worker.id, 23, worker.num_workers) if worker else range(23))


class Faulty:
    def __init__(self, position, fault):
        self.position, self.fault = position, fault

    def __iter__(self):
        yield from range(self.position)
        yield self.fault()


def load(dataset, mode=DataLoaderMode.Async, options=None, async_options=FORK, **arguments):
    return poptorch.DataLoader(
        options or poptorch.Options(), dataset, mode=mode, async_options=async_options, **arguments
    )


def rows(loader):
    return [batch.tolist() for batch in loader]


def have_ended(pids):
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(is_running, pids))


def process_ids(_):
    return os.getpid(), os.getppid()


@pytest.mark.parametrize("strategy", SharingStrategy)
def test_each_strategy_delivers_large_and_many_small_tensors(strategy):
    large = torch.arange(400_000.0).reshape(4, -1)
    small = [torch.tensor(i) for i in range(300)]
    options = {"sharing_strategy": strategy}
    batches = [x for (x,) in load(TensorDataset(large), async_options=options, batch_size=2, num_workers=1)]
    assert torch.equal(torch.cat(batches), large)
    loader = load(small, async_options=options, batch_size=300, shuffle=True, generator=torch.Generator())
    assert rows(loader) == rows(torch.utils.data.DataLoader(small, 300, True, generator=torch.Generator()))


@pytest.mark.parametrize(
    "mode, drop_last, sizes",
    [
        (DataLoaderMode.Async, True, [5] * 3),
        (DataLoaderMode.Async, False, [5] * 4 + [3]),
        (DataLoaderMode.AsyncRebatched, True, [5] * 4),
    ],
)
def test_the_workers_remainders(mode, drop_last, sizes):
    batches = rows(load(Stream(), mode, batch_size=5, num_workers=3, drop_last=drop_last))
    assert [len(batch) for batch in batches] == sizes
    assert len({x for batch in batches for x in batch}) == sum(sizes)


@pytest.mark.parametrize("load_indefinitely", [True, False])
def test_each_loop_starts_at_the_beginning(load_indefinitely):
    accessor = AsynchronousDataAccessor(Stream(), load_indefinitely=load_indefinitely, **FORK)
    assert next(iter(accessor)) == 0
    assert list(accessor) == list(accessor) == list(range(23))
    assert next(accessor, None) is None


def test_a_shuffled_share_is_the_same_in_every_mode():
    def epochs(mode):
        options = poptorch.Options().randomSeed(1)
        options.Distributed.configureProcessId(1, 2)
        loader = load(range(30), mode, options, batch_size=4, shuffle=True, num_workers=1)
        return [rows(loader) for _ in range(3)]

    assert epochs(DataLoaderMode.Async) == epochs(DataLoaderMode.Sync)


@pytest.mark.parametrize("drop_last, sizes", [(True, [4, 4]), (False, [4, 4, 3])])
def test_an_accessor_rebatches_a_loader(drop_last, sizes):
    loader = load(range(11), DataLoaderMode.Sync, drop_last=drop_last, num_workers=1)
    list(loader)
    accessor = AsynchronousDataAccessor(loader, rebatched_size=4)
    assert [len(batch) for batch in accessor] == sizes and len(accessor) == len(sizes)


def test_a_refilled_buffer_is_copied():
    buffer = torch.zeros(100_000)
    accessor = AsynchronousDataAccessor((buffer.add_(1) for _ in range(5)), **FORK)
    assert [int(batch[0]) for batch in list(accessor)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "source, options, cause",
    [
        ([], FORK, "empty"),
        (Faulty(0, lambda: 1 / 0), FORK, "ZeroDivisionError"),
        (Faulty(0, lambda: lambda: 0), FORK, "pickle|local object"),
        (Faulty(0, lambda: 0), {}, "SharingStrategy.Fork"),
    ],
)
def test_a_failed_start_gives_the_cause(source, options, cause):
    with pytest.raises(poptorch.Error, match=f"(?s)failed to start.*({cause})"):
        AsynchronousDataAccessor(source, **options)


@pytest.mark.parametrize(
    "fault, error", [(lambda: 1 / 0, ZeroDivisionError), (lambda: os._exit(3), RuntimeError)]
)
def test_a_later_failure_is_raised_and_the_next_loop_starts_afresh(fault, error):
    accessor = AsynchronousDataAccessor(Faulty(9, fault), **FORK)
    with pytest.raises(error):
        list(accessor)
    assert next(iter(accessor)) == 0


@pytest.mark.parametrize("explicitly", [True, False])
def test_the_processes_end_with_the_loader(explicitly):
    loader = load(range(99), num_workers=1, collate_fn=process_ids)
    pids = next(iter(loader))
    os.kill(pids[1], signal.SIGINT)
    assert len(list(loader)) == 99
    if explicitly:
        loader.terminate()
        with pytest.raises(poptorch.Error, match="terminated"):
            iter(loader)
    else:
        del loader
    assert have_ended(pids)


def test_a_stuck_worker_is_ended(monkeypatch):
    monkeypatch.setattr(torch.utils.data._utils, "MP_STATUS_CHECK_INTERVAL", 0.1)
    loader = load(range(9), num_workers=1, collate_fn=lambda x: time.sleep(60 * x[0]) or process_ids(x))
    pids = next(iter(loader))
    loader.terminate()
    assert have_ended(pids)


def test_the_processes_end_with_a_killed_program(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, sys, poptorch\n"
        "def ids(_): return os.getpid(), os.getppid()\n"
        "if __name__ == '__main__':\n"
        "    mode = poptorch.DataLoaderMode.Async\n"
        "    options = poptorch.Options()\n"
        "    loader = poptorch.DataLoader(options, range(99), num_workers=1, collate_fn=ids, mode=mode)\n"
        "    print(*next(iter(loader)), flush=True)\n"
        "    sys.stdin.read()\n"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, script], **pipes) as program:
        pids = [int(word) for word in program.stdout.readline().split()]
        program.kill()
        assert len(pids) == 2, program.stderr.read()
    assert have_ended(pids)
