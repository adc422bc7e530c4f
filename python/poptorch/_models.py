"""Wrapping a PyTorch model to run on IPUs."""

from collections.abc import Callable
from pathlib import Path

import torch

from . import _export
from ._errors import Error
from ._executor import PoplarExecutor
from .enums import ConnectionType
from .options import Options


def _unwrapped(model: torch.nn.Module | PoplarExecutor) -> torch.nn.Module:
    if isinstance(model, PoplarExecutor):
        return model.model
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, but got {type(model)}")
    for name, layer in model.named_modules():
        if isinstance(layer, torch.jit.ScriptModule):
            raise Error(
                f"{name or 'The model'} is a TorchScript module, which cannot be captured. Use the "
                "torch.nn.Module that it was made from."
            )
    return model


def inferenceModel(model: torch.nn.Module | PoplarExecutor, options: Options | None = None) -> PoplarExecutor:
    """Nothing is compiled until the first call. Choose train() or eval() before wrapping."""
    return PoplarExecutor(_unwrapped(model), options, training=False)


def trainingModel(
    model: torch.nn.Module | PoplarExecutor,
    options: Options | None = None,
    optimizer: torch.optim.Optimizer | None = None,
) -> PoplarExecutor:
    """Each call also runs the backward pass and the optimizer, which by default is SGD at 0.01."""
    return PoplarExecutor(_unwrapped(model), options, training=True, optimizer=optimizer)


def load(filename: str, edit_opts_fn: Callable[[Options], object] | None = None) -> PoplarExecutor:
    """The executor that compileAndExport or save wrote. As with any pickle, the file can run code."""
    contents = _export.read(Path(filename))
    if "model" not in contents:
        raise AssertionError(
            f"{filename} is a valid PopTorch file but was created with 'export_model=False'. Wrap the model "
            "yourself, and call the executor's loadExecutable."
        )
    options = contents["options"].clone()
    if options.connection_type == ConnectionType.Never:  # it was compiled offline in order to be run later
        options.connectionType(ConnectionType.Always)
    if edit_opts_fn:
        edit_opts_fn(options)
    if contents["optimizer"]:
        contents["optimizer"].load_state_dict(contents["optimizer_state"])
    executor = PoplarExecutor(contents["model"], options, contents["training"], contents["optimizer"])
    executor._groups = contents["groups"]
    executor._compile_as_exported(contents)
    if "rng_state" in contents:
        executor.rng_state = contents["rng_state"]
    return executor
