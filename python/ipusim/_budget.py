"""Holding sessions to the options max-cycles and max-tile-bytes."""

import dataclasses

from ._errors import OverBudgetError, check, create
from ._library import Pointer, lib
from ._options import Options


@dataclasses.dataclass
class Budget:
    options: Options
    has_seen_program: bool = False
    has_seen_run: bool = False

    @staticmethod
    def of(options: Options) -> "Budget | None":
        return Budget(options) if options.get("max-cycles") or options.get("max-tile-bytes") else None

    def apply(self, profile: Pointer, has_run: bool) -> None:
        self.has_seen_program = True
        self.has_seen_run |= has_run
        check(lib.ipu_profile_check_budget(profile, self.options.handle))


of_test: Budget | None = None  # it holds for every session, whenever that was compiled
first_excess = ""  # over a session's own budget, since a script may catch the error


def enforce(session: Pointer, own: Budget | None, has_run: bool) -> None:
    global first_excess
    if not own and not of_test:
        return
    with create("ipu_profile", lib.ipu_session_profile, session) as profile:
        if of_test:
            of_test.apply(profile, has_run)
        try:
            if own:
                own.apply(profile, has_run)
        except OverBudgetError as excess:
            first_excess = first_excess or str(excess)
            raise
