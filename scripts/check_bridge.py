"""Checks each vendor name that the bridge and the export use against a checkout of PopART's source.

Run it with Python 3.8, on which the bridge must compile. It needs no packages.
Usage: check_bridge.py POPART_SOURCE
"""

from __future__ import annotations

import ast
import importlib
import re
import sys
from pathlib import Path
from typing import Iterator
from unittest import mock

BRIDGE = Path(__file__).parents[1] / "engine/bridge"
PLACEMENT = ("__ipu_number", "__pipeline_stage")
_TUNING = "__available_memory __partials_type"
_WINDOW = "kernel_shape strides pads"
# What an export may hold: each op's version in opset 11, and its attributes.
ONNX_NODES = {
    **dict.fromkeys(("Identity", "Not"), (1, "")),
    "Reshape": (5, ""),
    **dict.fromkeys(
        ("Abs", "Ceil", "Exp", "Floor", "Log", "Neg", "Relu", "Sigmoid", "Sqrt", "Tanh"), (6, "")
    ),
    **dict.fromkeys(("Acos", "Add", "And", "Asin", "Atan", "Cos", "Div", "Mul", "Or", "Pow"), (7, "")),
    **dict.fromkeys(("Sin", "Sub", "Tan"), (7, "")),
    **dict.fromkeys(("Expand", "Max", "Min"), (8, "")),
    **dict.fromkeys(("Erf", "Less", "Sign", "Where"), (9, "")),
    **dict.fromkeys(("Equal", "Pad", "Round", "ScatterElements", "Slice"), (11, "")),
    **dict.fromkeys(("Concat", "Gather", "Softmax"), (11, "axis")),
    **dict.fromkeys(("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"), (11, "axes")),
    **dict.fromkeys(("AveragePool", "MaxPool"), (11, _WINDOW)),
    "Cast": (9, "to"),
    "Conv": (11, f"{_WINDOW} dilations group {_TUNING}"),
    "Fmod": (0, ""),  # of ai.graphcore
    "MatMul": (9, _TUNING),
    "TopK": (11, "axis largest"),
    "Transpose": (1, "perm"),
}
# Attributes in the bridge that are Python's or NumPy's.
_PLAIN = re.compile(
    "add|append|astype|copy|data|encode|endswith|fill|flush|get|items|nbytes|read|readline|reshape|tobytes"
    "|tolist|update|values|write|__init__|__name__"
)
_PLAIN_ROOTS = ("fcntl", "json", "np", "os", "signal", "sys")


class Vendor:
    def __init__(self, root: Path) -> None:
        self.root = root
        popxl = root / "python/popxl"
        texts = {path: path.read_text() for path in (popxl / "python_files").rglob("*.py")}
        self.functions: dict[str, list[tuple[str, ast.FunctionDef]]] = {}
        for path, text in texts.items():
            for parent in ast.walk(ast.parse(text)):
                for node in parent.body if isinstance(parent, (ast.Module, ast.ClassDef)) else ():
                    if isinstance(node, ast.FunctionDef):
                        owner = getattr(parent, "name", "ops" if "ops" in path.parts else "popxl")
                        name, owner = (owner, "popxl") if node.name == "__init__" else (node.name, owner)
                        self.functions.setdefault(name, []).append((owner, node))
        self.exports = {
            "popxl": (popxl / "__init__.py.in").read_text(),
            "ops": texts[popxl / "python_files/ops/__init__.py"],
            "ops.collectives": texts[popxl / "python_files/ops/collectives/__init__.py"],
            "ops.var_updates": texts[popxl / "python_files/ops/var_updates/__init__.py"],
        }
        self.bindings = "".join(
            path.read_text() for path in (root / "python/popart/popart_core").glob("*.cpp")
        )
        self.bindings += "".join(path.read_text() for path in (root / "python/popart").rglob("session.py"))
        self.ops = {path.stem: path.read_text() for path in (root / "willow/src/op").glob("*.cpp")}

    def has_popart(self, name: str) -> bool:
        return re.search(rf'"{name}"|(class|def) {name}\b', self.bindings) is not None

    def takes_popart_keyword(self, function: str, keyword: str) -> bool:
        nearby = rf'("{function}",|class {function}\()(.|\n){{0,3000}}?(py::arg\("{keyword}"\)|\b{keyword}:)'
        return re.search(nearby, self.bindings) is not None

    def accepts(self, name: str, owners: tuple[str, ...], call: ast.Call) -> bool:
        for owner, function in self.functions.get(name, ()):
            names = [a.arg for a in function.args.args if a.arg != "self"]
            keywords = {keyword.arg for keyword in call.keywords}
            required = names[len(call.args) : len(names) - len(function.args.defaults)]
            has_star = any(isinstance(argument, ast.Starred) for argument in call.args)
            if (
                owner in owners
                and (len(call.args) <= len(names) or function.args.vararg)
                and keywords <= {*names[len(call.args) :], *(a.arg for a in function.args.kwonlyargs)}
                and (has_star or keywords >= set(required))
            ):
                return True
        return False


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def _is_known(vendor: Vendor, node: ast.Attribute, call: ast.Call | None) -> bool:
    owner, name = _dotted(node.value), node.attr
    classes = ("Graph", "Ir", "RemoteBuffer", "Session", "Tensor", "dtype")
    if owner in vendor.exports:
        is_public = re.search(rf"[\"']{name}[\"']|import .*\b{name}\b", vendor.exports[owner]) is not None
        return is_public and (not call or name == "gcg" or vendor.accepts(name, (owner.split(".")[0],), call))
    is_popxl = not owner.startswith("popart") and any(o in classes for o, _ in vendor.functions.get(name, ()))
    if is_popxl and (not call or vendor.accepts(name, classes, call)):
        return True
    keywords = [keyword.arg or "" for keyword in call.keywords] if call else []
    return vendor.has_popart(name) and all(vendor.takes_popart_keyword(name, k) for k in keywords)


def python_findings(vendor: Vendor) -> Iterator[tuple[str, bool]]:
    trees = {path.name: ast.parse(path.read_text()) for path in sorted(BRIDGE.glob("python/*.py"))}
    own = {"kind", "device", "at", "take", "inline", "tallies_of", "answer"}
    for file, tree in trees.items():
        calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute):
                continue
            owner = _dotted(node.value)
            is_rooted = owner.split(".")[0] in ("ops", "popart", "popxl")
            is_ours = owner in ("self", "replay", "self._program") or node.attr in own
            if is_rooted or not (
                is_ours or owner.split(".")[0] in _PLAIN_ROOTS or _PLAIN.fullmatch(node.attr)
            ):
                yield f"{file}: {_dotted(node)}", _is_known(vendor, node, calls.get(node))


def option_findings(vendor: Vendor) -> Iterator[tuple[str, bool]]:
    text = (BRIDGE / "package.c").read_text()
    for name in re.findall(r'"([a-z]+[A-Z]\w+)"', text):
        yield f"option {name}", f"&SessionOptions::{name}" in vendor.bindings
    for name in set(re.findall(r'"([A-Z][a-z]\w+)"', text)) - {"PopART", "PopXL"}:
        found = re.search(rf'"{name}",\s+(SyncPattern|VirtualGraphMode)::{name}', vendor.bindings)
        yield f"enum value {name}", found is not None


def onnx_findings(vendor: Vendor) -> Iterator[tuple[str, bool]]:
    names = (vendor.root / "willow/include/popart/names.hpp").read_text()
    rewritten = (vendor.root / "willow/src/onnxpasses/nodepatterns/trig.cpp").read_text()
    for name in PLACEMENT:
        yield f"attribute {name}", f'"{name}"' in names
    for op, (version, attributes) in ONNX_NODES.items():
        identifier = f"Operators::{op}_{version}" if version else f"OpSet1::{op}"
        files = [text for text in vendor.ops.values() if identifier in text and "OpCreator" in text]
        yield f"op {identifier}", bool(files) or f'"{op}"' in rewritten
        text = "".join(files)
        if op in ("AveragePool", "Conv", "MaxPool"):
            text += vendor.ops["receptive"] + vendor.ops["convbase"]
        for attribute in attributes.split():
            constant = re.search(rf'\*(\w+) *= "{attribute}"', names)
            is_read = constant[1] in text if constant else f'"{attribute}"' in text
            yield f"attribute {attribute} of {op}", is_read


def import_bridge() -> None:
    """With mocks for its packages. Compiling alone would pass annotations that 3.8 cannot evaluate."""
    packages = dict.fromkeys(("numpy", "popart", "popxl", "popxl.tensor"), mock.MagicMock())
    with mock.patch.dict(sys.modules, packages), mock.patch.object(sys, "dont_write_bytecode", True):
        sys.path.insert(0, str(BRIDGE / "python"))
        for path in BRIDGE.glob("python/*.py"):
            importlib.import_module(path.stem)


def main(source: Path) -> int:
    import_bridge()
    vendor = Vendor(source)
    findings = [*python_findings(vendor), *option_findings(vendor), *onnx_findings(vendor)]
    missing = sorted({name for name, is_found in findings if not is_found})
    print(*(f"not in the vendor's source: {name}\n" for name in missing), sep="", end="")
    print(f"Python {sys.version.split()[0]}: {len(set(findings))} uses checked, {len(missing)} not found")
    return bool(missing)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
