"""Another name under which programs look for the report's classes."""

from ipusim._report import IPU, ExecutionStep, Program, ProgramVisitor, Report

__all__ = ["IPU", "ExecutionStep", "Program", "ProgramVisitor", "Report"]
