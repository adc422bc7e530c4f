"""Where in the user's model an op comes from."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

_PYTHON = Path(__file__).parents[2]
_NOT_THE_USERS = (
    f"{Path(torch.__file__).parent}/",
    f"{_PYTHON / 'poptorch'}/",
    sys.modules["contextlib"].__file__ or "<",
)


def user_frame() -> tuple[str, int]:
    """The file and line of the innermost call from outside PyTorch and this package."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("?", 0)


@contextmanager
def following_layers(
    model: torch.nn.Module, running: list[str], on_call: Callable[[str], None]
) -> Iterator[None]:
    """Keeps in `running` the names of the model's layers that are being called, innermost last."""
    names = {id(layer): name for name, layer in model.named_modules()}

    def enter(layer: torch.nn.Module, _inputs: object) -> None:
        if id(layer) in names:
            running.append(names[id(layer)])
            on_call(running[-1])

    def leave(layer: torch.nn.Module, _inputs: object, _output: object) -> None:
        if running and running[-1] == names.get(id(layer)):
            running.pop()

    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
        yield
