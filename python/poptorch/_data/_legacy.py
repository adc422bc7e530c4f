"""Keeps samplers written for the PyTorch of the vendor's SDK working."""

from typing import Any

from torch.utils.data import Sampler


def accept_sampler_data_source() -> None:
    """PyTorch 2.0 made subclasses pass Sampler an argument that it ignored, and now refuses."""
    if "__init__" in vars(Sampler):
        return

    def __init__(self: Sampler[Any], *args: Any, **kwargs: Any) -> None:
        bases = type(self).__mro__
        if any("__init__" in vars(base) for base in bases[bases.index(Sampler) + 1 : -1]):
            super(Sampler, self).__init__(*args, **kwargs)
        elif len(args) + len(kwargs) > 1 or set(kwargs) - {"data_source"}:
            raise TypeError("Sampler.__init__() takes only data_source")

    Sampler.__init__ = __init__  # type: ignore[assignment, method-assign]
