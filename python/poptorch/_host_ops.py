"""Ops that are the user's own: functions that run on the CPU, and custom ops, which need stand-ins."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from ipusim._arrays import DTYPES, Array
from ipusim._host_functions import HostFunction
from ipusim._library import Pointer
from ipusim._stand_in_ops import Ops, Tensor
from ipusim._stand_ins import apply_custom, stand_in

from ._capture import Builder, current, dtypes
from ._capture.recorder import stops_gradients
from ._capture.tensors import tensor_of, unrecorded, value_of
from ._capture.values import Value, apply, local
from ._errors import Error
from ._logging import logger
from ._structure import emptied, map_tensors, tensors_in


def _filled(template: Any, tensors: Iterable[torch.Tensor]) -> Any:
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), template)


def _results(builder: Builder, made: Sequence[Pointer], likes: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    builder.check()
    results = []
    for pointer, like in zip(made, likes, strict=True):
        value = apply("detach", Value(pointer)) if stops_gradients() else Value(pointer)
        results.append(tensor_of(value, like.dtype if dtypes.narrow(like.dtype) is value.dtype else None))
    return results


class _HostWeights(TorchFunctionMode):
    """While forward is captured, the model's weights have no data. A CPU op needs the real ones."""

    def __init__(self, builder: Builder, name: str) -> None:
        super().__init__()
        self._tensors = builder.tensors
        self._name = name

    def real(self, tensor: torch.Tensor) -> torch.Tensor:
        found: torch.Tensor | None = self._tensors.real(tensor) if isinstance(tensor, FakeTensor) else tensor
        if found is None:
            raise Error(f"CPU op '{self._name}' uses a tensor from the IPU that is not among its arguments")
        return found

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        args: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        return function(*map_tensors(self.real, args), **map_tensors(self.real, keywords or {}))


class CPU:
    """Wraps a function or module so that it runs on the host, in the middle of a model. It has no gradient.

    Compiling calls it once on zeros, to learn the shapes of its results.
    """

    def __init__(self, layer_to_call: Callable[..., Any], ID: str) -> None:
        if not callable(layer_to_call):
            raise Error(f"poptorch.CPU takes a function or a module, not {layer_to_call!r}")
        if isinstance(layer_to_call, torch.nn.Module):
            layer_to_call.requires_grad_(False)
        self._layer_to_call = layer_to_call
        self._ID = ID

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        builder = current()
        if builder is None:
            return self._layer_to_call(*inputs, **keywords)
        with builder.op(f"CPU op '{self._ID}'"):
            values = [local(value_of(tensor)) for tensor in tensors_in((inputs, keywords))]
            with unrecorded():
                arguments = emptied((inputs, keywords))
            result = self._try_on_zeros(builder, arguments)
            likes = tensors_in(result)
            with unrecorded():
                types = [(tuple(like.shape), DTYPES[dtypes.code_of(like.dtype)]) for like in likes]
            function = HostFunction(lambda *arrays: self._run(arguments, arrays))
            builder.connectors.append(lambda session: session.keep(function))
            made = function.add_call(builder.graph, values, types, {"on_host": True})
            return _filled(result, _results(builder, made, likes))

    def _try_on_zeros(self, builder: Builder, arguments: Any) -> Any:
        weights = _HostWeights(builder, self._ID)
        with builder.paused(), _disable_current_modes(), torch.no_grad():
            args, keywords = map_tensors(lambda like: torch.zeros(like.shape, dtype=like.dtype), arguments)
            with weights:
                result = self._layer_to_call(*args, **keywords)
            if result is not None and not tensors_in(result):
                raise Error(f"CPU op '{self._ID}' must return tensors or None, not {type(result).__name__}")
            return emptied(map_tensors(weights.real, result))

    def _run(self, arguments: Any, arrays: Sequence[Array]) -> list[Array]:
        pairs = zip(arrays, tensors_in(arguments), strict=True)
        args, keywords = _filled(arguments, (torch.from_numpy(array).to(like.dtype) for array, like in pairs))
        with torch.no_grad():
            return [dtypes.to_array(t) for t in tensors_in(self._layer_to_call(*args, **keywords))]


def _attribute_item(item: object) -> object:
    """As an ONNX attribute would hold it."""
    if isinstance(item, str) and not item.isascii():
        raise ValueError(f"{item} contains non-ASCII characters.")
    if isinstance(item, float):
        if float(np.finfo(np.float32).max) < abs(item) < np.inf:
            raise Error(f"{item:g} is too {'low' if item < 0 else 'high'} for a Popart float attribute.")
        return float(np.float32(item))
    if isinstance(item, int) and not -(2**63) <= item < 2**63:
        raise Error(f"{item} does not fit in the 64 bits of an attribute")
    return item


def _checked(attributes: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, value in attributes.items():
        if not isinstance(name, str):
            raise ValueError(f"The name of an attribute is a string, not {name!r}")
        _attribute_item(name)
        is_list = isinstance(value, list | tuple)
        items = value if is_list else [value]
        if not any(all(isinstance(item, kind) for item in items) for kind in (float, int, str)):
            raise ValueError(
                f"Attribute '{name}' is {value!r}, not a float, int, str, or list of one of those"
            )
        checked[name] = [*map(_attribute_item, items)] if is_list else _attribute_item(value)
    return checked


def _as_list(tensors: Iterable[torch.Tensor], what: str) -> list[torch.Tensor]:
    items = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
    if not all(isinstance(item, torch.Tensor) for item in items):
        raise Error(f"The {what} of custom_op must be tensors. Pass other values in `attributes`.")
    return items


def custom_op(
    inputs: Iterable[torch.Tensor],
    name: str,
    domain: str,
    domain_version: int,
    example_outputs: Iterable[torch.Tensor],
    attributes: Mapping[str, Any] | None = None,
) -> list[torch.Tensor]:
    """Applies the op's `ipusim.stand_in`, with a result for each example. On the CPU they are zeros."""
    tensors, examples = _as_list(inputs, "inputs"), _as_list(example_outputs, "example_outputs")
    settings = _checked(attributes or {})
    builder = current()
    if builder is None:
        logger.warning("custom_op %s does not run on the CPU, so its results are zeros", name)
        return [torch.zeros_like(example) for example in examples]
    with builder.op(name):
        values = [local(value_of(tensor)) for tensor in tensors]
        made = apply_custom(builder.graph, (domain, name, domain_version), values, settings, len(examples))
        return _results(builder, made, examples)


@stand_in("poptorch.custom_ops", "FastGatherLastDim", 1)
def _gather_last_axis(ops: Ops, data: Tensor, indices: Tensor) -> Any:
    """PopTorch comes with this one."""
    if len(data.shape) != len(indices.shape) or data.shape[:-1] != indices.shape[:-1]:
        raise Error(f"only the last extents may differ, but it got {data.shape} and indices {indices.shape}")
    return ops.gather_elements(data, indices, axis=-1)
