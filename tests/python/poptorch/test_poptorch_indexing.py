"""Indexing, scatters, embeddings and sorting, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from poptorch_oracle import Calls, check, check_values

import poptorch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def run(function, *inputs):
    return poptorch.inferenceModel(Calls(function))(*inputs)


def test_reading_and_writing_by_indices():
    def indexed(x, i, j):
        results = []
        for at in [(i,), (..., j), (i, j), (slice(None), i, j), (i, slice(1, 3), j), (1, None, j, [0, 2])]:
            replaced, added = x.clone(), x.clone()
            replaced[at] = x[at] * 2
            added[at] += 1
            results += [x[at], replaced, added]
        return results, x.index_put((i * 0, j), x[0, 0], accumulate=True)

    check(indexed, torch.randn(3, 4, 5), torch.tensor([[2], [-3]]), torch.tensor([-1, 1]))


def test_masks():
    def masked(x, rows, mask):
        fixed = torch.arange(4) % 2 == 0
        a, b, c, d = (x.clone() for _ in range(4))
        a[x > 0] = 0.5
        b[:, :, rows[:, 0] > 9] = 1
        b[mask] = rows[0]
        c[mask] = rows[:3]
        d[[0, 1], fixed] = rows[1]
        scattered = x.masked_scatter(mask[..., None], rows), x.masked_scatter(x > 1, rows)
        return a, b, c, d, scattered, x[:, fixed], fixed.nonzero(), x[0].masked_select(fixed[:, None])

    mask = torch.tensor([[0, 1, 0, 0], [1, 0, 0, 1]]).bool()
    check(masked, torch.randn(2, 4, 5), torch.randn(5, 5), mask)


def test_scalar_tensors_as_subscripts():
    def subscripted(x, i):
        y = x * 1
        y[i] = x[0]
        y[i - 1][1:, i] *= 3
        y[..., i, 0] += 1
        return x[i], x[:, -i, None, [0, 1]], x[i, ..., i], x.narrow(2, i, 2), y

    check(subscripted, torch.randn(3, 4, 5), torch.tensor(2))


@pytest.mark.parametrize("shape", [(2, 6, 3), (2, 6, 1), (1, 6, 1)])
def test_gathers_and_scatters_with_broadcast_indices(shape):
    def moved(x, source, index):
        index = index.expand(2, 6, 3)
        reduced = [
            x.scatter_reduce(1, index, source, how, include_self=keeps)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for keeps in (True, False)
        ]
        return x.gather(1, index), x.scatter(1, index, 2.0), x.scatter_add(1, index, source), reduced

    check(moved, torch.randn(3, 4, 3), torch.randn(2, 6, 3), torch.randint(4, shape))


def test_rows_by_index():
    def rows(x, source, index):
        return (
            x.index_select(1, index),
            x.index_add(1, index, source, alpha=2),
            x.index_fill(1, index, source[0, 0]),
            x.index_copy(1, index[:2], source[:, :2]),
            x.take(index),
            x.put(index, source[0], accumulate=True),
            x.repeat_interleave(index[:2], 0, output_size=4),
            x.repeat_interleave(torch.tensor([2, 1]), 0),
            (x > 0).nonzero_static(size=8),
        )

    check(rows, torch.randn(2, 4), torch.randn(2, 3), torch.tensor([3, 1, 3]))


def test_embeddings():
    def embedded(table, words, offsets):
        bags = [
            F.embedding_bag(words, table, offsets, mode=m, padding_idx=-1) for m in ("sum", "mean", "max")
        ]
        weighted = F.embedding_bag(words.view(2, 3), table, mode="sum", per_sample_weights=table[:2])
        plain = F.embedding(words, table, padding_idx=1), F.embedding(words, table, scale_grad_by_freq=True)
        return bags, weighted, plain, F.one_hot(words, 6)

    check(embedded, torch.randn(5, 3), torch.tensor([1, 4, 2, 2, 0, 1]), torch.tensor([0, 2, 2]))
    check_values(lambda t, w: (F.embedding(w, t, max_norm=1), t), torch.randn(5, 3), torch.tensor([1, 4, 1]))


def test_sorting_and_counting():
    def ordered(x, counts):
        levels = x.sort().values
        return (
            x.sort(0, descending=True),
            x.topk(2, largest=False),
            x.kthvalue(2, 0),
            counts.view(2, 6).mode(),
            torch.searchsorted(levels, x.flip(0)),
            torch.searchsorted(x, x, side="right", sorter=x.argsort()),
            torch.bucketize(x, levels[0]),
            counts.bincount(minlength=5),
            x.detach().histc(4),
        )

    check(ordered, torch.randn(3, 6), torch.randint(4, [12]))


def test_dynamic_slices():
    def sliced(x, start):
        return poptorch.dynamic_slice(x, 1, start, 3, 2), poptorch.dynamic_update(
            x, x[:, :2] * 2, -1, start, 2
        )

    check(sliced, torch.randn(2, 6), torch.tensor([2]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: x[i - 3, i], "index"),
        (lambda x, i: x[x > 0], "depends on the data"),
        (lambda x, i: x.nonzero(), "depends on the data"),
        (lambda x, i: F.one_hot(i), "num_classes"),
        (lambda x, i: i.bincount(), "minlength"),
        (lambda x, i: i.bincount(minlength=2), "index"),
        (lambda x, i: x.index_put((x > -99,), x[0]), "index"),
        (lambda x, i: poptorch.dynamic_slice(x, 0, i, 3, 1), "must be a factor"),
        (lambda x, i: poptorch.dynamic_update(x, x, 0, i, 2), "src has 4"),
    ],
)
def test_errors_name_the_line(function, message):
    with pytest.raises(poptorch.Error, match=message) as caught:
        run(function, torch.randn(4, 3), torch.tensor([3]))
    assert "test_poptorch_indexing.py" in str(caught.value)
