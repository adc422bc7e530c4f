"""Which rows a DataLoader yields."""

import collections
import dataclasses
import random

import pytest
import torch
from torch.utils.data import BatchSampler, Sampler

import poptorch
from poptorch._data._regroup import Combined, Rebatched

Pair = collections.namedtuple("Pair", "x name")


@dataclasses.dataclass
class Record:
    x: torch.Tensor


class Box:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


class BoxParser(poptorch.ICustomArgParser):
    def yieldTensors(self, struct):
        yield struct.x

    def reconstruct(self, structure, tensor_iterator):
        return Box(next(tensor_iterator))


def rows(loader):
    return [batch.tolist() for batch in loader]


def chunks(values, size, drop_last):
    every = [values[i : i + size] for i in range(0, len(values), size)]
    return [chunk for chunk in every if len(chunk) == size or not drop_last]


def process(index, count):
    options = poptorch.Options()
    options.Distributed.configureProcessId(index, count)
    return options


@pytest.mark.parametrize("drop_last", [True, False])
@pytest.mark.parametrize("sampled", [True, False])
def test_a_batch_is_what_one_call_takes(drop_last, sampled):
    options = poptorch.Options().deviceIterations(2).replicationFactor(2)
    options.Training.gradientAccumulation(3)
    size = {"batch_sampler": BatchSampler(range(77), 2, False)} if sampled else {"batch_size": 2}
    loader = poptorch.DataLoader(options, range(77), drop_last=drop_last, **size)
    assert loader.combinedBatchSize == 24 and loader.options is options
    assert rows(loader) == chunks(list(range(77)), 24, drop_last)
    assert len(loader) == len(rows(loader))


def test_no_batch_size_yields_elements():
    loader = poptorch.DataLoader(poptorch.Options(), torch.eye(2), batch_size=None)
    assert loader.combinedBatchSize is None
    assert rows(loader) == [[1, 0], [0, 1]]


def test_a_short_last_batch_is_announced(capfd):
    poptorch.DataLoader(poptorch.Options().deviceIterations(2), range(47), 7, drop_last=False)
    assert "47 = 3 x 14 + 5" in capfd.readouterr().err


@pytest.mark.parametrize("seed", range(20))
def test_processes_share_the_rows(seed):
    draw = random.Random(seed)
    count, batch, size = draw.randint(2, 5), draw.randint(1, 4), draw.randint(20, 60)
    drop_last, shuffle = seed % 2 == 0, seed % 4 < 2
    loaders = [
        poptorch.DataLoader(
            process(i, count).randomSeed(seed), range(size), batch, shuffle, drop_last=drop_last
        )
        for i in range(count)
    ]
    first, second = ([x for loader in loaders for b in rows(loader) for x in b] for _ in range(2))
    used = size - size % (count * batch) if drop_last else size
    assert len(first) == len(set(first)) == sum(len(loader.dataset) for loader in loaders) == used
    assert not drop_last or {len(loader) for loader in loaders} == {used // count // batch}
    if shuffle:
        assert first != second and {*first, *second} == set(range(size))
    else:
        assert first == second == list(range(used))


@pytest.mark.parametrize("seed", range(10))
def test_rebatching_keeps_rows_in_order(seed):
    draw = random.Random(seed)
    sizes, size, drop_last = [draw.randint(1, 9) for _ in range(8)], draw.randint(1, 7), seed % 2 == 0
    pieces = [
        {"a": Pair(x, [str(int(v)) for v in x]), "b": Record(-x)}
        for x in torch.arange(sum(sizes)).split(sizes)
    ]
    batches, expected = (
        list(Rebatched(pieces, size, drop_last)),
        chunks(list(range(sum(sizes))), size, drop_last),
    )
    assert [batch["a"].x.tolist() for batch in batches] == expected
    assert [list(map(int, batch["a"].name)) for batch in batches] == expected
    assert [(-batch["b"].x).tolist() for batch in batches] == expected


def test_custom_batches_need_a_parser():
    boxes = Combined([Box(torch.tensor([1])), Box(torch.tensor([2]))], 2, True)
    with pytest.raises(poptorch.Error, match=r"Box.*registerCustomArgParser"):
        list(boxes)
    poptorch.registerCustomArgParser(Box, BoxParser())
    assert [box.x.tolist() for box in boxes] == [[1, 2]]


def test_batches_that_cannot_be_joined_are_described():
    with pytest.raises(poptorch.Error, match=r"\[1, 2\], \[1, 3\]"):
        list(Combined([torch.ones(1, 2), torch.ones(1, 3)], 2, True))
    with pytest.raises(poptorch.Error, match=r"one batch size.*\[1, 2\]"):
        list(Rebatched([(torch.ones(1), torch.ones(2))], 2, True))


@pytest.mark.parametrize(
    "processes, arguments, message",
    [
        (1, {"batch_size": 0}, "batch_size must be a positive"),
        (1, {"mode": "Async"}, "DataLoaderMode"),
        (1, {"batch_sampler": [[0]], "shuffle": True}, "mutually exclusive"),
        (
            1,
            {"mode": poptorch.DataLoaderMode.AsyncRebatched, "rebatched_worker_size": 2},
            r"\(2\) must be <=",
        ),
        (1, {"mode": poptorch.DataLoaderMode.Async, "async_options": {"buffer_size": 0}}, "buffer_size"),
        (2, {"shuffle": True}, "randomSeed"),
        (2, {"batch_sampler": [[0]]}, "auto_distributed_partitioning=False"),
    ],
)
def test_bad_arguments_are_named(processes, arguments, message):
    with pytest.raises(poptorch.Error, match=message):
        poptorch.DataLoader(process(0, processes), range(8), **arguments)


def test_samplers_may_pass_on_their_data_source():
    class Old(Sampler):
        def __init__(self):
            super().__init__(None)

        def __iter__(self):
            return iter([2, 0])

    class Mixed(Sampler, Box):
        pass

    assert rows(poptorch.DataLoader(poptorch.Options(), range(3), sampler=Old())) == [[2], [0]]
    assert Mixed(5).x == 5


def test_tracepoints_change_nothing():
    channel, values = poptorch.profiling.Channel("app"), []
    with pytest.raises(KeyError), channel.tracepoint("step"):
        channel.instrument(values, "append").append(1)
        raise KeyError
    assert values == [1]
