"""The three kinds of rule that say what one of PyTorch's ops is on the engine.

An op without a rule is taken apart by PyTorch's own decompositions. In-place and out= forms need no rule of
their own. Wherever a rule names an op, a packet such as `aten.add` stands for its overloads without `out`.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload

Function = TypeVar("Function", bound=Callable[..., Any])

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims


class Unsupported(Exception):
    """A rule cannot do this case. The message says which, as in "with a dilation". Capture goes on."""


@dataclass
class Rule:
    function: Callable[..., Any]
    infer: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        parameters = inspect.signature(self.function).parameters.values()
        self._keywords = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}

    def __call__(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return self.function(*args, **{k: v for k, v in keywords.items() if k in self._keywords})


LOWERINGS: dict[OpOverload, Rule] = {}
REWRITES: dict[OpOverload, Rule] = {}
INTERCEPTS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _overloads(ops: Sequence[Any]) -> Iterator[OpOverload]:
    for op in ops:
        if isinstance(op, OpOverload):
            yield op
            continue
        for overload in (getattr(op, name) for name in op.overloads()):
            if not any(argument.is_out for argument in overload._schema.arguments):
                yield overload


def _register(table: dict[Any, Any], keys: Iterator[Any], rule: object) -> None:
    for key in keys:
        if table.setdefault(key, rule) is not rule:
            raise ValueError(f"{key} has two rules")


def lowers(*ops: Any, infer: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """The function makes the op from the engine's ops.

    It gets `out`, which is PyTorch's result without data, then every positional argument of the op's schema
    with Values for tensors, then the keyword-only ones that it declares. It returns a Value for each tensor
    of `out`, which is then cast to that dtype, and reshaped or broadcast to that shape. If PyTorch's result
    is a view, the Value's reshapes, transposes, slices and broadcasts are views too.
    `infer` takes the op's place in working out `out`, where PyTorch cannot.
    """

    def register(function: Function) -> Function:
        _register(LOWERINGS, _overloads(ops), Rule(function, infer))
        return function

    return register


def rewrites(*ops: Any) -> Callable[[Function], Function]:
    """The function makes the op from other PyTorch ops, or returns NotImplemented to leave it as it is.

    It is tried first, and gets the arguments as a lowering does, but as tensors and without `out`.
    """

    def register(function: Function) -> Function:
        _register(REWRITES, _overloads(ops), Rule(function))
        return function

    return register


def intercepts(*functions: Callable[..., Any]) -> Callable[[Function], Function]:
    """As `rewrites`, for Python functions and Tensor methods that go wrong before they reach an op.

    It gets the arguments as the user gave them, and sees only the user's own calls.
    """

    def register(function: Function) -> Function:
        _register(INTERCEPTS, iter(functions), function)
        return function

    return register
