"""Runs a function of tensors through poptorch, and compares it with PyTorch on the CPU."""

import torch
from torch.utils._pytree import tree_leaves

import poptorch


class Calls(torch.nn.Module):
    """A model whose forward is `function`, which may itself be a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


class _Weighted(Calls):
    """Its float inputs are parameters, and its loss is a fixed random mix of its float results."""

    def __init__(self, function, inputs):
        super().__init__(function)
        self.inputs = torch.nn.ParameterList(
            torch.nn.Parameter(x.clone(), requires_grad=x.is_floating_point()) for x in inputs
        )
        generator = torch.Generator().manual_seed(1)
        self.mix = [torch.randn(y.shape, generator=generator) for y in self._results()]

    def _results(self):
        return [
            y for y in tree_leaves(self.function(*(x.clone() for x in self.inputs))) if y.is_floating_point()
        ]

    def forward(self):
        terms = [(y * mix).sum() for y, mix in zip(self._results(), self.mix, strict=True)]
        return poptorch.identity_loss(sum(terms), "none")


def _assert_close(actual, expected, tolerance):
    narrowed = {torch.int64: torch.int32, torch.float64: torch.float32}.get(expected.dtype, expected.dtype)
    torch.testing.assert_close(
        actual, expected.detach().to(narrowed), rtol=tolerance, atol=tolerance, equal_nan=True
    )


def check_values(function, *inputs, tolerance=1e-5):
    actual = poptorch.inferenceModel(Calls(function))(*(x.clone() for x in inputs))
    expected = function(*(x.clone() for x in inputs))
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        _assert_close(got, wanted, tolerance)


def check_gradients(function, *inputs, tolerance=1e-4):
    """Of the float inputs, and of the function's own parameters, from one step of SGD at a rate of 1."""
    model = _Weighted(function, inputs)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(model(), trained, materialize_grads=True)
    expected = [
        (parameter - gradient).detach() for parameter, gradient in zip(trained, gradients, strict=True)
    ]
    trainer = poptorch.trainingModel(model, optimizer=torch.optim.SGD(trained, lr=1))
    trainer()
    trainer.destroy()
    for parameter, wanted in zip(trained, expected, strict=True):
        _assert_close(parameter.detach(), wanted, tolerance)


def check(function, *inputs, tolerance=1e-5):
    check_values(function, *inputs, tolerance=tolerance)
    check_gradients(function, *inputs, tolerance=10 * tolerance)
