"""Calls that speak to PyTorch's autograd, which does not see a captured forward."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from .._capture.autograd import warn_of_hook
from .._capture.builder import active
from .._capture.rules import intercepts
from .._capture.tensors import tensors, unrecorded, value_of
from .._errors import Error

_Tensor: Any = Tensor


@intercepts(Tensor.register_hook)
def register_hook(*_args: object, **_keywords: object) -> RemovableHandle:
    warn_of_hook(f"at {active().user_line()}")
    return RemovableHandle(OrderedDict())


@intercepts(Tensor.retain_grad)
def retain_grad(_tensor: Tensor) -> None:
    """It changes no result. `anchorTensor` is the way to read a gradient."""


@intercepts(Tensor.backward, torch.autograd.backward, torch.autograd.grad)
def differentiate(*_args: object, **_keywords: object) -> Any:
    if torch._C._are_functorch_transforms_active():
        return NotImplemented
    raise Error(
        f"{active().user_line()}: forward cannot call backward() or torch.autograd.grad(). A trainingModel "
        "adds the backward pass of its loss by itself. For a gradient as a value, use torch.func.grad."
    )


@intercepts(_Tensor.data.__set__)
def set_data(tensor: Tensor, data: Tensor) -> None:
    """The tensor gets other values and storage, but its gradient flows as before."""
    if not tensors().is_writable(tensor):
        raise Error(
            f"{active().user_line()}: forward sets the data of a tensor that stays on the host. To keep it "
            "on the IPU from call to call, register it as a buffer, and write to it with copy_()."
        )
    tensor = tensors().fake(tensor)
    if tensor.shape == data.shape:
        with torch.enable_grad():
            new = tensor.to(data.dtype, copy=True)
        new.detach().copy_(data)
    else:
        new = data.detach()
    with unrecorded():
        tensor.data = new
    tensors().bind(tensor, value_of(new))
