"""Wrapping a PyTorch model to run on IPUs."""

import torch

from ._executor import PoplarExecutor
from .options import Options


def _unwrapped(model: torch.nn.Module | PoplarExecutor) -> torch.nn.Module:
    if isinstance(model, PoplarExecutor):
        return model.model
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, but got {type(model)}")
    return model


def inferenceModel(model: torch.nn.Module | PoplarExecutor, options: Options | None = None) -> PoplarExecutor:
    """Nothing is compiled until the first call. Choose train() or eval() before wrapping."""
    return PoplarExecutor(_unwrapped(model), options, training=False)


def trainingModel(
    model: torch.nn.Module | PoplarExecutor,
    options: Options | None = None,
    optimizer: torch.optim.Optimizer | None = None,
) -> PoplarExecutor:
    """Each call also runs the backward pass from the model's loss, and the optimizer: by default, SGD at 0.01."""
    return PoplarExecutor(_unwrapped(model), options, training=True, optimizer=optimizer)
