"""Runs a model's forward once, on tensors without data, and records it as the engine's ops.

trace.py drives it. recorder.py sees each ATen op and finds its rule, of the kinds in rules.py. The rules are
in ../_aten, and compute with the Values of values.py.
"""

from .builder import Builder as Builder
from .builder import active as active
from .builder import current as current
