"""Reading a profile's database, in the shape of the vendor's report."""

from __future__ import annotations

import collections
import enum
import json
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from ._errors import Error
from ._files import refuse_placeholder

if TYPE_CHECKING:
    import sqlite3

FILE_NAME = "profile.pop"
_APPLICATION_ID, _FORMAT_VERSION = 1230001491, 1
_MAX_STEPS = 2_000_000
_COSTS = ("compute", "exchange", "sync", "link", "host", "remote")


class IPU:
    class Architecture(enum.Enum):
        Ipu1 = enum.auto()
        Ipu2 = enum.auto()
        Ipu21 = enum.auto()


@dataclass(eq=False)
class Program:
    class Type(enum.Enum):
        OnTileExecute = "compute"
        DoExchange = "exchange"
        GlobalExchange = "link"
        StreamCopyMid = "stream"
        Repeat = "repeat"
        IfElse = "branch"
        Call = "call"
        Sequence = "sequence"

    type: Type
    name: str
    children: list[Program] = field(default_factory=list, repr=False)
    computeset: SimpleNamespace | None = None
    repeatCount: int = 1
    _ipu: int | None = None  # None for a step that all IPUs wait for
    _cycles: int = 0

    def accept(self, visitor: ProgramVisitor) -> None:
        getattr(visitor, f"visit{self.type.name}", lambda _program: None)(self)


class ProgramVisitor:
    """Define `visitOnTileExecute(program)` and the like, for the types of program that matter."""


@dataclass
class ExecutionStep:
    program: Program
    ipus: list[SimpleNamespace]


def _program_of(row: sqlite3.Row, sequences: dict[int, Program]) -> Program:
    kind = Program.Type("link" if row["kind"] == "collective" else row["kind"])
    vertices = [SimpleNamespace(type=SimpleNamespace(name=row["kernel"]), count=row["vertices"])]
    return Program(
        kind,
        row["name"] or "",
        [sequences[row[side]] for side in ("body", "otherwise") if row[side] is not None],
        SimpleNamespace(name=row["name"], vertices=vertices) if row["kernel"] else None,
        1 if row["count"] is None else row["count"],
        row["ipu"],
        sum(row[f"{cost}_cycles"] for cost in _COSTS),
    )


def _tile_of(row: sqlite3.Row, tiles_per_ipu: int) -> SimpleNamespace:
    code = row["code_bytes"]
    total = SimpleNamespace(
        includingGaps=row["arena_bytes"] + code, excludingGaps=row["peak_live_bytes"] + code
    )
    memory = SimpleNamespace(
        total=total,
        alwaysLiveBytes=row["always_live_bytes"] + code,
        notAlwaysLiveBytes=row["peak_live_bytes"] - row["always_live_bytes"],
    )
    return SimpleNamespace(tileId=row["ipu"] * tiles_per_ipu + row["tile"], memory=memory)


def _leaves(program: Program) -> Iterator[Program]:
    """Both sides of a branch are listed, since the profile does not record which one ran."""
    if not program.children and program.type is not Program.Type.Sequence:
        yield program
    for _ in range(program.repeatCount):
        for child in program.children:
            yield from _leaves(child)


def _count_leaves(program: Program, known: dict[Program, int]) -> int:
    if program not in known:
        known[program] = program.repeatCount * (sum(_count_leaves(c, known) for c in program.children) or 1)
    return known[program]


class Run:
    def __init__(self, name: str, cycles: int, main: Program, ipus: int) -> None:
        self.name, self.cycles, self._main, self._ipus = name, cycles, main, ipus

    @cached_property
    def steps(self) -> list[ExecutionStep]:
        if _count_leaves(self._main, {}) > _MAX_STEPS:
            raise Error(f"the run has over {_MAX_STEPS} steps, too many to list: use compilation.programs")
        made: dict[Program, ExecutionStep] = {}
        return [made.get(p) or made.setdefault(p, self._step(p)) for p in _leaves(self._main)]

    def _step(self, program: Program) -> ExecutionStep:
        cycles = (program._cycles if program._ipu in (None, ipu) else 0 for ipu in range(self._ipus))
        return ExecutionStep(program, [SimpleNamespace(cycles=count) for count in cycles])


class Execution:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.totalCycles = SimpleNamespace(total=sum(run.cycles for run in runs))

    @cached_property
    def steps(self) -> list[ExecutionStep]:
        return [step for run in self.runs for step in run.steps]


def _target_of(summary: sqlite3.Row, facts: dict[str, int], ipus: int) -> SimpleNamespace:
    older = IPU.Architecture.Ipu1 if summary["tile_bytes"] <= 256 << 10 else IPU.Architecture.Ipu2
    tiles = summary["tiles_per_ipu"]
    return SimpleNamespace(
        architecture=IPU.Architecture.Ipu21 if summary["has_float8"] else older,
        numIPUs=ipus,
        numReplicas=facts["replicas"],
        numTiles=ipus * tiles,
        tilesPerIpu=tiles,
        bytesPerTile=summary["tile_bytes"],
        bytesPerIPU=tiles * summary["tile_bytes"],
        totalMemory=ipus * tiles * summary["tile_bytes"],
        clockFrequency=summary["clock_hz"],
    )


def _version() -> str:
    try:
        return f"ipusim {metadata.version('ipusim')}"
    except metadata.PackageNotFoundError:
        return "ipusim"


class Report:
    """All its figures are modelled, and are those of one replica."""

    def __init__(self, database: sqlite3.Connection) -> None:
        summary = database.execute("SELECT * FROM summary").fetchone()
        facts = json.loads(summary["json"])

        def rows_of(table: str) -> list[sqlite3.Row]:
            """The device cpu models no tiles, so it leaves these tables out."""
            query = f"SELECT * FROM {table} ORDER BY rowid"
            return database.execute(query).fetchall() if facts["tiles"] else []

        tiles = [_tile_of(row, summary["tiles_per_ipu"]) for row in rows_of("tiles")]
        sequences: dict[int, Program] = collections.defaultdict(lambda: Program(Program.Type.Sequence, ""))
        programs = []
        for row in rows_of("steps"):
            programs.append(_program_of(row, sequences))
            sequences[row["sequence"]].children.append(programs[-1])
        ipus = max(len(tiles) // summary["tiles_per_ipu"], 1)
        self._main, self._summary = sequences[0], str(summary["text"])
        self.poplarVersion = SimpleNamespace(string=_version())
        self.compilation = SimpleNamespace(
            target=_target_of(summary, facts, ipus),
            tiles=tiles,
            programs=[*sequences.values(), *programs],
            graph=SimpleNamespace(
                numComputeSets=sum(program.computeset is not None for program in programs),
                numVertices=sum(p.computeset.vertices[0].count for p in programs if p.computeset),
                numVars=len(rows_of("buffers")),
            ),
        )
        rows = database.execute("SELECT * FROM runs ORDER BY rowid")
        self.execution = Execution([Run(row["name"] or "", row["cycles"], self._main, ipus) for row in rows])


def _tree(program: Program, depth: int, seen: set[Program]) -> Iterator[str]:
    label = f": {program.name}" if program.name else ""
    times = f" x {program.repeatCount}" if program.type is Program.Type.Repeat else ""
    cycles = f"  [{program._cycles:,} cycles]" if program._cycles else ""
    yield f"{'  ' * depth}{program.type.name}{label}{times}{cycles}{' (as above)' if program in seen else ''}"
    if program not in seen:
        seen.add(program)
        for child in program.children:
            yield from _tree(child, depth + 1, seen)


def summary_text(report: Report) -> str:
    return "\n".join((report._summary, "Program:", *_tree(report._main, 1, set()), ""))


def open_report(path: str | os.PathLike[str]) -> Report:
    """Reads the whole file, which is not needed afterwards."""
    import sqlite3  # only now, since some Pythons are built without it

    file = Path(path)
    if not file.is_file():
        raise FileNotFoundError(f"there is no profile '{file}'")
    refuse_placeholder(file, "a profile")
    try:
        with closing(
            sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda raw: raw.decode("utf-8", "replace")
            owner, version = (
                database.execute(f"PRAGMA {n}").fetchone()[0] for n in ("application_id", "user_version")
            )
            if owner != _APPLICATION_ID:
                raise Error(f"'{file}' is not a profile that ipusim wrote")
            if version > _FORMAT_VERSION:
                raise Error(f"'{file}' has format version {version}, which needs a newer ipusim")
            return Report(database)
    except (sqlite3.Error, LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise Error(f"'{file}' is not a whole ipusim profile: {error}") from None
