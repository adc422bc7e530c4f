"""The tensors that forward sees, which have shapes but no data, and the Value that each stands for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from .._errors import Error
from . import dtypes
from .builder import active
from .values import Value, apply, constant, warn_of_wide_constant

_CPU = torch.device("cpu")


@contextmanager
def unrecorded() -> Iterator[None]:
    """PyTorch works as usual inside."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def _left_over() -> Error:
    return Error(
        f"{active().user_line()}: this tensor is left over from an earlier compilation, and has no data. "
        "If a cache kept it, clear the cache, or fill it on the CPU first."
    )


class Tensors:
    def __init__(self) -> None:
        self.fake_mode = FakeTensorMode()
        # These hold each tensor, so that no other can take its id.
        self._values: dict[int, tuple[torch.Tensor, Value | Callable[[], Value]]] = {}
        self._stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self.adopted: set[int] = set()  # the ids of the real tensors that have become constants
        self._trainable: set[int] = set()  # the stand-ins that required a gradient when forward began

    def blank(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        with unrecorded():
            meta = torch.empty(shape, dtype=dtypes.as_captured(dtype), device="meta")
            return FakeTensor(self.fake_mode, meta, _CPU)

    def bind(self, tensor: torch.Tensor, value: Value | Callable[[], Value]) -> torch.Tensor:
        """A function is called when the tensor is first used."""
        self._values[id(tensor)] = (tensor, value)
        return tensor

    def stand_for(self, real: torch.Tensor, fake: torch.Tensor) -> None:
        self._stand_ins[id(real)] = (real, fake)
        if fake.requires_grad:
            self._trainable.add(id(fake))

    def sharing_storage(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        """Oldest first."""
        storage = tensor.untyped_storage()._cdata
        return [other for other, _ in self._values.values() if other.untyped_storage()._cdata == storage]

    def real(self, fake: torch.Tensor) -> torch.Tensor | None:
        """None unless it is the model's state."""
        return next((real for real, other in self._stand_ins.values() if other is fake), None)

    def is_writable(self, tensor: torch.Tensor) -> bool:
        return isinstance(tensor, FakeTensor) or id(tensor) in self._stand_ins

    def fake(self, tensor: torch.Tensor) -> torch.Tensor:
        """A real tensor that is not the model's state becomes a constant."""
        if isinstance(tensor, FakeTensor):
            if tensor.fake_mode is not self.fake_mode:
                raise _left_over()
            return tensor
        return self._stand_ins[id(tensor)][1] if id(tensor) in self._stand_ins else self.adopt(tensor)

    def adopt(self, real: torch.Tensor) -> torch.Tensor:
        with unrecorded():
            if real.is_meta:
                raise Error(f"{active().user_line()}: a tensor on the meta device has no data to use")
            if extreme := dtypes.too_wide(real):
                warn_of_wide_constant(extreme)
            data = dtypes.to_array(real)
        self.adopted.add(id(real))
        return tensor_of(constant(data, real.dtype), real.dtype)

    def value(self, tensor: torch.Tensor) -> Value:
        tensor = self.fake(tensor)
        if id(tensor) not in self._values:
            raise _left_over()
        value = self._values[id(tensor)][1]
        if not isinstance(value, Value):
            value = value()
            self.bind(tensor, value)
        if id(tensor) in self._trainable and not tensor.requires_grad:
            with active().making_views():
                return apply("detach", value)
        return value


def tensors() -> Tensors:
    found: Tensors = active().tensors
    return found


def value_of(tensor: torch.Tensor) -> Value:
    return tensors().value(tensor)


def tensor_of(value: Value, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A new tensor for forward. `dtype` can say that an int32 value is int64 there."""
    return tensors().bind(tensors().blank(value.shape, dtype or value.dtype), value)
