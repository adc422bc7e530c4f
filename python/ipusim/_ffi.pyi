# The module is written by scripts/generate_binding.py when the package is built.
from typing import Any

ffi: Any
