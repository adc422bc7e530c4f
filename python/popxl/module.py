"""Layers as objects."""

from typing import Any


class Module:
    """Subclasses define `build`, and can keep the graph inputs that it makes as attributes."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.build(*args, **kwargs)

    def build(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("Your popxl.Module must override `build` method")
