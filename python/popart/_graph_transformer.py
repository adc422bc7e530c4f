"""Changing the element types and the initializers of a finished model."""

import os
from collections.abc import Iterable, MutableSequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ipusim._arrays import Array
from ipusim._errors import Error

from . import _model_io

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_TYPE_ATTRIBUTES = ("to", "dtype", "outDataType")
_BATCH_NORM_TRAINING_OUTPUTS = 5


def _read(tensor: TensorProto) -> Array:
    if tensor.data_type != TensorProto.BFLOAT16:
        return _model_io.read_array(tensor)
    bits = TensorProto()  # not every release of onnx reads bfloat16
    bits.CopyFrom(tensor)
    bits.data_type = TensorProto.UINT16
    return (_model_io.read_array(bits).astype(np.uint32) << 16).view(np.float32)


def _converted(array: Array, target: int, clip: bool) -> Array:
    dtype = helper.tensor_dtype_to_np_dtype(target)
    if target == TensorProto.FLOAT16:  # as on an IPU, what is finite stays so
        limit = np.finfo(np.float16).max
        return np.where(np.isinf(array), array, array.clip(-limit, limit)).astype(dtype)
    if array.dtype != np.int64:
        return array.astype(dtype)
    clipped: Array = array.clip(-(2**31), 2**31 - 1)
    if not clip and (clipped != array).any():
        raise Error(
            "In convertINT64TensorToINT32, cannot cast int64 to int32: number is too large. "
            "Pass clip=True to saturate it."
        )
    return clipped.astype(dtype)


def _delete(items: MutableSequence[Any], unwanted: set[str]) -> None:
    for index in reversed([index for index, item in enumerate(items) if item.name in unwanted]):
        del items[index]


class GraphTransformer:
    def __init__(self, modelProtoOrFilename: _model_io.ModelSource) -> None:
        self._model = _model_io.load_to_edit(modelProtoOrFilename)

    def getModelProto(self) -> bytes:
        data: bytes = self._model.SerializeToString()
        return data

    def _convert(self, source: int, target: int, clip: bool = False) -> None:
        graphs = list(_model_io.graphs_of(self._model.graph))
        attributes = [item for graph in graphs for node in graph.node for item in node.attribute]
        tensors = [tensor for graph in graphs for tensor in graph.initializer]
        tensors += [attribute.t for attribute in attributes if attribute.HasField("t")]
        # All are converted before any is stored, so that an error leaves the model whole.
        changes = [(t, _converted(_read(t), target, clip)) for t in tensors if t.data_type == source]
        for tensor, array in changes:
            _model_io.store_array(tensor, array)
        for attribute in attributes:
            if attribute.name in _TYPE_ATTRIBUTES and attribute.i == source:
                attribute.i = target
        for graph in graphs:
            for info in (*graph.input, *graph.output, *graph.value_info):
                if info.type.tensor_type.elem_type == source:
                    info.type.tensor_type.elem_type = target

    def convertFloatsToHalfs(self) -> None:
        self._convert(TensorProto.FLOAT, TensorProto.FLOAT16)

    def convertDoublesToFloats(self) -> None:
        self._convert(TensorProto.DOUBLE, TensorProto.FLOAT)

    def convertDoublesToHalfs(self) -> None:
        self._convert(TensorProto.DOUBLE, TensorProto.FLOAT16)

    def convertBFloats16ToFloat32(self) -> None:
        self._convert(TensorProto.BFLOAT16, TensorProto.FLOAT)

    def convertUINT8ToINT32(self) -> None:
        self._convert(TensorProto.UINT8, TensorProto.INT32)

    def convertUINT16ToINT32(self) -> None:
        self._convert(TensorProto.UINT16, TensorProto.INT32)

    def convertINT8ToINT32(self) -> None:
        self._convert(TensorProto.INT8, TensorProto.INT32)

    def convertINT16ToINT32(self) -> None:
        self._convert(TensorProto.INT16, TensorProto.INT32)

    def convertINT64ToINT32(self, clip: bool = False) -> None:
        self._convert(TensorProto.INT64, TensorProto.INT32, clip)

    def _remove(self, names: set[str]) -> None:
        _delete(self._model.graph.input, names)
        _delete(self._model.graph.initializer, names)

    def convertInitializersToConstants(self, ids: Iterable[str]) -> None:
        """Training then leaves them as they are."""
        graph = self._model.graph
        initializers = {tensor.name: tensor for tensor in graph.initializer}
        names = list(dict.fromkeys(ids))
        for name in names:
            if name not in initializers:
                raise Error(f"TensorId {name} not in the model initalizers")
        for index, name in enumerate(names):
            graph.node.insert(index, helper.make_node("Constant", [], [name], name, value=initializers[name]))
        self._remove(set(names))

    def convertAllFixedPointInitializersToConstants(self) -> None:
        initializers = self._model.graph.initializer
        self.convertInitializersToConstants([t.name for t in initializers if t.data_type not in _FLOATS])

    def removeUnusedInputs(self) -> None:
        graphs = list(_model_io.graphs_of(self._model.graph))
        used = {name for graph in graphs for node in graph.node for name in node.input}
        used.update(info.name for graph in graphs for info in graph.output)
        self._remove({info.name for info in self._model.graph.input} - used)

    def prepareNodesForTraining(self) -> None:
        """Gives each BatchNormalization the outputs that make it use the batch's statistics."""
        for graph in _model_io.graphs_of(self._model.graph):
            for node in graph.node:
                if node.op_type == "BatchNormalization" and node.output:
                    missing = range(len(node.output), _BATCH_NORM_TRAINING_OUTPUTS)
                    node.output.extend([f"{node.op_type}_{node.output[0]}_oi{index}" for index in missing])

    def saveInitializersExternally(self, ids: Iterable[str], filename: str | os.PathLike[str]) -> None:
        _model_io.save_externally(self._model, ids, filename)
