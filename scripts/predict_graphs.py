"""A few lines over the C graph API, for scripts that estimate small programs."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ipusim._errors import check, create
from ipusim._library import Pointer, encode, ffi, lib
from ipusim._options import Options

DTYPES = {
    "byte": lib.IPU_UINT8,
    "float": lib.IPU_FLOAT32,
    "half": lib.IPU_FLOAT16,
    "int": lib.IPU_INT32,
    "quarter": lib.IPU_FLOAT8_143,
}

Layer = Callable[..., Pointer]  # from a Graph and its operands to its result


def shape_of(value: Pointer) -> list[int]:
    return [lib.ipu_value_dims(value)[axis] for axis in range(lib.ipu_value_rank(value))]


def options_for(target: Mapping[str, object], **options: object) -> Options:
    """`target` has the keys of a target file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "target.json")
        path.write_text(json.dumps(target))
        return Options({"device": "sim", "target": path, "allow_oom": True, **options})


def estimate(module: Pointer, options: Options) -> dict[str, Any]:
    """The profile's JSON."""
    with create("ipu_profile", lib.ipu_estimate, module, options.handle) as profile:
        summary: dict[str, Any] = json.loads(ffi.string(lib.ipu_profile_json(profile)))
    return summary


class Graph:
    def __init__(self, handle: Pointer) -> None:
        self.handle = handle

    def apply(self, op: str, *inputs: Pointer, **attrs: int | Sequence[int]) -> Pointer:
        lists = [list(value) if isinstance(value, Sequence) else [value] for value in attrs.values()]
        fields = [
            {
                "name": ffi.new("char[]", encode(name)),
                "ints": ffi.new("int64_t[]", [*ints, 0]),
                "count": len(ints),
            }
            for name, ints in zip(attrs, lists, strict=True)
        ]
        return lib.ipu_apply(self.handle, encode(op), len(inputs), inputs, len(fields), fields)

    def scalar(self, value: float) -> Pointer:
        return lib.ipu_constant(self.handle, lib.IPU_FLOAT32, 0, ffi.NULL, ffi.new("float *", value))


class Program(Graph):
    """A module and its main graph. Operands are variables, so they start in the layout that suits them."""

    def __init__(self) -> None:
        self.module = create("ipu_module", lib.ipu_module_create_editable)
        super().__init__(lib.ipu_module_main(self.module))

    def check(self) -> None:
        check(lib.ipu_module_check(self.module))

    def variable(self, name: str, dtype: str, shape: Sequence[int]) -> Pointer:
        return lib.ipu_variable(self.handle, encode(name), DTYPES[dtype], len(shape), shape, ffi.NULL)

    def write(self, variable: Pointer, value: Pointer) -> None:
        lib.ipu_write(self.handle, variable, value)

    def output(self, *values: Pointer) -> None:
        for index, value in enumerate(values):
            lib.ipu_host_store(self.handle, encode(f"output {index}"), value)

    def _call(self, graph: Pointer, arguments: Sequence[Pointer]) -> list[Pointer]:
        count = 0
        while lib.ipu_graph_result(graph, count):
            count += 1
        results = ffi.new("ipu_value *[]", count)
        lib.ipu_call(self.handle, graph, arguments, results)
        self.check()
        return list(results)

    def differentiate(
        self, layer: Layer, operands: Sequence[Pointer], wanted: Sequence[int]
    ) -> tuple[Pointer, list[Pointer]]:
        """The layer's result, and the gradients of the `wanted` operands."""
        if not wanted:
            return layer(self, *operands), []
        self.check()
        forward = lib.ipu_module_add_graph(self.module, b"layer")
        parameters = [
            lib.ipu_graph_add_parameter(forward, lib.ipu_value_dtype(x), lib.ipu_value_rank(x), shape_of(x))
            for x in operands
        ]
        result = layer(Graph(forward), *parameters)
        lib.ipu_graph_add_result(forward, result)
        required = [parameters[index] for index in wanted]
        gradient = lib.ipu_differentiate(forward, 1, [result], len(required), required, 0, ffi.NULL)
        self.check()
        shape = shape_of(result)
        dy = lib.ipu_host_load(self.handle, b"dy", lib.ipu_value_dtype(result), len(shape), shape)
        results = self._call(forward, operands)
        known = dict(zip(parameters, operands, strict=True))
        known |= {lib.ipu_graph_result(forward, index): value for index, value in enumerate(results)}
        arguments: list[Pointer] = []
        is_gradient = ffi.new("bool *")
        while value := lib.ipu_gradient_input(gradient, len(arguments), is_gradient):
            arguments.append(dy if is_gradient[0] else known[value])
        return results[0], self._call(lib.ipu_gradient_backward(gradient), arguments)

    def estimate(self, target: Mapping[str, object], **options: object) -> dict[str, Any]:
        return estimate(self.module, options_for(target, **options))
