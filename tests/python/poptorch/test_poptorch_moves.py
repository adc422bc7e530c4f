"""Views, copies, factories and padding, against PyTorch."""

import random

import pytest
import torch
import torch.nn.functional as F
from poptorch_oracle import check, check_values

prims = torch.ops.prims


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_views():
    def views(x):
        return (
            x.split([1, 0, 3], 1)[::2],
            x.chunk(2, -1),
            x.unbind(0),
            x.diagonal(1, 2, 0),
            x.diagonal(-2, 1, 2),
            x.unfold(1, 2, 1),
            x.unfold(2, 2, 3),
            x.flatten().unfold(0, 7, 3),
            x.flatten().unfold(0, 50, 4),
        )

    check(views, torch.randn(3, 4, 5))
    check_values(
        lambda x: prims.split_dim(prims.broadcast_in_dim(x, [4, 2, 5], [0, 2]), 0, 2), torch.randn(4, 5)
    )


def test_as_strided_reads_the_storage_of_a_view():
    draw = random.Random(0)
    layouts = [
        ([draw.randint(1, 3) for _ in range(3)], [draw.randint(0, 7) for _ in range(3)], draw.randint(0, 9))
        for _ in range(12)
    ]
    x = torch.randn(6, 10)
    check_values(lambda x: [(x.t() * 2)[1:, ::2].as_strided(*layout) for layout in layouts], x)
    check(lambda x: [x.as_strided(*layout) for layout in layouts], x)


def test_writes_through_diagonals_and_windows():
    def writes(x):
        y = x * 2
        windows = y.unfold(1, 3, 2)
        y.diagonal(1).mul_(3)
        y.unfold(1, 2, 3).add_(1)
        y.fill_diagonal_(7)
        return y, windows * 1

    check(writes, torch.randn(4, 5))


def test_gradients_pass_through_writes_to_new_tensors():
    def filled(x):
        made = [torch.zeros(2, 3), torch.ones_like(x), x.new_full([2, 3], 2), torch.tensor([[1.0] * 3] * 2)]
        made.append((x * 3).detach())
        for tensor in made:
            tensor[0] = x[1]
            tensor *= 2
        return made

    check(filled, torch.randn(2, 3))


def test_a_bad_call_is_reported_as_on_the_cpu():
    with pytest.raises(TypeError, match=r"got \(int, Tensor\)"):
        check_values(lambda x: x.scatter(0, x), torch.ones(2))


def test_copies():
    def copies(x):
        return (
            torch.stack([x, 2 * x], -1),
            x[:, :1].repeat(2, 2, 3, 1),
            x.flip(0, 2),
            x.roll((1, -7), (0, 2)),
            x.roll(3),
            x.tril(-1),
            x.triu(2),
            x.slice_scatter(x[:, :2] * 3, 1, 1, 4, 2),
            x.select_scatter(x[1], 0, -1),
            x[0].diagonal_scatter(x[1, 0, :3], 2),
        )

    check(copies, torch.randn(3, 4, 5))


def test_factories():
    def factories(x):
        return (
            torch.linspace(-1, 2, 7),
            torch.linspace(x[0], x[1], 4),
            torch.logspace(0, 2, 3, base=3),
            torch.eye(2, 3),
            torch.arange(5, -3, -2),
            torch.triu_indices(3, 4, 1),
            torch.hann_window(6),
            torch.hamming_window(5, False),
        )

    check_values(factories, torch.randn(2))


def test_padding_and_patches():
    window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}

    def padded(x):
        patches = F.unfold(x, **window)
        return (
            [F.pad(x, (2, 1, -1, 2), mode) for mode in ("constant", "reflect", "replicate", "circular")],
            F.pad(x, (0, 0, 0, 0, 1, 0), value=2.5),
            patches,
            F.fold(patches, (4, 5), **window),
        )

    check(padded, torch.randn(2, 3, 4, 5))
