"""An ONNX model, as the C importer reads it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from . import _arrays
from ._arrays import Array
from ._errors import check, create
from ._library import Pointer, decode, encode, ffi, lib
from ._options import Options


class Model:
    """Imports for any number of input shapes. Use from one thread at a time."""

    def __init__(self, source: bytes | Path) -> None:
        self._source = source
        handle = self._open()
        self.inputs = [
            decode(lib.ipu_onnx_input_name(handle, i)) for i in range(lib.ipu_onnx_input_count(handle))
        ]
        self.outputs = [
            decode(lib.ipu_onnx_output_name(handle, i)) for i in range(lib.ipu_onnx_output_count(handle))
        ]
        self.fixed_inputs = {
            name for i, name in enumerate(self.inputs) if lib.ipu_onnx_input_decides_shape(handle, i)
        }
        self._unused_handle: Pointer | None = handle

    def _open(self) -> Pointer:
        if isinstance(self._source, Path):
            return create("ipu_onnx", lib.ipu_onnx_open, encode(os.fspath(self._source)))
        return create("ipu_onnx", lib.ipu_onnx_parse, self._source, len(self._source), ffi.NULL)

    def _take_handle(self) -> Pointer:
        """Shapes stay bound in a handle, and it holds the weights, so each one serves one import."""
        handle, self._unused_handle = self._unused_handle, None
        return self._open() if handle is None else handle

    @contextmanager
    def module(self, tensors: Mapping[str, Array], options: Options) -> Iterator[Pointer]:
        """The model as an ipu_module, for inputs like these."""
        with self._take_handle() as handle:
            for name, tensor in tensors.items():
                dtype, rank, dims, data = _arrays.to_c(tensor)
                if name in self.fixed_inputs:
                    check(lib.ipu_onnx_fix_input(handle, encode(name), dtype, rank, dims, data))
                else:
                    check(lib.ipu_onnx_match_array(handle, encode(name), options.batches, rank, dims))
            with create("ipu_module", lib.ipu_onnx_import, handle) as module:
                yield module
