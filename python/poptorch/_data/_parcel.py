"""Pickles values for another process, with only their large tensors in shared memory.

Each shared tensor costs a file descriptor, and a queue that cannot pickle a value just loses it.
"""

import io
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

Parcel = tuple[bytes, list[torch.Tensor]]

_LARGE_BYTES = 1 << 18


def _pack(value: Any, detach: Callable[[torch.Tensor], tuple[torch.Tensor, bool]]) -> Parcel:
    """`detach` gives the tensor to send, and whether to share it."""
    shared: list[torch.Tensor] = []
    sent: dict[int, tuple[torch.Tensor, torch.Tensor | int]] = {}

    class Packer(ForkingPickler):
        def persistent_id(self, obj: Any) -> torch.Tensor | int | None:
            if type(obj) is not torch.Tensor or obj.layout != torch.strided:
                return None
            if id(obj) not in sent:
                tensor, share = detach(obj)
                sent[id(obj)] = obj, len(shared) if share else tensor
                if share:
                    shared.append(tensor.share_memory_())  # type: ignore[no-untyped-call]
            return sent[id(obj)][1]

    stream = io.BytesIO()
    packer = Packer(stream)
    # PyTorch's reducers would share every tensor.
    packer.dispatch_table = {
        kind: reducer
        for kind, reducer in packer.dispatch_table.items()
        if not kind.__module__.startswith("torch")
    }
    packer.dump(value)
    return stream.getvalue(), shared


def pack_batch(batch: Any) -> Parcel:
    # A copy, because a tensor may be a view of the whole data set, or a buffer that is about to be refilled.
    return _pack(batch, lambda tensor: (tensor.detach().clone(), tensor.nbytes >= _LARGE_BYTES))


def pack_dataset(dataset: Any, share: bool) -> Parcel:
    def detach(tensor: torch.Tensor) -> tuple[torch.Tensor, bool]:
        storage = tensor.untyped_storage()
        worthwhile = storage.is_shared() or storage.nbytes() >= _LARGE_BYTES
        return tensor.detach(), share and worthwhile

    return _pack(dataset, detach)


def unpack(parcel: Parcel) -> Any:
    data, shared = parcel

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> Any:
            return shared[pid] if isinstance(pid, int) else pid

    return Unpacker(io.BytesIO(data)).load()
