"""What capture makes of views, writes, gradient stops and values that forward reads."""

import random

import pytest
import torch
from poptorch_oracle import Calls, check, check_values

import poptorch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_view(x, choose):
    for _ in range(choose.randrange(3)):
        axis = choose.randrange(x.ndim)
        start = choose.randrange(x.shape[axis])
        x = choose.choice(
            [x.transpose(0, -1), x.unsqueeze(0)[0], x.narrow(axis, start, x.shape[axis] - start), x[::2]]
        )
    return x


@pytest.mark.parametrize("seed", range(12))
def test_writes_through_views_reach_their_base_and_its_other_views(seed):
    def program(x):
        choose = random.Random(seed)
        views = [x * 1]
        for _ in range(5):
            views.append(random_view(choose.choice(views), choose))
            if choose.random() < 0.5:
                choose.choice(views).mul_(choose.uniform(0.5, 2)).add_(1)
            else:
                views.append(choose.choice(views).clone())
        return views

    check(program, torch.randn(4, 3, 5))


def under_no_grad(x):
    with torch.no_grad():
        scale = x * 2
    return x * scale


def written_under_no_grad(x):
    y = x * 3
    with torch.no_grad():
        y.add_(x * x)
    return y * y


def written_through_detach(x):
    y = x * 3
    y.detach().mul_(2)
    return y + y.data * x


@pytest.mark.parametrize("function", [under_no_grad, written_under_no_grad, written_through_detach])
def test_gradients_stop_where_they_do_in_pytorch(function):
    check(function, torch.randn(3))


def test_the_callers_grad_mode_does_not_reach_the_model():
    with torch.inference_mode():
        check_values(lambda x: x * 2, torch.ones(2))
    layer = torch.nn.Linear(2, 1)
    before = layer.weight.detach().clone()
    model = torch.nn.Sequential(layer, Calls(lambda y: poptorch.identity_loss(y, "sum")))
    with torch.no_grad():
        poptorch.trainingModel(model)(torch.ones(1, 2))
    torch.testing.assert_close(layer.weight.detach(), before - 0.01)


def test_in_place_and_out_forms_follow_from_the_plain_op():
    def program(x):
        y = torch.empty(0)
        torch.add(x, x, out=y)
        y.t_().unsqueeze_(0).relu_()
        y -= 1
        return y

    check_values(program, torch.randn(2, 3))


def test_values_that_follow_from_constants_can_be_read():
    check_values(lambda x: x[: int(torch.arange(3).sum())] * (torch.tensor(1.5) + 1).item(), torch.randn(5))


def test_reading_an_input_names_the_line():
    with pytest.raises(poptorch.Error, match=r"test_poptorch_capture.py:\d+: forward turns a tensor.*item"):
        poptorch.inferenceModel(Calls(lambda x: x * x.sum().item()))(torch.ones(2))
    assert not poptorch.isRunningOnIpu()


def test_a_shape_that_depends_on_data_names_the_line():
    with pytest.raises(poptorch.Error, match=r"test_poptorch_capture.py:\d+: the shape .*nonzero"):
        poptorch.inferenceModel(Calls(lambda x: x.nonzero()))(torch.ones(2))


def test_unsupported_ops_are_listed_together():
    def program(x):
        return torch.linalg.qr(x)[0] + torch.linalg.cholesky(x)

    with pytest.raises(poptorch.Error, match=r"(?s)linalg_qr.*capture.py:\d+.*linalg_cholesky"):
        poptorch.inferenceModel(Calls(program))(torch.eye(2))


def test_layers_arrive_whole_below_autograd():
    """This rests on a private part of PyTorch."""
    seen = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op)
            return op(*args, **(kwargs or {}))

    layer, x = torch.nn.Linear(2, 2), torch.ones(1, 2)
    with torch._C._AutoDispatchBelowAutograd(), Watch():
        layer(x)
    assert seen == [torch.ops.aten.linear.default]


def test_a_sum_is_worked_out_in_the_dtype_of_out():
    def sums(x):
        running, total = torch.empty(3, dtype=torch.int32), torch.empty([], dtype=torch.int32)
        return torch.cumsum(x, 0, out=running), torch.sum(x, 0, out=total)

    check_values(sums, torch.tensor([1.7, 2.7, -0.9]))
