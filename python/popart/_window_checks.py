"""The faults in windows and padding that PopART reports while a model is being built."""

from collections.abc import Sequence

from ipusim._errors import Error

from ._opset import Call


def _listed(numbers: Sequence[int]) -> str:
    return f"[{' '.join(map(str, numbers))}]"


def _check_window(call: Call, kernel: Sequence[int]) -> None:
    shape = call.graph.shape(call.inputs[0])
    if not shape:
        return
    rank = len(shape) - 2
    if rank < 1:
        raise Error("Input tensor has no spatial dimensions")
    lists = {
        name: call.attributes.get(name) or [1] * rank for name in ("strides", "dilations", "inDilations")
    }
    pads = call.attributes.get("pads") or [0] * 2 * rank
    for name, values in lists.items():
        if len(values) != rank:
            raise Error(f"Length of {name} vector {len(values)} != number of spatial dimensions {rank}")
    if len(pads) != 2 * rank:
        raise Error(
            f"Padding vector (length {len(pads)}) does not have 2 values for each spatial dimension {rank}"
        )
    if len(kernel) != rank or min(lists["strides"]) < 1 or 0 in shape:
        return
    extents = []
    for axis, (stride, dilation, spread) in enumerate(zip(*lists.values(), strict=True)):
        padded = (shape[axis + 2] - 1) * spread + 1 + pads[axis] + pads[axis + rank]
        extents.append((padded - (kernel[axis] - 1) * dilation - 1) // stride + 1)
    if min(extents) < 0:
        raise Error(
            f"Window parameter values combine to give invalid spatial output shape: {_listed(extents)}"
        )


def check_pool(call: Call) -> None:
    _check_window(call, call.attributes["kernel_shape"])


def check_conv(call: Call) -> None:
    weights = call.graph.shape(call.inputs[1]) or []
    stated = call.attributes.get("kernel_shape")
    if weights and stated and stated != weights[2:]:
        raise Error(
            f"kernel_shape, {_listed(stated)}, does not match inferred shape from weight input "
            f"'{call.inputs[1]}', {_listed(weights[2:])}"
        )
    _check_window(call, weights[2:])


def check_pad(call: Call) -> None:
    shape, pads = call.graph.shape(call.inputs[0]), call.attributes.get("pads")
    if shape and pads is not None and len(pads) != 2 * len(shape):
        raise Error(
            f"Padding vector (length {len(pads)}) doesn't contain 2 entries per input dimension {len(shape)}"
        )
