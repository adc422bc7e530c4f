"""Printing what the PrintTensor ops of a model send to the host."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import onnx

from ipusim._printing import FLOAT_FORMATS, Printer
from ipusim._session import Session, Stream

# As the importer names the streams: it ends with the tensor's shape and the node's output.
_STREAM = re.compile(r"(Gradient___)?Print___\d+___(\[[\d,]*\])___(.*)", re.DOTALL)


def _print_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        if node.op_type == "PrintTensor":
            yield node
        for attribute in node.attribute:
            yield from _print_nodes(attribute.g.node)


def _printer(node: onnx.NodeProto, stream: Stream, shape: list[int], is_gradient: bool) -> Printer:
    given: dict[str, Any] = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    title = given.get("title", b"").decode(errors="replace")
    if is_gradient:
        title = f"{title}_gradient" if title else f"Gradient___{node.input[0]}"
    return Printer(
        title or node.input[0],
        stream.dtype,
        tuple(shape),
        given.get("summariseThreshold", 1000),
        given.get("edgeItems", 3),
        given.get("maxLineWidth", 75),
        given.get("digits", 8),
        FLOAT_FORMATS[given.get("floatFormat", 0)],
        chr(given.get("separator", ord(" "))),
        chr(given.get("openBracket", ord("["))) + chr(given.get("closeBracket", ord("]"))),
    )


def connect_printers(session: Session, model: onnx.ModelProto) -> None:
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    nodes = {node.output[0]: node for body in bodies for node in _print_nodes(body)}
    for stream in session.streams.values():
        found = _STREAM.fullmatch(stream.name)
        if stream.is_output and found and found[3] in nodes:
            printer = _printer(nodes[found[3]], stream, json.loads(found[2]), bool(found[1]))
            session.listen(stream, lambda _replica, item, p=printer: p(item.reshape(p.shape)))  # type: ignore[misc]
