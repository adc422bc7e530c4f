"""The ONNX graph that a Builder writes: its names, nodes and scopes."""

import numbers
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper

from ipusim._errors import Error, suggestion

from ._model_io import store_array
from ._tensor_types import TensorTypes

DEFAULT_OPSET = 10
_IR_VERSION = 4
_MAX_NAMES_SHOWN = 20


def shown(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_MAX_NAMES_SHOWN] + ["..."] * (len(listed) > _MAX_NAMES_SHOWN))


def make_attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, np.ndarray):
        attribute = AttributeProto(name=name, type=AttributeProto.TENSOR)
        store_array(attribute.t, value)
        attribute.t.name = name
        return attribute
    if isinstance(value, Graph):
        return AttributeProto(name=name, type=AttributeProto.GRAPH, g=value.model.graph)
    if isinstance(value, list | tuple) and not value:
        return AttributeProto(name=name, type=AttributeProto.INTS)
    items = value if isinstance(value, list | tuple) else [value]
    if not any(all(isinstance(item, kind) for item in items) for kind in (numbers.Real, str | bytes)):
        raise Error(f"Invalid type provided in attribute '{name}': {value!r}")
    return helper.make_attribute(name, value)


def _users_line() -> str:
    """In the form that the importer reads from a node's doc string."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "popart":
        frame = frame.f_back
    file = frame.f_code.co_filename.encode("utf-8", "replace").decode()
    return f"Added at {file}:{frame.f_lineno}"


class Graph:
    def __init__(self, parent: "Graph | None" = None, model: onnx.ModelProto | None = None) -> None:
        self.parent = parent
        self._root: Graph = parent._root if parent else self
        self._serials: Counter[str] = Counter()  # only the root's are used
        if model is None:
            model = onnx.ModelProto(ir_version=_IR_VERSION)
            model.graph.name = f"BuilderGraph_{self._next_serial('graph')}"
        self.model = model
        self.name_scopes: list[str] = []
        self.scoped_attributes: dict[str, Any] = {}
        self.opsets = {
            "" if item.domain == "ai.onnx" else item.domain: item.version for item in model.opset_import
        }
        self._inner_opsets: dict[str, int] = {}
        graph = model.graph
        self.initializers = {tensor.name for tensor in graph.initializer}
        self._nodes: dict[frozenset[str], onnx.NodeProto] = {
            frozenset(node.output): node for node in graph.node
        }
        self._names = self.initializers.union((info.name for info in graph.input), *self._nodes)
        self._inner_names: set[str] = set()
        self._suffixes: Counter[str] = Counter()
        self._types: TensorTypes | None = None

    def _next_serial(self, kind: str) -> int:
        self._root._serials[kind] += 1
        return self._root._serials[kind] - 1

    def _lineage(self) -> Iterator["Graph"]:
        graph: Graph | None = self
        while graph:
            yield graph
            graph = graph.parent

    @property
    def types(self) -> TensorTypes:
        """A loaded model is not looked into until this is needed."""
        if self._types is None:
            self._types = TensorTypes(self.parent.types if self.parent else None)
            graph = self.model.graph
            for tensor in graph.initializer:
                self._types.add_constant(tensor.name, tensor)
            for info in graph.input:
                if info.name not in self.initializers:
                    self._types.add_input(info.name, info.type)
            declared = {info.name: info.type for info in (*graph.value_info, *graph.output)}
            for node in graph.node:
                self._types.add_node(node, {"": DEFAULT_OPSET, **self.opsets}, declared)
        return self._types

    def has(self, name: str) -> bool:
        return any(name in graph._names for graph in self._lineage())

    def expect(self, name: str) -> None:
        if not self.has(name):
            names = sorted(set().union(*(graph._names for graph in self._lineage())))
            known = f"valid tensors are {shown(names)}" if names else "there are no valid tensors yet"
            raise Error(f"Unknown tensor '{name}' ({known}).{suggestion(name, names)}")

    def shape(self, name: str) -> list[int] | None:
        """A symbolic extent counts as 0."""
        kind = self.types.find(name)
        if kind is None or not kind.tensor_type.HasField("shape"):
            return None
        return [dim.dim_value for dim in kind.tensor_type.shape.dim]

    def scoped(self, name: str) -> str:
        return "/".join([*self.name_scopes, name])

    def new_name(self, stem: str) -> str:
        """Unlike any in this graph, around it or inside it."""
        name = base = self.scoped(stem)
        while name in self._inner_names or self.has(name):
            self._suffixes[base] += 1
            name = f"{base}/{self._suffixes[base]}"
        self._names.add(name)
        for graph in self._lineage():
            graph._inner_names.add(name)
        return name

    def add_input(self, stem: str, kind: onnx.TypeProto | None) -> str:
        types, name = self.types, self.new_name(stem)
        self.model.graph.input.add(name=name, type=kind)
        if kind is not None:
            types.add_input(name, kind)
        return name

    def add_initializer(self, stem: str, value: Any) -> str:
        types, initializers = self.types, self.model.graph.initializer
        tensor = initializers.add()
        try:
            store_array(tensor, value)
        except Error:
            del initializers[-1]
            raise
        tensor.name = name = self.new_name(stem)
        self.initializers.add(name)
        types.add_constant(name, tensor)
        self.model.graph.input.add(name=name, type=types.find(name))
        return name

    def add_output(self, name: str) -> None:
        self.model.graph.output.add(name=name, type=self.types.find(name))

    def _require_opset(self, domain: str, version: int) -> None:
        if domain not in self.opsets:
            self.opsets[domain] = version
            self.model.opset_import.add(domain=domain, version=version)
            for graph in self._lineage():
                graph._inner_opsets.setdefault(domain, version)
        elif self.opsets[domain] != version:
            raise Error(
                f"Invalid opset {version} used to add an operation. Opset for domain {domain or 'ai.onnx'} "
                f"already defined as {self.opsets[domain]}"
            )

    def add_node(
        self,
        op: tuple[str, int, str],
        inputs: Sequence[str],
        output_count: int,
        attributes: Mapping[str, Any],
        debug_name: str,
    ) -> list[str]:
        """`op` is the domain, its opset and the op's type."""
        domain, version, op_type = op
        for name in filter(None, inputs):
            self.expect(name)
        everything = {**self.scoped_attributes, **attributes, "__debug_info_id": self._next_serial("node")}
        made = [make_attribute(name, value) for name, value in everything.items()]
        self._require_opset(domain, version)
        types = self.types
        outputs = [self.new_name(f"{op_type}:{index}") for index in range(output_count)]
        node = self.model.graph.node.add(
            op_type=op_type, input=inputs, output=outputs, attribute=made, doc_string=_users_line()
        )
        if domain:
            node.domain = domain
        if debug_name or self.name_scopes:
            node.name = self.scoped(debug_name or op_type)
        self._nodes[frozenset(outputs)] = node
        types.add_node(node, {"": DEFAULT_OPSET, **self.opsets}, {})
        for name in outputs:
            self.model.graph.value_info.add(name=name, type=types.find(name))
        return outputs

    def node(self, outputs: str | Iterable[str]) -> onnx.NodeProto:
        names = frozenset([outputs] if isinstance(outputs, str) else outputs)
        if names not in self._nodes:
            raise Error(
                f"Could not find a node with outputs {' ,'.join(sorted(names))}. "
                "Must specify all outputs of a node"
            )
        return self._nodes[names]

    def serialise(self) -> bytes:
        """With the opsets that only subgraphs use, and at least one in all."""
        wanted = self._inner_opsets or self.opsets or {"": DEFAULT_OPSET}
        imports = self.model.opset_import
        own_count = len(imports)
        imports.extend(helper.make_opsetid(*item) for item in wanted.items() if item[0] not in self.opsets)
        try:
            data: bytes = self.model.SerializeToString()
        finally:
            del imports[own_count:]
        return data
