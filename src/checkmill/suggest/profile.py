"""What each column of a source holds."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from checkmill.compute.privacy import is_personal, words_of
from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.suggest.formats import Format, likely_formats
from checkmill.suggest.probe import ROWS, Probe, Subject, metric
from checkmill.suggest.spreads import Spread, find_spreads
from checkmill.syntax.types import STRING, Column, ColumnType

MOST_CATEGORIES = 50
_LEAST_FITTING = 0.95
_DRESSED_NUMBER = re.compile(r"[-+]?[$€£¥]? ?(0|[1-9][0-9]*)([.,'\s][0-9]+)*\s?([$€£¥%]|[A-Za-z]{1,3})?")
_ID_WORDS = ("id", "key", "pk", "uuid", "guid", "no", "nr", "num", "number", "code", "sku", "ref")


@dataclass
class Profile:
    name: str
    type: ColumnType
    is_partition: bool
    present: int = 0
    commonest: Mapping[str, int] = field(default_factory=dict)
    """The number of rows with each value, for one more value than a domain may have."""
    format: Format | None = None
    """That of nearly all of a text column's values."""
    bad_values: int = 0
    rival: Format | None = None
    """Another date format that fits as well."""
    spread: Spread | None = None

    @property
    def is_number(self) -> bool:
        return self.type.is_exact or self.type.is_floating or bool(self.format and self.format.kind == "number")

    @property
    def is_whole(self) -> bool:
        has_fraction = any(re.search(r"\.0*[1-9]", value) for value in self.commonest)
        return self.is_number and not self.type.is_floating and not has_fraction

    @property
    def has_dressed_numbers(self) -> bool:
        """Whether it seems to hold numbers that cannot be read, for their units or separators of thousands."""
        dressed = sum(bool(_DRESSED_NUMBER.fullmatch(value.strip())) for value in self.commonest)
        return not (self.is_number or self.is_date or self.is_personal) and dressed > 0.9 * len(self.commonest)

    @property
    def is_date(self) -> bool:
        return self.type.is_temporal or bool(self.format and self.format.kind == "date")

    @property
    def is_named_as_id(self) -> bool:
        return any(word in _ID_WORDS for word in words_of(self.name)[-1:])

    @property
    def is_personal(self) -> bool:
        return is_personal(self.name, self.commonest)


def profile(subject: Subject, relation: Relation, probe: Probe) -> tuple[int, list[Profile], list[str]]:
    """The number of rows, the columns that can be measured, and a note on each other. A struct's fields are columns."""
    columns, left_out = [], []
    for name, kind in _leaves(relation.columns, ""):
        if obstacle := _obstacle(name, kind, relation):
            left_out.append((name, obstacle))
        else:
            columns.append(Profile(name, kind, name in subject.partitions))
    nulls = [metric("nullValues", each.name) for each in columns]
    tops = {
        each.name: metric("topN", each.name, targetNumber=MOST_CATEGORIES + 1)
        for each in columns
        if each.type == STRING or each.type.is_exact or each.type.is_temporal
    }
    probe.progress("Counting the values of each column")
    answers = probe.measure(subject, [ROWS, *nulls, *tops.values()])
    rows = answers.number(ROWS)
    if math.isnan(rows):
        raise DataError(answers[ROWS][0].additional_result or "its rows cannot be counted")
    measured = []
    for each, asked in zip(columns, nulls, strict=True):
        if not math.isnan(answers.number(asked)):
            each.present = int(rows - answers.number(asked))
            ranks = [rank for rank in answers[tops[each.name]] if rank.is_rank] if each.name in tops else []
            each.commonest = {rank.additional_result or "": round(rank.result * each.present) for rank in ranks}
            measured.append(each)
        else:
            left_out.append((each.name, answers[asked][0].additional_result or "it cannot be read"))
    _find_formats(subject, [each for each in measured if each.type == STRING and each.commonest], probe)
    spreads = find_spreads(subject, [each.name for each in measured if each.is_number and each.present], probe)
    for each in measured:
        each.spread = spreads.get(each.name)
    return int(rows), measured, [f"The column '{name}' has no check: {why}" for name, why in dict.fromkeys(left_out)]


def _leaves(columns: Sequence[Column], prefix: str) -> Iterator[tuple[str, ColumnType]]:
    for column in columns:
        if column.type.kind == "struct":
            yield from _leaves(column.type.children, f"{prefix}{column.name}.")
        else:
            yield prefix + column.name, column.type


def _obstacle(name: str, kind: ColumnType, relation: Relation) -> str | None:
    """Why no metric can read the column, if none can."""
    if not name:
        return "it has no name"
    try:
        return None if relation.locate(name).type == kind else "another column has the same name"
    except DataError as error:
        return str(error)


def _find_formats(subject: Subject, columns: Sequence[Profile], probe: Probe) -> None:
    likely = {each.name: list(likely_formats(list(each.commonest))) for each in columns}
    probe.progress("Trying formats")
    answers = probe.measure(subject, [each.matching(name) for name, formats in likely.items() for each in formats])
    for column in columns:
        counts = {each: answers.number(each.matching(column.name)) for each in likely[column.name]}
        fitting = [each for each in counts if counts[each] >= _LEAST_FITTING * column.present]
        if fitting:
            alike = [each for each in fitting if each.kind == fitting[0].kind]
            best = column.format = max(alike, key=counts.__getitem__)
            column.bad_values = column.present - int(counts[best])
            rivals = (each for each in alike if counts[each] == counts[best] and each.text[:1] != best.text[:1])
            column.rival = next(rivals, None) if best.kind == "date" else None
