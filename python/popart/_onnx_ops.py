"""The methods of aiOnnx and aiOnnxMl, from the schemas in the onnx package."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from ipusim._errors import Error

from . import _data_types, _opset, _window_checks
from ._opset import ANY_COUNT, ARGS, DEBUG_CONTEXT, NUM_OUTPUTS, REQUIRED, Call, Op, Param

OPSETS = range(6, 12)

_KEYWORDS = ("And", "If", "Not", "Or", "Xor")
_LEFT_OUT = ("auto_pad", "consumed_inputs", "sparse_value")
_VARIADIC = 2**31 - 1
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "FLOAT": _opset.real,
    "FLOATS": _opset.reals,
    "GRAPH": _opset.subgraph,
    "INT": _opset.integer,
    "INTS": _opset.integers,
    "STRING": _opset.text,
    "STRINGS": _opset.texts,
    "TENSOR": np.asarray,
}


def onnx_type_number(name: Any) -> int:
    return _data_types.to_onnx(_data_types.data_type(name))


def _refuse_sparse(call: Call) -> None:
    if call.attributes.pop("is_value_sparse", False):
        raise Error("Attributes of type `sparse_tensor' are currently not supported.")


_CHECKS = {
    "AveragePool": _window_checks.check_pool,
    "Constant": _refuse_sparse,
    "Conv": _window_checks.check_conv,
    "MaxPool": _window_checks.check_pool,
    "Pad": _window_checks.check_pad,
}


def _param(schema: OpSchema, attribute: OpSchema.Attribute) -> Param:
    name, kind = attribute.name, str(attribute.type).rpartition(".")[2]
    convert = onnx_type_number if (schema.name, name) == ("Cast", "to") else _CONVERSIONS[kind]
    if attribute.required or kind == "TENSOR":
        return Param(name, convert, REQUIRED)
    if schema.name.startswith("Reduce") and name == "axes":
        return Param(name, convert, None)
    if kind.endswith("S"):
        return Param(name, convert, [], omits_default=True)
    if not attribute.default_value.type:
        return Param(name, convert, None)
    default = convert(onnx.helper.get_attribute_value(attribute.default_value))
    return Param(name, convert, default, omits_default=kind != "INT")


def _op(schema: OpSchema) -> Op:
    """The vendor's order: inputs, the number of outputs, then required and other attributes, each by name."""
    params = [_param(schema, item) for name, item in schema.attributes.items() if name not in _LEFT_OUT]
    params.sort(key=lambda param: (param.default is not REQUIRED, param.name))
    if "sparse_value" in schema.attributes:
        params.append(Param("is_value_sparse", _opset.integer, 0))
    first = [ARGS] * (schema.max_input > 0) + [NUM_OUTPUTS] * (schema.min_output != schema.max_output)
    # The vendor's methods lack auto_pad, so it cannot take the position of another argument.
    last = [_param(schema, item) for name, item in schema.attributes.items() if name == "auto_pad"]
    optional = OpSchema.FormalParameterOption.Optional
    blank = {index for index, item in enumerate(schema.inputs) if item.option == optional}
    return Op(
        schema.name,
        [*first, *params, DEBUG_CONTEXT, *last],
        (schema.min_input, ANY_COUNT if schema.max_input == _VARIADIC else schema.max_input),
        (schema.min_output, ANY_COUNT if schema.max_output == _VARIADIC else schema.max_output),
        _CHECKS.get(schema.name),
        blank_inputs=frozenset({1, 2} if schema.name == "Resize" and schema.max_input > 2 else blank),
    )


@functools.cache
def schemas(domain: str, version: int) -> dict[str, OpSchema]:
    known = (s for s in onnx.defs.get_all_schemas_with_history() if s.domain == domain)
    return {s.name: s for s in sorted(known, key=lambda s: s.since_version) if s.since_version <= version}


@functools.cache
def ops(domain: str, version: int) -> dict[str, Op]:
    return {
        ("logical_" * (name in _KEYWORDS) + name).lower(): _op(schema)
        for name, schema in schemas(domain, version).items()
    }
