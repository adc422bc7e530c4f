"""Blocks, which mark the parts of a model that an execution strategy places. On the CPU they do nothing."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, overload

import torch

from ._errors import Error
from ._option_group import require
from ._placement import Request, active

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Module = TypeVar("_Module", bound=torch.nn.Module)


def _request(user_id: str | None, ipu_id: int | None) -> Request:
    """Called directly by what the user called."""
    frame = sys._getframe(2)
    return Request(user_id, ipu_id, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")


def _begin(request: Request, owner: object = None) -> None:
    if placement := active.get():
        placement.begin(request, owner)


def _end(request: Request) -> None:
    if placement := active.get():
        placement.end(request)


class _Marked(torch.nn.Module):
    _request: Request

    @property
    def _user_id(self) -> object:
        return self._request.user_id

    @property
    def _ipu_id(self) -> int | None:
        return self._request.ipu


class Block(_Marked):
    """The ops of a `with` statement. Once it has ended, every op must be in a block.

    A strategy refers to it by `user_id`. `ipu_id` counts the IPUs of one replica, from 0.
    """

    def __init__(self, user_id: str | None = None, ipu_id: int | None = None) -> None:
        super().__init__()
        self._request = _request(user_id, ipu_id)

    @staticmethod
    def useAutoId() -> None:
        """From here on, the blocks that have no id are "0", "1" and so on."""
        if placement := active.get():
            placement.restart_auto_ids()

    @staticmethod
    def start(user_id: str | None = None, ipu_id: int | None = None) -> None:
        """Begins a block that lasts until the next one."""
        _begin(_request(user_id, ipu_id))

    def __enter__(self) -> None:
        _begin(self._request)

    def __exit__(self, *_: object) -> None:
        _end(self._request)


class _BlockHook:
    def __init__(self, request: Request) -> None:
        self._request = request

    def __call__(self, *_: object) -> None:
        _begin(self._request, self)

    def __repr__(self) -> str:
        return f"BeginBlock(user_id={self._request.user_id}, ipu_id={self._request.ipu})"


class _FunctionInBlock(_Marked):
    def __init__(self, function: Callable[..., Any], request: Request) -> None:
        super().__init__()
        self._function, self._request = function, request

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        _begin(self._request, self)
        return self._function(*args, **kwargs)


def hooks_of(module: torch.nn.Module) -> dict[int, _BlockHook]:
    return {key: hook for key, hook in module._forward_pre_hooks.items() if isinstance(hook, _BlockHook)}


@overload
def BeginBlock(layer_to_call: _Module, user_id: str | None = None, ipu_id: int | None = None) -> _Module: ...
@overload
def BeginBlock(
    layer_to_call: Callable[..., Any], user_id: str | None = None, ipu_id: int | None = None
) -> torch.nn.Module: ...
def BeginBlock(layer_to_call: Any, user_id: str | None = None, ipu_id: int | None = None) -> torch.nn.Module:
    """Changes a module in place, so that calling it begins a block, which lasts until the next one.

    Returns the module, or a new one if it was given a function.
    """
    request = _request(user_id, ipu_id)
    if not callable(layer_to_call):
        raise Error("module is not an instance of torch.nn.Module or function.")
    if not isinstance(layer_to_call, torch.nn.Module):
        return _FunctionInBlock(layer_to_call, request)
    for hook in hooks_of(layer_to_call).values():
        raise Error(
            f"module has already been assigned to a block. That was at {hook._request.line}, "
            "and poptorch.removeBlocks undoes it"
        )
    layer_to_call.register_forward_pre_hook(_BlockHook(request))
    return layer_to_call


def removeBlocks(module: torch.nn.Module) -> None:
    """Undoes BeginBlock, for the module and all those in it."""
    require(isinstance(module, torch.nn.Module), f"removeBlocks takes a torch.nn.Module, not {module!r}")
    for part in module.modules():
        for key in hooks_of(part):
            del part._forward_pre_hooks[key]


def BlockFunction(
    user_id: str | None = None, ipu_id: int | None = None
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """A decorator, which makes a function's body a Block."""
    request = _request(user_id, ipu_id)

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(function)
        def in_block(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            _begin(request)
            result = function(*args, **kwargs)
            _end(request)
            return result

        return in_block

    return decorate
