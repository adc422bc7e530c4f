"""The patterns that a model's ops ask to be spared."""

import onnx

from ipusim._errors import Error
from ipusim._patterns import NAMES

from ._model_io import graphs_of


def check_exclusions(model: onnx.ModelProto) -> None:
    """Of Builder.excludePatterns."""
    nodes = (node for graph in graphs_of(model.graph) for node in graph.node)
    for attribute in (a for node in nodes for a in node.attribute if a.name == "__exclude_patterns"):
        for name in {name.decode(errors="replace") for name in attribute.strings} - NAMES:
            raise Error(f"Invalid pattern name '{name}' in excludePatterns")
