"""Which ops a session can import."""

import itertools
from dataclasses import dataclass

from ipusim._library import decode, lib

from . import _onnx_ops


@dataclass(frozen=True, order=True)
class OperatorIdentifier:
    domain: str
    type: str
    version: int


def _supported() -> list[tuple[str, str]]:
    """Domains and types."""
    names = map(decode, itertools.takewhile(bool, map(lib.ipu_onnx_supported_op, itertools.count())))
    return [name.rpartition(".")[::2] for name in names]


def _onnx_ops_in(opset: int) -> set[OperatorIdentifier]:
    return {
        OperatorIdentifier("ai.onnx", s.name, s.since_version) for s in _onnx_ops.schemas("", opset).values()
    }


def getSupportedOperations(includeInternal: bool) -> list[OperatorIdentifier]:
    """There are no internal ops to include."""
    del includeInternal
    supported = _supported()
    standard = set().union(*map(_onnx_ops_in, _onnx_ops.OPSETS))
    own = [
        OperatorIdentifier(domain, op_type, 1) for domain, op_type in supported if domain == "ai.graphcore"
    ]
    return sorted(own + [op for op in standard if ("", op.type) in supported])


def getUnsupportedOperations(opsetVersion: int) -> list[OperatorIdentifier]:
    supported = _supported()
    return sorted(op for op in _onnx_ops_in(opsetVersion) if ("", op.type) not in supported)
