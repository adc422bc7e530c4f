"""A lock that a forked process cannot hang on."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ._errors import Error


class Turns:
    """Threads take turns at `what`. A thread may take its own turn again."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock = threading.RLock()
        self._maker = self._user = os.getpid()

    def __enter__(self) -> None:
        if self._user == os.getpid():
            self._lock.acquire()
        elif self._lock.acquire(blocking=False):
            self._user = os.getpid()
        else:  # its holder is not in this process
            raise Error(f"this process was forked while another thread was using {self._what}, so it cannot")

    def __exit__(self, *_exception: object) -> None:
        self._lock.release()

    @contextmanager
    def for_tidying(self) -> Iterator[bool]:
        """False in a forked process, and while another thread has the turn, as a daemon may at exit."""
        is_free = self._maker == os.getpid() and self._lock.acquire(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self._lock.release()
