"""Writing ONNX models."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ipusim._errors import Error
from ipusim._files import replacing

from . import _data_types, _graphcore_ops, _metadata, _model_io, _onnx_ops
from ._annotations import RECOMPUTE_ATTRIBUTE, Annotations
from ._builder_enums import RecomputeType
from ._graph import DEFAULT_OPSET, Graph, shown
from ._input_settings import InputSettings
from ._opset import Opset
from ._variable_settings import VariableSettings
from .tensorinfo import TensorInfo

defaultAiOnnxOpset = DEFAULT_OPSET
defaultAiOnnxMlOpset = 1
defaultAiGraphcoreOpset = 1

_OPSET_NAMES = {f"aiOnnxOpset{version}": version for version in _onnx_ops.OPSETS}


class Builder(Annotations):
    """Starts empty, or from a model. Tensors are named by strings, and the first use of `aiOnnx` or
    `aiOnnxOpsetN` settles the opset, unless `opsets` has."""

    def __init__(
        self,
        modelProtoOrFilename: _model_io.ModelSource | None = None,
        opsets: Mapping[str, int] | None = None,
    ) -> None:
        model = None if modelProtoOrFilename is None else _model_io.load_to_edit(modelProtoOrFilename)
        self._start(Graph(model=model))
        if opsets and opsets.get("ai.graphcore", 1) != 1:
            raise ValueError(f"Unsupported or unrecognized ai.graphcore version: {opsets['ai.graphcore']}")
        if opsets and "ai.onnx" in opsets:
            self.aiOnnxOpsetVersion(opsets["ai.onnx"])

    def _start(self, graph: Graph) -> None:
        self._graph = graph
        self._chosen_version: int | None = None
        self.aiGraphcore = self.aiGraphcoreOpset1 = Opset(
            graph, "AiGraphcore", "ai.graphcore", 1, _graphcore_ops.OPS
        )

    def createSubgraphBuilder(self) -> "Builder":
        """For the body of a call, a loop or a branch. It sees this builder's tensors."""
        inner = Builder.__new__(Builder)
        inner._start(Graph(self._graph))
        return inner

    # Ops

    def aiOnnxOpsetVersion(self, version: int) -> None:
        if version not in _onnx_ops.OPSETS:
            raise ValueError(f"Unsupported or unrecognized ai.Onnx version: {version}")
        self._chosen_version = version

    def _onnx_version(self) -> int:
        if self._chosen_version is None:
            self._chosen_version = self._graph.opsets.get("", DEFAULT_OPSET)
        return self._chosen_version

    @property
    def aiOnnx(self) -> Opset:
        version = self._onnx_version()
        return Opset(self._graph, "AiOnnx", "", version, _onnx_ops.ops("", version))

    @property
    def aiOnnxMl(self) -> Opset:
        return Opset(self._graph, "AiOnnxMl", "ai.onnx.ml", 1, _onnx_ops.ops("ai.onnx.ml", 1))

    aiOnnxMlOpset1 = aiOnnxMl

    def __getattr__(self, name: str) -> Opset:
        if name not in _OPSET_NAMES:
            raise AttributeError(f"'Builder' object has no attribute '{name}'")
        if self._chosen_version not in (None, _OPSET_NAMES[name]):
            raise RuntimeError(
                f"Invalid opset '{name}' selected. "
                f"Opset for domain ai.onnx already defined as {self._chosen_version}"
            )
        self._chosen_version = _OPSET_NAMES[name]
        return self.aiOnnx

    def reshape_const(
        self, aiOnnx: Opset, args: Sequence[str], shape: Iterable[int], debugContext: str = ""
    ) -> str:
        extents = aiOnnx.constant(np.array(shape).astype(np.int64), debugContext=debugContext + "_const")
        return str(aiOnnx.reshape([args[0], extents], debugContext))

    def checkpointOutput(self, nodeOutputNames: Sequence[str]) -> list[str]:
        """Returns copies of the tensors that are kept for the backward pass, and never recomputed."""
        identity = ("", self._onnx_version(), "Identity")
        attributes = {RECOMPUTE_ATTRIBUTE: int(RecomputeType.Checkpoint)}
        return [
            self._graph.add_node(identity, [name], 1, attributes, "Checkpoint")[0] for name in nodeOutputNames
        ]

    def customOp(
        self,
        opName: str,
        opVersion: int,
        domain: str,
        inputs: Sequence[str],
        attributes: Mapping[str, Any],
        numOutputs: int = 1,
        name: str = "",
    ) -> list[str]:
        """Adds any node. A session refuses it unless ipusim knows the op, or it has an `ipusim.stand_in`."""
        domain = "" if domain == "ai.onnx" else domain
        version = self._graph.opsets.get(domain, opVersion) if domain else self._onnx_version()
        return self._graph.add_node((domain, version, opName), list(inputs), numOutputs, attributes, name)

    # Inputs and outputs

    def addInputTensor(self, *args: Any, **named: Any) -> str:
        """Takes `tensorInfo`, or `dataType` and `shape`; then optionally `settings` and `debugContext`."""
        is_split = "dataType" in named or (bool(args) and not isinstance(args[0], TensorInfo))
        names = ["dataType", "shape"] if is_split else ["tensorInfo"]
        has_settings = len(args) > len(names) and isinstance(args[len(names)], InputSettings)
        given = dict(zip([*names, *["settings"] * has_settings, "debugContext"], args, strict=False), **named)
        if len(given) != len(args) + len(named) or given.keys() - {"settings", "debugContext"} != set(names):
            raise TypeError("addInputTensor(): incompatible function arguments: it needs a type and a shape")
        info = TensorInfo(given["dataType"], given["shape"]) if is_split else given["tensorInfo"]
        kind = helper.make_tensor_type_proto(_data_types.to_onnx(info.dataType()), info.shape())
        name = self._graph.add_input(given.get("debugContext") or "input", kind)
        _metadata.store_input_settings(self._graph.model, name, given.get("settings", InputSettings()))
        return name

    def addUntypedInputTensor(self, debugContext: str = "") -> str:
        if self._graph.parent is None:
            raise Error("Can not add untyped tensors to the top-level graph. Use addInputTensor instead.")
        return self._graph.add_input(debugContext or "input", None)

    def addInputTensorFromParentGraph(self, tensorId: str) -> None:
        if self._graph.parent is None or not self._graph.parent.has(tensorId):
            raise Error(
                f"Failed to add unrecognised Tensor {tensorId} from higher scope: "
                "no graph around this one has it"
            )
        self._graph.model.graph.input.add(name=tensorId, type=self._graph.types.find(tensorId))

    def addInitializedInputTensor(
        self, initVal: Any, variableSettings: VariableSettings | str | None = None, debugContext: str = ""
    ) -> str:
        """Adds a weight. The second argument may be the `debugContext`."""
        if isinstance(variableSettings, str):
            return self.addInitializedInputTensor(initVal, debugContext=variableSettings)
        name = self._graph.add_initializer(debugContext or "init_input", initVal)
        _metadata.store_variable_settings(self._graph.model, name, variableSettings or VariableSettings())
        return name

    def addOutputTensor(self, outputName: str) -> None:
        if not isinstance(outputName, str):
            raise TypeError(
                f"addOutputTensor(): incompatible function arguments: {outputName!r} is not a name"
            )
        self._graph.add_output(outputName)

    # Queries

    def getInputTensorIds(self) -> list[str]:
        return [info.name for info in self._graph.model.graph.input]

    def getOutputTensorIds(self) -> list[str]:
        return [info.name for info in self._graph.model.graph.output]

    def getValueTensorIds(self) -> list[str]:
        return [info.name for info in self._graph.model.graph.value_info]

    def getTrainableTensorIds(self) -> list[str]:
        return [tensor.name for tensor in self._graph.model.graph.initializer]

    def isInitializer(self, id: str) -> bool:
        return id in self._graph.initializers

    def _expect(self, name: str) -> None:
        if not self._graph.has(name):
            raise Error(
                f"{name} is not an known tensor. Must be one of (inputs:{shown(self.getInputTensorIds())}) "
                f"(outputs:{shown(self.getOutputTensorIds())}) (values:{shown(self.getValueTensorIds())})."
            )

    def getTensorShape(self, id: str) -> list[int]:
        """Empty if it could not be inferred."""
        self._expect(id)
        return self._graph.shape(id) or []

    def getTensorDtypeString(self, id: str) -> str:
        self._expect(id)
        kind = self._graph.types.find(id)
        return _data_types.lower_name(
            _data_types.from_onnx(0 if kind is None else kind.tensor_type.elem_type)
        )

    # The model

    def setGraphName(self, name: str) -> None:
        self._graph.model.graph.name = name or self._graph.model.graph.name

    def embedReplicationFactor(self, replicationFactor: int) -> None:
        self._graph.model.metadata_props.add(key="__replicationFactor", value=str(replicationFactor))

    def getModelProto(self) -> bytes:
        return self._graph.serialise()

    def saveModelProto(self, filename: str | os.PathLike[str]) -> None:
        with replacing(filename) as file:
            file.write(self.getModelProto())

    def saveInitializersExternally(self, ids: Iterable[str], filename: str | os.PathLike[str]) -> None:
        _model_io.save_externally(self._graph.model, ids, filename)
