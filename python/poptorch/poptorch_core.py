"""The names of the vendor's compiled module that programs use."""

import enum
from typing import NoReturn

from ._errors import Error as Error
from ._errors import RecoverableError as RecoverableError
from ._errors import UnrecoverableError as UnrecoverableError
from ._markers import isRunningOnIpu
from ._popart_options import validate as _validateOptions  # noqa: F401

isCompilingWithDispatcher = isRunningOnIpu


class TestErrorType(enum.Enum):
    """Each value is the `type` of an error."""

    __test__ = False
    Poptorch = "poptorch_cpp_error"
    Popart = "popart_exception"
    PopartInternal = "popart_internal_exception"
    Poplibs = "poplibs_exception"
    PoplarUnrecoverable = "poplar_unrecoverable_runtime_error"
    PoplarUnknown = "poplar_unknown_runtime_error"
    PoplarRecoverableFullReset = "poplar_recoverable_runtime_error"
    PoplarLinkError = "poplar_link_error"


def _throwTestError(kind: TestErrorType) -> NoReturn:
    """Raises what hardware would, for a program to try its handlers on."""
    message = f"A {kind.value}, on request"
    error = Error(message)
    if kind is TestErrorType.PoplarRecoverableFullReset:
        error = RecoverableError(message)
        error.recovery_action = "FULL_RESET"
    elif kind is TestErrorType.PoplarUnrecoverable:
        error = UnrecoverableError(message)
    error.type = kind.value
    raise error
