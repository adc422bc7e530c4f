"""PyTorch's dtypes on an IPU, which has no 64-bit types."""

import torch

from ipusim._arrays import DTYPES, Array

from .._errors import Error

INT32 = range(-(2**31), 2**31)
_NARROWER = {torch.float64: torch.float32, torch.int64: torch.int32, torch.uint64: torch.uint32}
BY_CODE: dict[int, torch.dtype] = {
    code: getattr(torch, dtype.name) for code, dtype in enumerate(DTYPES) if not dtype.names
}
_CODES = {dtype: code for code, dtype in BY_CODE.items()}


def narrow(dtype: torch.dtype) -> torch.dtype:
    return _NARROWER.get(dtype, dtype)


def as_captured(dtype: torch.dtype) -> torch.dtype:
    """What forward sees. int64 keeps its name there, because PyTorch asks for it in indices."""
    return torch.float32 if dtype is torch.float64 else dtype


def code_of(dtype: torch.dtype) -> int:
    if narrow(dtype) not in _CODES:
        raise Error(f"An IPU has no {dtype}. Its types are float32, float16, bool and integers.")
    return _CODES[narrow(dtype)]


def too_wide(tensor: torch.Tensor) -> int | None:
    """An element of a real int64 tensor that int32 cannot hold, if it has one."""
    if tensor.dtype is not torch.int64 or not tensor.numel():
        return None
    return next((extreme for extreme in map(int, tensor.aminmax()) if extreme not in INT32), None)


def is_expanded(tensor: torch.Tensor) -> bool:
    """Its elements share memory, so PyTorch cannot write to it."""
    return any(size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))


def to_array(tensor: torch.Tensor) -> Array:
    """A real tensor, row-major and narrowed. It shares the tensor's memory if it can."""
    code_of(tensor.dtype)
    return tensor.detach().to(narrow(tensor.dtype)).contiguous().numpy()
