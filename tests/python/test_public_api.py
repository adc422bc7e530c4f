"""Whatever a release made public stays: C symbols and their types, flags, and Python names."""

import subprocess
import sys
from pathlib import Path

import pytest

import list_api


def items(lines):
    entries = (line.partition(": ") for line in lines)
    return {f"{owner}: {member}" for owner, _, members in entries for member in members.split("; ")}


@pytest.fixture(scope="module")
def present():
    """From a new process, since using some classes adds to them."""
    return items(subprocess.check_output([sys.executable, list_api.__file__], text=True).splitlines())


@pytest.fixture(scope="module")
def promised():
    return items(Path(__file__).with_name("public_api.txt").read_text().splitlines())


def test_nothing_has_disappeared_or_changed(present, promised):
    assert sorted(promised - present) == []


def test_nothing_became_public_by_accident(present, promised):
    assert sorted(present - promised) == [], "make these private, or list them: see docs/compatibility.md"
