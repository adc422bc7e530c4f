"""The names of the vendor's compiled module that programs use."""

from ._errors import Error as Error
from ._errors import RecoverableError as RecoverableError
from ._errors import UnrecoverableError as UnrecoverableError
from ._markers import isRunningOnIpu

isCompilingWithDispatcher = isRunningOnIpu
