"""Match cells with a backtracking engine, within limits on its time for one cell and for all."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from checkmill.errors import DataError
from checkmill.syntax.regex import JavaRegex
from checkmill.wording import printable

_SECONDS_PER_CELL = 3.0
# An ordinary regex is hundreds of times faster than this pace, so it never falls behind, whatever the number of rows.
_PACE_PER_CELL, _PACE_PER_CHARACTER = 1e-3, 1e-6
_MOST_SECONDS_BEHIND = 5.0
_TURN = 0.1


class TimedRegex:
    def __init__(self, regex: JavaRegex, *, whole: bool) -> None:
        from regex import compile as compile_regex

        compiled = compile_regex(regex.backtracking)
        # Keeping the GIL stops a wait for it from counting against the timeout.
        self._match = partial(compiled.fullmatch if whole else compiled.search, concurrent=False)
        self._text, self._behind = regex.text, 0.0

    def start_afresh(self) -> None:
        self._behind = 0.0

    def matches(self, cells: Sequence[str], is_stopped: Callable[[], bool] = bool) -> list[bool]:
        """Raises `DataError` past a limit."""
        found: list[bool] = []
        while len(found) < len(cells):
            if is_stopped():
                raise DataError("the run was stopped")
            first, started = len(found), time.thread_time()  # a busy machine does not count against it
            found += self._for_a_turn(cells[first:])
            done = cells[first : len(found)]
            allowed = len(done) * _PACE_PER_CELL + sum(map(len, done)) * _PACE_PER_CHARACTER
            behind = max(self._behind + time.thread_time() - started - allowed, 0)
            # Cells of another column, for which the regex is quick, are not refused for this one's sake.
            self._behind = min(behind, _MOST_SECONDS_BEHIND)
            if behind > _MOST_SECONDS_BEHIND:
                raise self._refusal(f"fell more than {_MOST_SECONDS_BEHIND:g} seconds behind 1,000 values a second")
        return found

    def _for_a_turn(self, cells: Sequence[str]) -> list[bool]:
        found, match, end = [], self._match, time.monotonic() + _TURN
        try:
            for cell in cells:
                found.append(match(cell, timeout=_SECONDS_PER_CELL) is not None)
                if time.monotonic() > end:
                    break
        except TimeoutError:
            raise self._refusal(f"took more than {_SECONDS_PER_CELL:g} seconds on one value") from None
        return found

    def _refusal(self, fault: str) -> DataError:
        return DataError(f"the regex '{printable(self._text)}' {fault}; look for a repeat inside a repeat")
