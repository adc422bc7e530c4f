"""The types of a graph's tensors, worked out node by node as it is built."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping

import onnx
from onnx import TensorProto, helper

from ipusim import _arrays
from ipusim._errors import Error, check, create
from ipusim._library import Pointer, encode, ffi, lib

from . import _data_types

# A larger constant is not a shape or a list of axes, so its type is enough.
_MAX_SETTING_ELEMS = 4096

_LOSSES = {"IdentityLoss", "L1", "Nll"}
_LIKE_FIRST_INPUT = {
    *("BatchNormalization", "CopyVarUpdate", "Detach", "DynamicAdd", "DynamicUpdate", "DynamicZero", "Expm1"),
    *(
        "Gelu",
        "GeluErf",
        "GroupNormalization",
        "Log1p",
        "NearbyInt",
        "Nop",
        "PrintTensor",
        "Reverse",
        "Round",
    ),
    *("ReplicatedAllReduce", "Scale", "ShapedDropout", "Swish", "TensorRemap"),
}


def _is_setting(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= _MAX_SETTING_ELEMS and tensor.data_location != TensorProto.EXTERNAL


class TensorTypes:
    """Asks the importer, and failing that ONNX. What neither can tell is left for a session to report."""

    def __init__(self, outer: "TensorTypes | None") -> None:
        self._outer = outer
        self._draft: Pointer = create(
            "ipu_onnx_draft", lib.ipu_onnx_draft_create, outer._draft if outer else ffi.NULL
        )
        self._types: dict[str, onnx.TypeProto] = {}
        self._settings: ChainMap[str, TensorProto] = outer._settings.new_child() if outer else ChainMap()

    def find(self, name: str) -> onnx.TypeProto | None:
        if name in self._types or self._outer is None:
            return self._types.get(name)
        return self._outer.find(name)

    def _feed(self, graph: onnx.GraphProto, opsets: Mapping[str, int] | None = None) -> bool:
        imports = [helper.make_opsetid(*item) for item in (opsets or {"": 1}).items()]
        data = onnx.ModelProto(graph=graph, opset_import=imports).SerializeToString()
        try:
            check(lib.ipu_onnx_draft_add(self._draft, data, len(data)))
        except Error:
            return False
        return True

    def add_input(self, name: str, kind: onnx.TypeProto) -> None:
        self._types[name] = kind
        self._feed(onnx.GraphProto(input=[onnx.ValueInfoProto(name=name, type=kind)]))

    def add_constant(self, name: str, tensor: TensorProto) -> None:
        kind = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        if not _is_setting(tensor):
            self.add_input(name, kind)
            return
        self._types[name] = kind
        graph = onnx.GraphProto(initializer=[tensor])
        graph.initializer[0].name = name
        self._settings[name] = graph.initializer[0]
        self._feed(graph)

    def add_node(
        self, node: onnx.NodeProto, opsets: Mapping[str, int], declared: Mapping[str, onnx.TypeProto]
    ) -> None:
        """`declared` has types that the model states, for where there is nothing better."""
        values = [attribute.t for attribute in node.attribute if attribute.HasField("t")]
        if node.op_type == "Constant" and values and node.output:
            self.add_constant(node.output[0], values[0])
            return
        self._feed(onnx.GraphProto(node=[node]), opsets)
        unknown = self._read_draft(filter(None, node.output))
        if not unknown:
            return
        inferred = (
            self._guess_graphcore(node) if node.domain == "ai.graphcore" else self._ask_onnx(node, opsets[""])
        )
        for name in unknown:
            kind = declared.get(name, inferred.get(name))
            if kind is not None:
                self.add_input(name, kind)

    def _read_draft(self, names: Iterable[str]) -> list[str]:
        """Returns those that it lacks."""
        dtype, rank, dims = ffi.new("ipu_dtype *"), ffi.new("int *"), ffi.new("const int64_t **")
        unknown = []
        for name in names:
            if lib.ipu_onnx_draft_tensor(self._draft, encode(name), dtype, rank, dims):
                number = _data_types.to_onnx(_data_types.data_type(_arrays.DTYPES[dtype[0]]))
                self._types[name] = helper.make_tensor_type_proto(number, list(dims[0][0 : rank[0]]))
            else:
                unknown.append(name)
        return unknown

    def _ask_onnx(self, node: onnx.NodeProto, opset: int) -> dict[str, onnx.TypeProto]:
        graph = onnx.GraphProto(node=[node])
        for name in set(filter(None, node.input)):
            graph.input.add(name=name, type=self.find(name))
            if name in self._settings:
                graph.initializer.append(self._settings[name])
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
        try:
            model = onnx.shape_inference.infer_shapes(
                onnx.ModelProto(ir_version=4, graph=graph, opset_import=imports)
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
            return {}
        return {info.name: info.type for info in model.graph.value_info}

    def _guess_graphcore(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        """ONNX knows nothing of these ops. Most keep their first input's type."""
        inputs = [self.find(name) or onnx.TypeProto() for name in node.input]
        if not inputs or not node.output or node.op_type not in _LIKE_FIRST_INPUT | _LOSSES:
            return {}
        result = onnx.TypeProto()
        result.CopyFrom(inputs[-1 if node.op_type == "Nll" else 0])
        result.tensor_type.elem_type = inputs[0].tensor_type.elem_type
        if node.op_type in _LOSSES and all(item.s != b"None" for item in node.attribute):
            result = helper.make_tensor_type_proto(result.tensor_type.elem_type, [])
        return {node.output[0]: result}
