"""Find the cells that are there, and that a metric cannot read as the number or the date that it needs."""

from collections.abc import Sequence
from dataclasses import field, replace

from checkmill.compute.cells import Cell, compare, missing, only_if, present
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import Answers, Key
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.definition import Inputs, Measure
from checkmill.results import MetricResult, Unreadable
from checkmill.runs.spellings import date_spelling, number_spelling
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.sql import Expr, all_of, any_of, sql
from checkmill.syntax.types import STRING

_SAMPLES = 8
_LONGEST_SAMPLE = 100


@frozen
class Suspect:
    """A column that may have such cells."""

    column: str
    text: Expr
    is_unreadable: Expr
    pattern: DatePattern | None = field(hash=False)
    """Set for dates."""
    in_filter: bool = False

    def found(self, cells: int, sample: Sequence[str], format_key: str | None = None) -> Unreadable:
        """`format_key` is the key that sets the pattern, for a column that no condition reads."""
        if self.pattern is None:
            wanted, spelling = "a number", number_spelling(sample)
        else:
            wanted = "a date" if self.in_filter else f"a date in the pattern {self.pattern.text}"
            spelling = date_spelling(sample, self.pattern, self.column, format_key)
        return Unreadable(column=self.column, cells=cells, wanted=wanted, spelling=spelling, in_filter=self.in_filter)


@frozen
class UnreadCells:
    """Those that a filter or a virtual source could not read, before their rows reached a metric."""

    cells: Sequence[Unreadable]
    more: int | None
    """For a count: the most that it can lack for them. None if they could move the result either way."""


def suspects(measure: Measure, inputs: Inputs) -> list[Suspect | None]:
    """For each of the metric's columns. None where its type leaves no room for such cells."""
    if not (reads := measure.reads):
        return [None] * len(inputs.cells)
    return [
        None
        if cell.type.is_temporal == bool(reads.pattern) and (reads.pattern or _is_any_number(cell, value))
        else Suspect(name, cell.text, is_unreadable(cell, missing(value)), reads.pattern)
        for name, cell, value in zip(inputs.names, inputs.cells, reads.values, strict=True)
    ]


def is_unreadable(cell: Cell, gives_nothing: Expr) -> Expr:
    """Never null."""
    return cell.share(sql("case when $nothing then $given else false end", nothing=gives_nothing, given=_given(cell)))


def could_be_counted(measure: Measure, cells: Sequence[Cell], own: Sequence[Suspect | None]) -> list[Expr | None]:
    """For each condition that the metric counts: where it could be met, for all that is known of unreadable cells."""
    if not measure.reads or measure.reads.is_the_question or not any(own):
        return [None] * len(measure.counted)
    if len(measure.counted) == len(own):
        return [each.is_unreadable if each else None for each in own]
    in_row = any_of([each.is_unreadable for each in own if each])
    return [all_of([in_row, *map(_given, cells)]) for _ in measure.counted]


def sample_questions(suspect: Suspect, scan: Scan, primitives: Primitives) -> list[Expr]:
    """For a few different unreadable cells, from anywhere in the source."""
    start = sql("substring($text, 1, $length)", text=suspect.text, length=_LONGEST_SAMPLE)
    text = scan.share(only_if(suspect.is_unreadable, start))
    lot = sql("abs($hash % $count)", hash=primitives.fingerprint(text), count=_SAMPLES)
    lot = scan.share(only_if(suspect.is_unreadable, lot))
    return [sql("max($text)", text=only_if(compare(lot, "=", n), text)) for n in range(_SAMPLES)]


def sample_in(answers: Answers, questions: Sequence[Expr], key: Key) -> list[str]:
    """If they failed, the counts stand without their spelling."""
    texts = (own.get(key) for each in questions if not isinstance(own := answers[each], DataError))
    return [text for text in texts if text is not None]


def with_unread(record: MetricResult, unread: UnreadCells) -> MetricResult:
    if not (seen := record.seen):
        return record
    at_most = None
    if unread.more is not None and (seen.at_most is not None or not seen.unreadable):
        at_most = (record.result if seen.at_most is None else seen.at_most) + unread.more
    unreadable = tuple(dict.fromkeys([*seen.unreadable, *unread.cells]))
    return replace(record, seen=replace(seen, unreadable=unreadable, at_most=at_most))


def _is_any_number(cell: Cell, value: Expr) -> bool:
    """A whole number cannot be had of an infinity."""
    return cell.number_type.is_exact or (cell.type.is_floating and value == cell.number)


def _given(cell: Cell) -> Expr:
    """Neither null nor NaN."""
    if cell.type.is_floating:
        return present(cell.number)
    if cell.type == STRING:
        return sql("coalesce(lower(trim($text)) <> 'nan', false)", text=cell.value)
    return present(cell.value)
