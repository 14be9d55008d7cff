"""How the terminal names what became of a check."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import TextIO

from checkmill.cli.console import styled
from checkmill.results import CheckResult, Status

INDENT = " " * 7
"""Of the lines under a verdict, which start where the text after its label does."""


class Verdict(Enum):
    """Gravest first."""

    FAILED = ("FAIL", "red", "failed")
    ERROR = ("ERROR", "yellow", "could not be judged")
    WARNED = ("WARN", "yellow", "warned")
    MUTED = ("MUTED", "dim", "muted")
    NEW_LEVEL = ("LEVEL", "cyan", "at a new level")
    LEARNING = ("LEARN", "cyan", "still learning")
    PASSED = ("ok", "green", "passed")

    def __init__(self, mark: str, style: str, phrase: str) -> None:
        self.mark, self.style, self.phrase = mark, style, phrase

    @classmethod
    def of(cls, check: CheckResult) -> "Verdict":
        if check.passed:
            return cls.LEARNING if check.is_learning else cls.NEW_LEVEL if check.is_new_level else cls.PASSED
        if check.is_muted:
            return cls.MUTED
        return cls.WARNED if check.is_warning else cls.ERROR if check.status is Status.ERROR else cls.FAILED

    def label(self, stream: TextIO) -> str:
        return styled(f"{self.mark:<5}", self.style, stream)


def gravest(checks: Iterable[CheckResult]) -> Verdict:
    found = set(map(Verdict.of, checks))
    return next((verdict for verdict in Verdict if verdict in found), Verdict.PASSED)


def tally_of(checks: Iterable[CheckResult]) -> str:
    """Such as `1 failed, 2 still learning, 5 passed`."""
    counts = Counter(map(Verdict.of, checks))
    return ", ".join(f"{counts[verdict]:,} {verdict.phrase}" for verdict in Verdict if counts[verdict])
