"""An Ir in Graphviz's language."""

import json

from ipusim._library import decode, lib

from .graph import Graph, _each


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _cluster(index: int, graph: Graph) -> list[str]:
    lines = [f"subgraph cluster_{index} {{", f"label={_quoted(graph.name or 'main')};"]
    tensors = list(graph.inputs)
    for position, node in enumerate(graph._nodes()):
        box = f"op_{index}_{position}"
        callees = [graph.ir._graph(callee).name for callee in _each(lib.ipu_node_callee, node)]
        label = "\n".join([decode(lib.ipu_node_op(node)), *callees, f"IPU {lib.ipu_node_ipu(node)}"])
        inputs = map(graph.ir._tensor, _each(lib.ipu_node_input, node))
        outputs = list(map(graph.ir._tensor, _each(lib.ipu_node_output, node)))
        lines.append(f"{box} [shape=box, label={_quoted(label)}];")
        lines += [f"{_quoted(t.id)} -> {box};" for t in inputs]
        lines += [f"{box} -> {_quoted(t.id)};" for t in outputs]
        tensors += outputs
    lines += [f"{_quoted(t.id)} [label={_quoted(f'{t.name} {t.dtype.name} {t.shape}')}];" for t in tensors]
    return [*lines, "}"]


def draw(graphs: list[Graph]) -> str:
    clusters = [line for index, graph in enumerate(graphs) for line in _cluster(index, graph)]
    return "\n".join(["digraph ir {", *clusters, "}", ""])
