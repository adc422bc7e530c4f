"""The methods of aiGraphcore."""

from collections.abc import Callable
from typing import Any

from ipusim._enums import ReductionType, ScatterReduction
from ipusim._errors import Error
from ipusim._option_types import CommGroup

from . import _window_checks
from ._onnx_ops import onnx_type_number
from ._opset import (
    ANY_COUNT,
    ARGS,
    DEBUG_CONTEXT,
    NUM_OUTPUTS,
    Call,
    Op,
    Param,
    integer,
    integers,
    list_of,
    real,
    reals,
    subgraph,
    text,
    texts,
)

COMM_GROUP_ATTRIBUTE = "__collectiveCommGroup"


def _op(
    op_type: str,
    *params: Param,
    inputs: int | tuple[int, int] = 1,
    outputs: int | tuple[int, int] = 1,
    prepare: Callable[[Call], None] | None = None,
    returns_first: bool = False,
) -> Op:
    """`args` comes first and `debugContext` last, unless the op has them otherwise."""
    names = [param.name for param in params]
    first = [ARGS] * ("args" not in names and inputs != 0)
    return Op(
        op_type,
        [*first, *params, *[DEBUG_CONTEXT] * ("debugContext" not in names)],
        (inputs, inputs) if isinstance(inputs, int) else inputs,
        (outputs, outputs) if isinstance(outputs, int) else outputs,
        prepare,
        returns_first,
    )


def _name_of(kind: type[ReductionType] | type[ScatterReduction]) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if not isinstance(value, kind):
            raise TypeError
        name = "None" if value.name == "NoReduction" else value.name
        return name.lower() if kind is ScatterReduction else name

    return convert


def _comm_group(group: Any) -> list[int]:
    if not isinstance(group, CommGroup):
        raise TypeError
    return [int(group.type), group.replicaGroupSize]


def _axis_or_name(value: Any) -> int | str:
    return value if isinstance(value, str) else integer(value)


def _prepare_init(call: Call) -> None:
    if isinstance(call.attributes["batch_axis"], str):  # the form without that argument
        call.debug_name, call.attributes["batch_axis"] = call.attributes["batch_axis"], -1
    call.attributes["tensor_type"] = 0


def _prepare_call(call: Call) -> None:
    callee = call.attributes["callee"].model.graph
    for kind, count, wanted in (
        ("input", len(call.inputs), len(callee.input)),
        ("output", call.output_count, len(callee.output)),
    ):
        if count != wanted:
            raise Error(
                f"For CallOp '{call.debug_name}', number of {kind}s ({count}) does not match that of the "
                f"callee subgraph ({wanted})"
            )


def _prepare_update(call: Call) -> None:
    if len(call.inputs) != 2:
        raise Error("copyvarupdate should have two args.")
    if call.inputs[0] not in call.graph.initializers:
        raise Error("The first arg of copyvarupdate should be an initalised tensor.")


def _prepare_subsample(call: Call) -> None:
    if 0 in call.attributes["strides"]:
        raise Error(f"Strides invalid. 0 stride at index {call.attributes['strides'].index(0)}")


def _prepare_reshape(call: Call) -> None:
    call.inputs = [call.attributes.pop("args")]
    call.graph.expect(call.inputs[0])


def _sets(**attributes: int) -> Callable[[Call], None]:
    return lambda call: call.attributes.update(attributes)


def _per_conv(name: str, convert: Callable[[Any], Any], attribute: str = "") -> Param:
    return Param(name, convert, [], attribute, omits_default=True)


_WINDOWS = [
    _per_conv(name, list_of(integers)) for name in ("dilations", "inDilations", "pads", "outPads", "strides")
]
_PROPORTIONS = _per_conv("availableMemoryProportions", reals, "__available_memory")
_PARTIALS = _per_conv("partialsTypes", texts, "__partials_type")
_DITHERING = _per_conv("enableConvDithering", integers, "__enable_conv_dithering")


def _prepare_multiconv(call: Call) -> None:
    """Each list of lists is stored flat, with three inputs to a convolution."""
    label, attributes = f"MultiConvOp '{call.debug_name}'", call.attributes
    convs = attributes.pop("args")
    if not convs:
        raise Error(f"{label} has no input tensors. Provide at least one set of inputs")
    if min(map(len, convs)) < 2:
        raise Error(f"Each convolution of {label} must have at least two inputs - data and weights")
    if max(map(len, convs)) > 3:
        raise Error(f"Each convolution of {label} can have at most three inputs - data, weights, and bias")
    for param in (*_WINDOWS, _PROPORTIONS, _PARTIALS, _DITHERING):
        count = len(attributes.get(param.attribute or param.name, convs))
        if count != len(convs):
            raise Error(
                f"For {label}, number of {param.name} parameter sets ({count}) does not match the number of "
                f"input sets ({len(convs)})"
            )
    windows = {param.name: attributes[param.name] for param in _WINDOWS if param.name in attributes}
    for index, inputs in enumerate(convs):
        own = {name: lists[index] for name, lists in windows.items()}
        _window_checks.check_conv(Call(call.graph, inputs, 1, own, call.debug_name))
    attributes.update({name: [item for items in lists for item in items] for name, lists in windows.items()})
    call.inputs = [name for inputs in convs for name in [*inputs, ""][:3]]
    call.output_count = attributes["numConvs"] = len(convs)


_EPSILON = Param("epsilon", real, 1e-5, omits_default=True)
_REDUCTION = Param("reduction", _name_of(ReductionType), ReductionType.Mean)
_SLICES = (Param("axes", integers), Param("sizes", integers))
_NO_OVERLAP = Param("noOverlap", integer, 0)
_COLLECTIVE = (
    Param("collectiveOperator", integer, None, "__collectiveOperator"),
    Param("commGroup", _comm_group, None, COMM_GROUP_ATTRIBUTE),
)
_SCATTER = (
    Param("axis_size", integer),
    Param("axis", integer, -1),
    Param("reduction", _name_of(ScatterReduction), ScatterReduction.Sum),
)
_GROUP_SIZE = Param("group_size", integer, 1)
_INDEX_BROADCAST = Param("enable_index_broadcast", integer, 1)
_ANY = (0, ANY_COUNT)

_UNARY = "BitwiseNot Detach Expm1 Gelu GeluErf Log1p NearbyInt Nop Round Swish"
_BINARY = "Atan2 BitwiseAnd BitwiseOr BitwiseXnor BitwiseXor Fmod Remainder"

OPS = {
    **{op_type.lower(): _op(op_type) for op_type in _UNARY.split()},
    **{op_type.lower(): _op(op_type, inputs=2) for op_type in _BINARY.split()},
    "abort": _op("Abort", Param("args", texts, []), inputs=(0, 1), outputs=0),
    "batchnormalization": _op(
        "BatchNormalization",
        NUM_OUTPUTS,
        _EPSILON,
        Param("momentum", real, 0.9, omits_default=True),
        inputs=5,
        outputs=(1, 5),
        prepare=_sets(unbiased_variance=0),
    ),
    "bucketize": _op("Bucketize", Param("right", integer, 0), inputs=2),
    "call": _op(
        "Call",
        Param("num_outputs", integer, attribute="num_outputs"),
        Param("callee", subgraph),
        inputs=_ANY,
        outputs=_ANY,
        prepare=_prepare_call,
    ),
    "copyvarupdate": _op("CopyVarUpdate", inputs=_ANY, prepare=_prepare_update),
    "ctcbeamsearchdecoder": _op(
        "CtcBeamSearchDecoder",
        Param("blank", integer, 0),
        Param("beam_width", integer, 100),
        Param("top_paths", integer, 1),
        inputs=2,
        outputs=3,
    ),
    "ctcloss": _op(
        "Ctc",
        _REDUCTION,
        Param("blank", integer, 0),
        Param("outDataType", onnx_type_number, "UNDEFINED"),
        Param("zeroInfinity", integer, False),
        inputs=4,
        outputs=2,
        returns_first=True,
    ),
    "depthtospace": _op(
        "DepthToSpace", Param("blocksize", integer), Param("mode", text, "DCR", omits_default=True)
    ),
    "dynamicadd": _op("DynamicAdd", *_SLICES, inputs=3),
    "dynamicslice": _op("DynamicSlice", *_SLICES, _NO_OVERLAP, inputs=(2, 3)),
    "dynamicupdate": _op("DynamicUpdate", *_SLICES, _NO_OVERLAP, inputs=3),
    "dynamiczero": _op("DynamicZero", *_SLICES, inputs=2),
    "groupedgather": _op("GroupedGather", Param("axis", integer, 0), _GROUP_SIZE, inputs=2),
    "groupedscatterreduce": _op("ScatterReduce", *_SCATTER, _GROUP_SIZE, _INDEX_BROADCAST, inputs=(2, 3)),
    "groupnormalization": _op(
        "GroupNormalization", Param("num_groups", integer), _EPSILON, inputs=3, outputs=3
    ),
    "identityloss": _op("IdentityLoss", _REDUCTION),
    "incrementmod": _op("IncrementMod", Param("increment", real), Param("modulus", real)),
    "init": _op(
        "Init",
        Param("shape", integers),
        Param("data_type", integer),
        Param("init_type", integer),
        Param("batch_axis", _axis_or_name, -1),
        inputs=0,
        prepare=_prepare_init,
    ),
    "l1loss": _op("L1", Param("lambda", real), _REDUCTION),
    "lstm": _op(
        "LSTM", Param("outputFullSequence", integer, 1, "output_full_sequence"), inputs=(2, 4), outputs=2
    ),
    "multiconv": _op(
        "MultiConv",
        Param("args", list_of(texts), attribute="args"),
        *_WINDOWS,
        _PROPORTIONS,
        _PARTIALS,
        Param("planType", text, None),
        Param("perConvReservedTiles", integer, None),
        Param("cycleBackOff", real, None),
        _DITHERING,
        inputs=_ANY,
        outputs=_ANY,
        prepare=_prepare_multiconv,
    ),
    "nllloss": _op(
        "Nll",
        _REDUCTION,
        Param("ignoreIndex", integer, None),
        Param("inputIsLogProbability", integer, False),
        inputs=2,
    ),
    "normalize_image": _op("NormalizeImage", Param("scale", real, 1.0), inputs=3),
    "packedDataBlock": _op(
        "PackedDataBlock",
        Param("maxSequenceLengths", integers),
        Param("resultSize", integer),
        Param("callbackBatchSize", integer),
        Param("callback", subgraph),
        inputs=_ANY,
    ),
    "printtensor": _op(
        "PrintTensor",
        Param("print_gradient", integer, 1),
        DEBUG_CONTEXT,
        Param("title", text, ""),
        Param("summariseThreshold", integer, 1000),
        Param("edgeItems", integer, 3),
        Param("maxLineWidth", integer, 75),
        Param("digits", integer, 8),
        Param("floatFormat", integer, 0),
        Param("separator", ord, " "),
        Param("openBracket", ord, "["),
        Param("closeBracket", ord, "]"),
    ),
    "reducemedian": _op(
        "ReduceMedian", Param("axes", integers, None), Param("keepdims", integer, 1), outputs=2
    ),
    "replicatedallreduce": _op("ReplicatedAllReduce", *_COLLECTIVE),
    "replicatedreducescatter": _op("ReplicatedReduceScatter", *_COLLECTIVE, inputs=(1, 2)),
    "reshape": _op(
        "Reshape",
        Param("args", text, attribute="args"),
        Param("shape", integers),
        inputs=0,
        prepare=_prepare_reshape,
    ),
    "reverse": _op("Reverse", Param("dimensions", integers)),
    "scale": _op("Scale", Param("scale", real)),
    "scaledadd": _op("ScaledAdd", Param("scale0", real, 1.0), Param("scale1", real, 1.0), inputs=(2, 4)),
    "scatterreduce": _op(
        "ScatterReduce", *_SCATTER, _INDEX_BROADCAST, inputs=(2, 3), prepare=_sets(group_size=1)
    ),
    "sequenceslice": _op("SequenceSlice", Param("zeroUnused", integer, 0), inputs=5),
    "shapeddropout": _op("ShapedDropout", Param("shape", integers), Param("ratio", real, 0.5)),
    "slice": _op(
        "Slice",
        Param("ends", integers),
        Param("starts", integers),
        Param("axes", integers, [], omits_default=True),
    ),
    "sort": _op(
        "Sort",
        Param("axis", integer, -1),
        Param("descending", integer, 0),
        Param("stable", integer, 0),
        outputs=2,
    ),
    "splinebasis": _op("SplineBasis", Param("degree", integer), inputs=3, outputs=2),
    "splineweighting": _op("SplineWeighting", inputs=4),
    "subsample": _op("Subsample", Param("strides", integers), prepare=_prepare_subsample),
    "tensorremap": _op("TensorRemap", Param("remap_type", integer, 0), inputs=(1, 2)),
}
