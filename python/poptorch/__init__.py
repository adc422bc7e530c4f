"""PopTorch's API on ipusim. docs/poptorch.md describes it."""

from . import _torch_version as _torch_version  # first, to explain a missing PyTorch
from ._errors import Error as Error
from ._errors import RecoverableError as RecoverableError
from ._errors import UnrecoverableError as UnrecoverableError
