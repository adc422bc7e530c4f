"""PopTorch's exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager

import ipusim


class Error(ipusim.Error):
    """A model or an option is wrong or unsupported, or a run failed."""

    __module__ = "poptorch"
    type = "poptorch_py_error"
    location = ""

    @property
    def message(self) -> str:
        return str(self)


class RecoverableError(Error):
    """Hardware failed, and `recovery_action` would bring it back."""

    __module__ = "poptorch"
    recovery_action = ""


class UnrecoverableError(Error):
    """Hardware failed for good."""

    __module__ = "poptorch"


class DoesNotFitError(Error, ipusim.DoesNotFitError):
    pass


@contextmanager
def as_poptorch_errors() -> Iterator[None]:
    """Programs catch poptorch.Error, which the library's own errors are not."""
    try:
        yield
    except ipusim.Error as error:
        if isinstance(error, Error):
            raise
        kind = DoesNotFitError if isinstance(error, ipusim.DoesNotFitError) else Error
        raise kind(*error.args).with_traceback(error.__traceback__) from error.__cause__
