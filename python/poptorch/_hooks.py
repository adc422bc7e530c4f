"""The user's functions that run around each capture."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch.utils.hooks import RemovableHandle

Hook = Callable[[], object]

_before: OrderedDict[int, Hook] = OrderedDict()
_after: OrderedDict[int, Hook] = OrderedDict()


def _add(hooks: OrderedDict[int, Hook], hook: Hook, when: str) -> RemovableHandle:
    if not callable(hook):
        raise RuntimeError(f"{when}-compile hook must be callable")
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def registerPreCompileHook(hook: Hook) -> RemovableHandle:
    return _add(_before, hook, "Pre")


def registerPostCompileHook(hook: Hook) -> RemovableHandle:
    """It runs even if the capture fails."""
    return _add(_after, hook, "Post")


@contextmanager
def around_capture() -> Iterator[None]:
    try:
        for hook in list(_before.values()):
            hook()
        yield
    finally:
        for hook in list(_after.values()):
            hook()
