"""The vendor's interface to profiles, for those that ipusim writes."""

import os

from ipusim._report import IPU, ExecutionStep, Program, ProgramVisitor, Report
from ipusim._report import open_report as _open_report

from . import pva_core

__all__ = ["IPU", "ExecutionStep", "Program", "ProgramVisitor", "Report", "openReport", "pva_core"]


def openReport(path: str | os.PathLike[str], _debug_path: object = None, /) -> Report:
    """A profile holds its own names and source lines, so a second file is not read."""
    return _open_report(path)
