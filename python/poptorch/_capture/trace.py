"""One run of forward, from typed inputs to a model that a schedule can build on."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn.modules import transformer

from ipusim._library import encode, lib
from ipusim._turns import Turns

from .._errors import Error
from . import dtypes, shapes
from .autograd import running_custom_functions, warn_of_hooks
from .builder import Builder, current
from .functions import Interceptor
from .recorder import Recorder
from .source import following_layers
from .state import State, swapped_out
from .tensors import Tensors, tensor_of, value_of
from .values import Value, apply

# Capture changes settings of PyTorch's that all threads share. What follows it runs side by side.
_capturing = Turns("PopTorch's capture of models")


class Port(NamedTuple):
    """A tensor of one micro-batch that crosses to or from the host."""

    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype


@dataclass
class Captured:
    builder: Builder
    outputs: list[Port]
    written_inputs: dict[int, Port]  # what forward left in each input that it wrote to
    state: list[State]  # that forward used


def _guessing_no(is_causal: Callable[..., bool]) -> Callable[..., bool]:
    """The transformer layers read their mask, but only to see if a faster path would do."""
    return lambda mask, *args, **keywords: is_causal(None if current() else mask, *args, **keywords)


@contextmanager
def _recording(recorder: Recorder) -> Iterator[None]:
    distribution = torch.distributions.Distribution
    validates = distribution._validate_args
    with ExitStack() as stack:
        stack.callback(distribution.set_default_validate_args, validates)
        distribution.set_default_validate_args(False)  # which would read values
        is_causal = transformer._detect_is_causal_mask
        stack.callback(setattr, transformer, "_detect_is_causal_mask", is_causal)
        vars(transformer)["_detect_is_causal_mask"] = _guessing_no(is_causal)
        for context in (
            shapes.quietly(),
            torch._C._AutoDispatchBelowAutograd(),  # so that linear, lstm and the like arrive whole
            running_custom_functions(),
            Interceptor(),
            recorder,
        ):
            stack.enter_context(context)
        try:
            yield
        except Exception as error:
            if isinstance(error, TypeError):  # it lists the arguments' types, which to the user are Tensor
                error.args = (str(error).replace("FakeTensor", "Tensor"),)
            if not recorder.unsupported:  # or else that is the likely cause
                raise
    if recorder.unsupported:
        lines = "".join(f"\n  {op}, at {line}" for op, line in recorder.unsupported.items())
        raise Error(f"Unsupported ops found in compiled model:{lines}")


def _load(builder: Builder, port: Port) -> Value:
    with builder.op("input"):
        code = dtypes.code_of(port.dtype)
        value = Value(lib.ipu_host_load(builder.main, encode(port.name), code, len(port.shape), port.shape))
        builder.name(value.pointer, "input")
        return value


def _name(builder: Builder, value: Value, name: str) -> Port:
    with builder.op("output"):
        lib.ipu_value_set_name(apply("identity", value).pointer, encode(name))
    return Port(name, value.shape, value.dtype)


def capture(
    model: torch.nn.Module,
    forward: Callable[[list[torch.Tensor]], Sequence[torch.Tensor]],
    inputs: Sequence[Port],
    is_training: bool,
    grouped: Container[str] = (),
) -> Captured:
    """`forward` calls the model on a tensor for each of `inputs`, and gives the tensors of its result.

    The first axis of each `grouped` parameter is for the groups of replicas, and forward does not see it.
    """
    builder = Builder(is_training)
    # The caller's own no_grad says nothing about the model.
    with _capturing, builder.activated(), torch.inference_mode(False), torch.enable_grad():
        builder.tensors = Tensors()
        warn_of_hooks(model)
        loaded = builder.inputs = [_load(builder, port) for port in inputs]
        fakes = [tensor_of(value, port.dtype) for value, port in zip(loaded, inputs, strict=True)]
        with (
            swapped_out(model, grouped) as state,
            following_layers(model, builder.layers, builder.note_layer),
        ):
            with _recording(Recorder(builder)):
                results = forward(fakes)
            builder.after_loss.check(results)
            for check in builder.last_checks:
                check([value_of(tensor) for tensor in results])
            builder.place(-1)
            outputs = [_name(builder, value_of(t), f"output:{i}") for i, t in enumerate(results)]
        written = {
            i: _name(builder, value, f"{inputs[i].name}:written")
            for i, value in enumerate(loaded)
            if value.storage.is_written
        }
        builder.check()
    builder.tensors = None
    return Captured(builder, outputs, written, [item for item in state if item.variable])
