"""ONNX's backend interface. The module itself can be given to onnx.backend.test.BackendTest."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from onnx.backend import base

from ._arrays import Array, as_tensor
from ._errors import DoesNotFitError, Error, suggestion
from ._fit import Source, with_advice
from ._library import lib
from ._onnx import Model
from ._options import Options
from ._session import Session
from ._stop import before_compiling
from ._turns import Turns

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Source: TypeAlias = onnx.ModelProto | bytes | str | os.PathLike[str]
_Inputs: TypeAlias = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike


def _tensors_by_name(names: Sequence[str], inputs: _Inputs) -> dict[str, Array]:
    expected = f"the model's inputs are {list(names)}"
    if isinstance(inputs, Mapping):
        for name in inputs:
            if name not in names:
                raise Error(f"there is no input {name!r}{suggestion(name, names)}: {expected}")
        for name in names:
            if name not in inputs:
                raise Error(f"input {name!r} is missing: {expected}")
        return {name: as_tensor(name, inputs[name]) for name in names}
    values: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"got {len(values)} input{'' if len(values) == 1 else 's'}, but {expected}")
    return {name: as_tensor(name, value) for name, value in zip(names, values, strict=True)}


def _outputs_type(names: Sequence[str]) -> type[tuple[Any, ...]]:
    plain = base.namedtupledict("Outputs", names)
    look_up = plain.__getitem__

    def get(outputs: tuple[Any, ...], key: Any) -> Any:
        if isinstance(key, str) and key not in names:
            hint = suggestion(key, names)
            raise KeyError(f"there is no output {key!r}{hint}: the model's outputs are {list(names)}")
        return look_up(outputs, key)

    plain.__getitem__ = get  # type: ignore[method-assign]
    return plain


class BackendRep(base.BackendRep):
    """A model with its options, as `prepare` returns it. Runs from several threads take turns."""

    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        self._options = options
        self._outputs_type = _outputs_type(model.outputs)
        self._lock = Turns("this model")
        self._session: Session | None = None
        self._compiled_for: object = None
        self._has_run = False

    def run(self, inputs: _Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a tuple, a dict or one array. The result is indexed by position or by name."""
        if kwargs:
            raise TypeError(f"options belong to prepare(), not run(): {', '.join(kwargs)}")
        tensors = _tensors_by_name(self._model.inputs, inputs)
        with self._lock:
            self._has_run = False
            session = self._session_for(tensors)
            for name, tensor in tensors.items():
                if name not in self._model.fixed_inputs:
                    session.set_input(name, tensor)
            session.run()
            self._has_run = True
            return self._outputs_type(*map(session.output, self._model.outputs))

    @property
    def profile(self) -> dict[str, Any] | None:
        """What the last run cost, as `ipusim run --json` prints it. None if it failed, or there was none."""
        with self._lock:
            return self._session.profile() if self._session and self._has_run else None

    def _session_for(self, tensors: Mapping[str, Array]) -> Session:
        key = [
            (tensor.shape, tensor.dtype, tensor.tobytes())
            if name in self._model.fixed_inputs
            else tensor.shape
            for name, tensor in tensors.items()
        ]
        if self._session is None or key != self._compiled_for:
            self._session = None  # frees its tiles first
            with self._model.module(tensors, self._options) as module:
                source = Source(lib.IPU_FRONT_END_ONNX_BACKEND, module)
                before_compiling(module, self._options, source)
                try:
                    self._session = Session(module, self._options)
                except DoesNotFitError as misfit:
                    misfit.args = (with_advice(misfit, source, self._options),)
                    raise
            self._compiled_for = key
        return self._session


def _read(model: _Source) -> Model:
    if isinstance(model, onnx.ModelProto):
        return Model(model.SerializeToString())
    if isinstance(model, bytes):
        return Model(model)
    if isinstance(model, str | os.PathLike):
        return Model(Path(model).absolute())
    raise TypeError(f"expected a ModelProto, its bytes or a path, not {type(model).__name__}")


def _model_of(node: onnx.NodeProto, tensors: Mapping[str, Array], opset_version: int) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(tensor.dtype), tensor.shape)
        for name, tensor in tensors.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)])


class Backend(base.Backend):
    """`device` is ONNX's string, "CPU" or "IPU". It chooses nothing: `ipusim_device` does."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] in ("CPU", "IPU")

    @classmethod
    def prepare(cls, model: _Source, device: str = "CPU", **options: Any) -> BackendRep:
        """Reads the model, which is compiled when `run` sees its inputs.

        Options are the command's flags: ipus=2, half=True, allow_oom=True, ipusim_device="cpu" and so on.
        """
        if not cls.supports_device(device):
            raise Error(f"device is 'CPU' or 'IPU', not {device!r}; choose ipusim's with ipusim_device=")
        for tolerance in ("rtol", "atol"):  # ONNX's test runner passes its own
            options.pop(tolerance, None)
        for name in options.keys() - {"ipusim_device"}:
            if name.startswith("ipusim"):
                raise Error(f"there is no option {name!r}{suggestion(name, ['ipusim_device'])}")
        options["device"] = options.pop("ipusim_device", None)
        return BackendRep(_read(model), Options(options))

    @classmethod
    def run_model(
        cls, model: _Source, inputs: _Inputs, device: str = "CPU", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: _Inputs,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,  # noqa: ARG003
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one op, at the newest opset unless `opset_version` is given. Output types are inferred."""
        tensors = _tensors_by_name([name for name in node.input if name], inputs)
        model = _model_of(node, tensors, options.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(onnx.shape_inference.infer_shapes(model), tensors, device, **options)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
