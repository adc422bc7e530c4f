"""Exceptions of PopXL's own. Errors from the engine are `ipusim.Error`."""


class UndefinedValue(Exception):
    """A property, such as a tensor's IPU, has not been decided yet."""
