"""Formats that a sample of text values suggests. The engine then tries each on all rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from checkmill.metrics.failing_rows import UUID
from checkmill.suggest.probe import Metric, metric
from checkmill.syntax.dates import date_pattern

_DAYS = ("yyyy-MM-dd", "yyyy/MM/dd", "dd.MM.yyyy", "d.M.yyyy", "d/M/yyyy", "M/d/yyyy", "d-M-yyyy", "d MMM yyyy")
_FRACTIONS = ("", ".SSS", ".SSSSSS", "[.SSSSSS][.SSS]")
_TIMES = (
    "",
    *(
        f"{mark}HH:mm:ss{fraction}{zone}"
        for mark in ("'T'", " ")
        for fraction in _FRACTIONS
        for zone in ("", "XXX", "X")
    ),
    " H:mm[:ss]",
    " h:mm[:ss] a",
)
_KNOWN = {
    "an email address": r"[^@\s]+@[^@\s]+\.[^@\s]+",
    "a UUID": UUID,
    "a web address": r"https?://\S+",
}
_CLASSES = ("[A-Z]", "[a-z]", "[0-9]")
_MOSTLY = 0.9


@dataclass(frozen=True)
class Format:
    kind: str
    """`number`, `date` or `pattern`."""
    phrase: str
    text: str = ""

    @property
    def type(self) -> str | None:
        """Its name in the rule `type`, if it has one."""
        if self.kind == "date":
            return "date" if self.text in _DAYS else "timestamp"
        return {"a number": "number", "an email address": "email", "a UUID": "uuid"}.get(self.phrase)

    def matching(self, column: str) -> Metric:
        if self.kind == "number":
            return metric("castedNumber", column)
        if self.kind == "date":
            return metric("formattedDate", column, dateFormat=self.text)
        return metric("regexMatch", column, regex=self.text, fullMatch=True)


def likely_formats(sample: Sequence[str]) -> Iterator[Format]:
    """The most telling first."""
    sample = [value[:200] for value in sample]

    def mostly(regex: str) -> bool:
        return sum(bool(re.fullmatch(regex, value)) for value in sample) >= _MOSTLY * len(sample) - 1 and any(
            re.fullmatch(regex, value) for value in sample
        )

    if not any(re.match(r"0[0-9]|\+[0-9]{7}", value) for value in sample):  # those are codes
        yield Format("number", "a number")
    for day in _DAYS:
        if mostly(f"{date_pattern(day).regex}.*"):
            patterns = [day + time for time in _TIMES if mostly(date_pattern(day + time).regex)]
            yield from (Format("date", f"a date like {each}", each) for each in patterns)
    yield from (Format("pattern", phrase, regex) for phrase, regex in _KNOWN.items() if mostly(regex))
    for regex in dict.fromkeys((*_shapes(sample), "[A-Z0-9]+")):
        if mostly(regex):
            yield Format("pattern", f"a code like {regex}", regex)


def _shapes(sample: Sequence[str]) -> Iterator[str]:
    """Only classes of characters and punctuation, so that a pattern gives no value away."""
    runs = [[(part, len(list(run))) for part, run in groupby(map(_class_of, value))] for value in sample]
    parts = [part for part, _ in runs[0]]
    is_wordy = "[a-z]" in parts and "[0-9]" not in parts
    if is_wordy or not 0 < len(parts) <= 9 or "" in parts or any([part for part, _ in each] != parts for each in runs):
        return
    # A number that is not padded with zeros will grow longer.
    is_padded = any(re.search("(?<![0-9])0[0-9]", value) for value in sample)
    fixed = []
    for place, part in enumerate(parts):
        length, *others = {each[place][1] for each in runs}
        varies = others or (part == "[0-9]" and not is_padded)
        fixed.append(part + ("+" if varies else "" if length == 1 else f"{{{length}}}"))
    yield "".join(fixed)
    yield "".join(f"{part}+" for part in parts)


def _class_of(character: str) -> str:
    if character in "-_/:# ":
        return character
    return next((each for each in (*_CLASSES, "[.]", "[+]", "[(]", "[)]") if re.fullmatch(each, character)), "")
