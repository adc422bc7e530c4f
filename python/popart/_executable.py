"""The file of compileAndExport: a NumPy archive that says what the program is, and holds its weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ipusim._arrays import Array
from ipusim._errors import Error
from ipusim._files import refuse_placeholder, replacing

from ._program import Program

_FORMAT, _VERSION = "ipusim popart executable", 1


def _describe(program: Program) -> dict[str, object]:
    flow = program.flow
    return {
        "batchesPerStep": flow.batchesPerStep(),
        "accumulationFactor": program.given.accumulationFactor,
        "replication factor": program.total_replicas,
        "anchors": {name: [flow.art(name).id().name, flow.art(name)._period] for name in flow.anchors()},
        "inputs": program.input_shapes,
        "loss": program.loss,
    }


def _wiring(graph: onnx.GraphProto) -> list[object]:
    """Attributes that say where an op came from may differ between two builds of one model."""
    return [
        (node.op_type, node.input, node.output, [a for a in node.attribute if "debug" not in a.name])
        for node in graph.node
    ]


def save(path: Path, program: Program, weights: Mapping[str, Array]) -> None:
    """`path` may be a folder."""
    manifest = {
        "format": _FORMAT,
        "version": _VERSION,
        "program": _describe(program),
        "weights": list(weights),
    }
    graph = onnx.GraphProto(node=program.model.proto.graph.node).SerializeToString()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path / "executable.popef" if path.is_dir() else path) as file:
        np.savez(file, *weights.values(), manifest=json.dumps(manifest), graph=np.frombuffer(graph, np.uint8))


def _read(path: Path) -> tuple[dict[str, Any], onnx.GraphProto, dict[str, Array]]:
    with np.load(path, allow_pickle=False) as archive:
        manifest = json.loads(str(archive["manifest"]))
        if manifest["format"] != _FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["version"] > _VERSION:
            raise Error(f"{path} is version {manifest['version']} of its format: it needs a later ipusim")
        weights = {str(name): np.asarray(archive[f"arr_{i}"]) for i, name in enumerate(manifest["weights"])}
        return dict(manifest["program"]), onnx.GraphProto.FromString(archive["graph"].tobytes()), weights


def load(path: Path, program: Program) -> dict[str, Array]:
    """The weights, if the file was exported from such a program."""
    refuse_placeholder(path, "an executable")
    try:
        described, graph, weights = _read(path)
    except Error:
        raise
    except OSError as error:
        raise Error(f"Could not open file {path}: {error.strerror or error}") from None
    except Exception as error:  # damage surfaces as almost any exception of NumPy's, zipfile's or protobuf's
        raise Error(f"{path} is not an executable that ipusim exported, or it is damaged") from error
    different = [key for key, value in _describe(program).items() if described.get(key, value) != value]
    if _wiring(graph) != _wiring(program.model.proto.graph):
        different.append("ops")
    if different:
        raise Error(f"{path} was exported from another program: it differs in its {', '.join(different)}")
    return weights
