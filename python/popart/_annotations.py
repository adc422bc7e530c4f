"""The parts of Builder that put attributes on nodes: on one that exists, or on all those made in a scope."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import onnx
from onnx import AttributeProto

from ipusim._errors import Error
from ipusim._option_types import TensorLocation

from . import _metadata
from ._builder_enums import RecomputeType
from ._graph import Graph, make_attribute
from ._graphcore_ops import COMM_GROUP_ATTRIBUTE

Outputs = str | Iterable[str]  # all those of one node

_IPU = "__ipu_number"
_STAGE = "__pipeline_stage"
_PHASE = "__execution_phase"
RECOMPUTE_ATTRIBUTE = "__recompute_output_in_backward_pass"
_PARTIALS = "__partials_type"
_MEMORY = "__available_memory"
_OUTLINE = "__outline"
_SERIAL_MODES = ("input_channels", "reducing_dim", "output_channels")


class _Scope(AbstractContextManager[None]):
    """Can be entered again, even while it is open."""

    def __init__(self, graph: Graph, name: str, value: Any) -> None:
        self._graph, self._name, self._value = graph, name, value
        self._outer: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        self._outer.append(self._graph.scoped_attributes)
        self._graph.scoped_attributes = {**self._outer[-1], self._name: self._value}

    def __exit__(self, *_exception: object) -> None:
        self._graph.scoped_attributes = self._outer.pop()


class _NameScope(AbstractContextManager[None]):
    def __init__(self, graph: Graph, name: str) -> None:
        self._graph, self._name = graph, name

    def __enter__(self) -> None:
        self._graph.name_scopes.append(self._name)

    def __exit__(self, *_exception: object) -> None:
        self._graph.name_scopes.pop()


class NodeAttributes:
    _graph: Graph

    def _find(self, name: str, outputs: Outputs) -> AttributeProto | None:
        return next((item for item in self._graph.node(outputs).attribute if item.name == name), None)

    def _value(self, name: str, outputs: Outputs, kind: int, description: str) -> Any:
        attribute = self._find(name, outputs)
        if attribute is None:
            raise Error(f"Node does not have an attribute {name}.")
        if attribute.type != kind:
            raise Error(f"Attribute {name} is not {description}.")
        return onnx.helper.get_attribute_value(attribute)

    def addNodeAttribute(self, attributeName: str, attributeValue: Any, nodeOutputNames: Outputs) -> None:
        if self.nodeHasAttribute(attributeName, nodeOutputNames):
            raise Error(f"Node already has attribute {attributeName}.")
        value = attributeValue.tolist() if hasattr(attributeValue, "tolist") else attributeValue
        self._graph.node(nodeOutputNames).attribute.append(make_attribute(attributeName, value))

    def removeNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> None:
        attribute = self._find(attributeName, nodeOutputNames)
        if attribute is None:
            raise Error(f"Cannot remove attribute {attributeName} as it does not exist.")
        self._graph.node(nodeOutputNames).attribute.remove(attribute)

    def nodeHasAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> bool:
        return self._find(attributeName, nodeOutputNames) is not None

    def getAllNodeAttributeNames(self, nodeOutputNames: Outputs) -> list[str]:
        return [attribute.name for attribute in self._graph.node(nodeOutputNames).attribute]

    def getInt64NodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> int:
        return int(self._value(attributeName, nodeOutputNames, AttributeProto.INT, "an integer"))

    def getInt64VectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[int]:
        return list(self._value(attributeName, nodeOutputNames, AttributeProto.INTS, "an integer vector"))

    def getFloatNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> float:
        return float(self._value(attributeName, nodeOutputNames, AttributeProto.FLOAT, "a float"))

    def getFloatVectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[float]:
        return list(self._value(attributeName, nodeOutputNames, AttributeProto.FLOATS, "a float vector"))

    def getStringNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> str:
        return str(self._value(attributeName, nodeOutputNames, AttributeProto.STRING, "a string"), "utf-8")

    def getStringVectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[str]:
        items = self._value(attributeName, nodeOutputNames, AttributeProto.STRINGS, "a string vector")
        return [item.decode() for item in items]


class Annotations(NodeAttributes):
    """A method that takes `nodeOutputNames` and `value` returns a scope when it is given only the value."""

    def _annotate(self, name: str, outputs: Any, value: Any, encode: Any = operator.index) -> Any:
        if outputs is None or not isinstance(outputs, str | set | frozenset | list | tuple):
            return _Scope(self._graph, name, encode(value if outputs is None else outputs))
        self.addNodeAttribute(name, encode(value), outputs)
        return None

    def _in_scope(self, name: str, label: str) -> int:
        if name not in self._graph.scoped_attributes:
            raise Error(f"{label} not set in current scope.")
        return int(self._graph.scoped_attributes[name])

    def nameScope(self, name: str) -> AbstractContextManager[None]:
        return _NameScope(self._graph, name)

    def getNameScope(self, name: str = "") -> str:
        return self._graph.scoped(name)

    def virtualGraph(self, nodeOutputNames: Outputs | int | None = None, value: int = 0) -> Any:
        return self._annotate(_IPU, nodeOutputNames, value)

    def hasVirtualGraph(self) -> bool:
        return _IPU in self._graph.scoped_attributes

    def getVirtualGraph(self, nodeOutputNames: Outputs | None = None) -> int:
        if nodeOutputNames is None:
            return self._in_scope(_IPU, "Virtual graph")
        return self.getInt64NodeAttribute(_IPU, nodeOutputNames)

    def pipelineStage(self, nodeOutputNames: Outputs | int | None = None, value: int = 0) -> Any:
        return self._annotate(_STAGE, nodeOutputNames, value)

    def hasPipelineStage(self) -> bool:
        return _STAGE in self._graph.scoped_attributes

    def getPipelineStage(self) -> int:
        return self._in_scope(_STAGE, "Pipeline stage")

    def executionPhase(self, nodeOutputNames: Outputs | int | None = None, value: int = 0) -> Any:
        return self._annotate(_PHASE, nodeOutputNames, value)

    def hasExecutionPhase(self) -> bool:
        return _PHASE in self._graph.scoped_attributes

    def getExecutionPhase(self) -> int:
        return self._in_scope(_PHASE, "Execution phase")

    def recomputeOutput(
        self,
        nodeOutputNames: Outputs | RecomputeType | None = None,
        value: RecomputeType = RecomputeType.Undefined,
    ) -> Any:
        return self._annotate(RECOMPUTE_ATTRIBUTE, nodeOutputNames, value, int)

    def recomputeOutputInBackwardPass(
        self,
        nodeOutputName: Outputs = (),
        value: RecomputeType = RecomputeType.Recompute,
        *,
        nodeOutputNames: Outputs = (),
    ) -> None:
        self.addNodeAttribute(RECOMPUTE_ATTRIBUTE, int(value), nodeOutputName or nodeOutputNames)

    def getRecomputeOutputInBackwardPass(
        self, nodeOutputName: Outputs = (), *, nodeOutputNames: Outputs = ()
    ) -> bool:
        return bool(self.getInt64NodeAttribute(RECOMPUTE_ATTRIBUTE, nodeOutputName or nodeOutputNames))

    def outputTensorLocation(
        self, nodeOutputNames: Outputs | TensorLocation | None = None, value: TensorLocation | None = None
    ) -> Any:
        location = value or TensorLocation()
        return self._annotate(
            _metadata.LOCATION_ATTRIBUTE, nodeOutputNames, location, _metadata.location_numbers
        )

    def schedulePriority(self, value: float) -> AbstractContextManager[None]:
        return _Scope(self._graph, "__schedule_priority", float(value))

    def commGroup(self, type: int = 0, groupSize: int = 0) -> AbstractContextManager[None]:
        return _Scope(self._graph, COMM_GROUP_ATTRIBUTE, [int(type), int(groupSize)])

    @contextmanager
    def outlineAttributes(self, attributes: Mapping[str, object]) -> Iterator[None]:
        outer = self._graph.scoped_attributes.get(_OUTLINE, [])
        pairs = {
            **{str(k): str(v) for k, v in attributes.items()},
            **dict(zip(outer[::2], outer[1::2], strict=True)),
        }
        with _Scope(self._graph, _OUTLINE, [word for pair in sorted(pairs.items()) for word in pair]):
            yield

    def excludePatterns(self, nodeOutputName: str, patternNames: Sequence[str]) -> None:
        self.addNodeAttribute("__exclude_patterns", list(patternNames), nodeOutputName)

    def setInplacePreferences(self, nodeOutputName: str, prefs: Mapping[str, float]) -> None:
        names = sorted(prefs)
        self.addNodeAttribute("__inplace_op_names", names, nodeOutputName)
        self.addNodeAttribute(
            "__inplace_op_priorities", [float(prefs[name]) for name in names], nodeOutputName
        )

    def setPartialsType(self, nodeOutputName: str, partialsType: str) -> None:
        op_type = self._graph.node(nodeOutputName).op_type
        if op_type not in ("Conv", "MatMul"):
            raise Error(
                f"Builder::setPartialsType should only be called on operators: Conv, MatMul; "
                f"but was given: {op_type}"
            )
        self.addNodeAttribute(_PARTIALS, partialsType, nodeOutputName)

    def getPartialsType(self, nodeOutputName: str) -> str:
        is_set = self.nodeHasAttribute(_PARTIALS, nodeOutputName)
        return self.getStringNodeAttribute(_PARTIALS, nodeOutputName) if is_set else "FLOAT"

    def setAvailableMemoryProportion(
        self,
        nodeOutputName: Outputs = (),
        availableMemoryProportion: float = 0,
        *,
        nodeOutputNames: Outputs = (),
    ) -> None:
        outputs = nodeOutputName or nodeOutputNames
        if not 0 < availableMemoryProportion <= 1:
            raise Error("availableMemoryProportion must be in (0,1]")
        if self.nodeHasAttribute(_MEMORY, outputs):
            self.removeNodeAttribute(_MEMORY, outputs)
        self.addNodeAttribute(_MEMORY, float(availableMemoryProportion), outputs)

    def setEnableConvDithering(self, nodeOutputName: str, enableConvDithering: int) -> None:
        if enableConvDithering not in (0, 1):
            raise Error("enableConvDithering must be a bool value")
        op_type = self._graph.node(nodeOutputName).op_type
        if op_type != "Conv":
            raise Error(
                f"Builder::setEnableConvDithering should only be called on convolutions "
                f"but was given: {op_type}"
            )
        self.addNodeAttribute("__enable_conv_dithering", int(enableConvDithering), nodeOutputName)

    def setSerializeMatMul(
        self, nodeOutputName: Outputs, mode: str, factor: int = 0, keep_precision: bool = False
    ) -> None:
        if mode == "none":
            return
        if mode not in _SERIAL_MODES:
            modes = ", ".join(map(repr, _SERIAL_MODES))
            raise Error(
                f"Unsupported mat mul serialization mode '{mode}'. Supported modes are {modes} or 'none'"
            )
        for name, value in (
            ("mode", mode),
            ("factor", operator.index(factor)),
            ("precision", int(keep_precision)),
        ):
            self.addNodeAttribute(f"__serialize_matmul_{name}", value, nodeOutputName)
