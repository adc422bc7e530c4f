"""Loops, branches and the ops that mark tensors."""

import pytest
import torch
from poptorch_oracle import Calls, check, check_values

import poptorch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_nested_loops_and_branches_use_outer_values_and_weights():
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 3)

        def forward(self, x, shift):
            def inner(y):
                return poptorch.cond(y.sum() > 0, lambda a: a - shift, [y], lambda: y.tanh() + x, [])

            def outer(y, total):
                y = poptorch.for_loop(2, inner, [self.layer(y)])[0]
                return y, total.add_(y)

            return poptorch.for_loop(3, outer, [x, torch.zeros_like(x)])

    check_values(Net(), torch.randn(2, 3), torch.randn(3))


def test_a_loop_can_write_to_an_outer_tensor():
    def program(x):
        total = x * 0
        poptorch.for_loop(4, lambda y: (total[0].add_(y[1]), y + 1)[1], [x])
        return total

    check_values(program, torch.randn(2, 3))


def test_each_pass_of_a_loop_has_its_own_random_numbers():
    def program(x):
        return poptorch.for_loop(2, lambda _, last: (last, torch.rand(8)), [x, x])

    first, second = poptorch.inferenceModel(Calls(program))(torch.zeros(8))
    assert (first != second).all()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (
            lambda x: poptorch.for_loop(2, lambda y: y[:1], [x]),
            r"takes torch.float32 \[2\] and returns .*\[1\]",
        ),
        (lambda x: poptorch.cond(x[0], lambda: x, [], lambda: x.int(), []), "but the other torch.int32"),
        (lambda x: poptorch.cond(x, lambda: x, [], lambda: x, []), "one element, not 2"),
    ],
)
def test_wrong_bodies_are_refused_at_their_line(program, message):
    with pytest.raises(poptorch.Error, match=rf"test_poptorch_control.py:\d+: .*{message}"):
        poptorch.inferenceModel(Calls(program))(torch.ones(2))


@pytest.mark.parametrize("mode", list(poptorch.MatMulSerializationMode))
def test_markers_keep_values_and_gradients(mode):
    def program(a, b):
        with poptorch.NameScope("scope"):
            product = poptorch.serializedMatMul(poptorch.nop(a), b, mode, 2)
        return poptorch.recomputationCheckpoint(poptorch.set_available_memory(product, 0.1).tanh())

    check(program, torch.randn(4, 6), torch.randn(6, 2))


def test_a_serialised_product_needs_a_factor_that_divides():
    model = Calls(lambda a: poptorch.serializedMatMul(a, a, poptorch.MatMulSerializationMode.ReducingDim, 3))
    with pytest.raises(poptorch.Error, match=r"test_poptorch_control.py:\d+"):
        poptorch.inferenceModel(model)(torch.ones(4, 4))


def test_printing_shows_the_tensor_and_its_gradient(capsys):
    model = torch.nn.Sequential(
        torch.nn.Linear(1, 2, bias=False),
        Calls(lambda y: poptorch.identity_loss(poptorch.ipu_print_tensor(y, "y", digits=2) * 3, "sum")),
    )
    torch.nn.init.ones_(model[0].weight)
    poptorch.trainingModel(model)(torch.tensor([2.0]))
    assert capsys.readouterr().err == "y: (2.0, 2.0)\ny_gradient: (3.0, 3.0)\n"


@pytest.mark.parametrize("ipu", [0, 1])
@pytest.mark.parametrize("is_taken", [False, True])
def test_each_side_of_a_branch_can_have_inputs_of_its_own(ipu, is_taken):
    def program(condition, x, y):
        with poptorch.Block(ipu_id=ipu):
            return poptorch.cond(condition, lambda a: a + a, [x], lambda b: b, [y])

    inputs = torch.tensor([is_taken]), torch.randn(2), torch.randn(2)
    torch.testing.assert_close(poptorch.inferenceModel(Calls(program))(*inputs), program(*inputs))
