"""The decoder, fps and nearest, against exhaustive searches."""

import itertools

import pytest
import torch
from poptorch_oracle import Calls
from torch.nn import functional as F

import poptorch


def run(function, *args):
    return poptorch.inferenceModel(Calls(function))(*args)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_decoder_finds_the_likeliest_labels():
    logs, steps = torch.randn(3, 2, 3).log_softmax(-1), [3, 2]
    scores, lengths, paths = run(poptorch.ctc_beam_search_decoder, logs, torch.tensor(steps))
    for i, count in enumerate(steps):
        losses = {
            labels: F.ctc_loss(logs[:, [i]], torch.tensor([[*labels, 1]]), [count], [size], reduction="sum")
            for size in range(count + 1)
            for labels in itertools.product([1, 2], repeat=size)
        }
        best = min(losses, key=losses.get)
        assert paths[i, 0, : lengths[i, 0]].tolist() == [*best]
        torch.testing.assert_close(scores[i, 0], -losses[best])


def test_fps_takes_the_farthest_point_each_time():
    points, expected = torch.randn(13, 3), []
    for start, end, count in ((0, 9, 5), (9, 13, 2)):
        chosen = [start]
        while len(chosen) < count:
            chosen.append(start + int(torch.cdist(points[start:end], points[chosen]).amin(1).argmax()))
        expected += chosen
    assert run(poptorch.fps, points, [0, 9, 9, 13]).tolist() == expected


def test_fps_can_start_anywhere():
    model, points = poptorch.inferenceModel(Calls(poptorch.fps)), torch.randn(4, 2)
    orders = [model(points, [0, 4], 1.0, True).tolist() for _ in range(60)]
    assert {order[0] for order in orders} == {0, 1, 2, 3}
    assert all(sorted(order) == [0, 1, 2, 3] for order in orders)


def test_nearest_stays_within_a_cloud():
    x, y = torch.randn(6, 2), torch.randn(5, 2)
    distances = torch.cdist(x, y)
    assert run(poptorch.nearest, x, y).tolist() == distances.argmin(1).tolist()
    expected = [*distances[:4, :2].argmin(1).tolist(), *(distances[4:, 2:].argmin(1) + 2).tolist()]
    assert run(poptorch.nearest, x, y, [0, 0, 0, 0, 1, 1], torch.tensor([0, 0, 1, 1, 1])).tolist() == expected


def test_bad_arguments_are_named():
    with pytest.raises(poptorch.Error, match="`ptr` must be a list of integers that rise from 0 to 4"):
        run(poptorch.fps, torch.randn(4, 2), [0, 3])
    with pytest.raises(poptorch.Error, match="runs only on an IPU"):
        poptorch.fps(torch.randn(4, 2), [0, 4])
