"""Runs programs written for Graphcore IPUs on this computer, and reports cycles and tile memory."""

import importlib as _importlib
import typing as _typing

from . import _instances as _instances  # for what it does at exit
from . import _library, _stand_ins
from ._errors import DoesNotFitError, Error, NotModelledWarning, OverBudgetError
from ._stand_ins import stand_in

__all__ = [
    "DoesNotFitError",
    "Error",
    "NotModelledWarning",
    "OverBudgetError",
    "__version__",
    "onnx_backend",
    "stand_in",
]

__version__: str = _library.decode(_library.lib.ipu_version())

if _typing.TYPE_CHECKING:
    from . import onnx_backend
else:

    def __getattr__(name: str) -> object:
        # On first use, because importing onnx is slow and other front ends do not need it.
        if name == "onnx_backend":
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_stand_ins.run_named_file()  # last, as that file imports this package
