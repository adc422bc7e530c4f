"""This process's anonymous memory, on Linux."""

import re
import threading
from pathlib import Path

STATUS = Path("/proc/self/status")


def anonymous_bytes() -> int:
    return int(re.findall(r"RssAnon:\s*(\d+) kB", STATUS.read_text("utf-8", "replace"))[0]) * 1024


class Watcher(threading.Thread):
    """Linux keeps no peak of anonymous memory alone, so this samples it."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.first_bytes = self.peak_bytes = anonymous_bytes()
        self.is_done = threading.Event()

    def __enter__(self) -> "Watcher":
        self.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.is_done.set()
        self.join()

    def run(self) -> None:
        while not self.is_done.wait(0.002):
            self.peak_bytes = max(self.peak_bytes, anonymous_bytes())
