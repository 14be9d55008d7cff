"""The rows of a slice, in SQL that every executor reads."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from itertools import groupby

from sqlglot import exp

from checkmill.compute.cells import Cell, Comparison, compare
from checkmill.compute.primitives import Primitives
from checkmill.compute.relation import Located, Relation
from checkmill.compute.scan import Scan
from checkmill.entries.slices import Bound, Slice, Span, has_time
from checkmill.entries.sources import ALL_ROWS, Filters
from checkmill.errors import DataError
from checkmill.stored_dates import EPOCH
from checkmill.syntax.dates import EXPORTED_TIMESTAMP, DatePattern, Letters
from checkmill.syntax.expressions import parse_condition
from checkmill.syntax.sql import Expr, all_of, any_of, cast, column, identifier, literal, select, sql
from checkmill.syntax.types import STRING, ColumnType

_DATE, _TIMESTAMP, _LONG = ColumnType("date"), ColumnType("timestamp"), ColumnType("long")
_MOST_LISTED_DAYS = 1000
_HAS_AN_OFFSET = "^.{16}.*[^0-9:.]"


class SliceColumn:
    """The column that tells each row's time. Raises `DataError` if it cannot."""

    def __init__(self, relation: Relation, scan: Scan, primitives: Primitives, of: Slice) -> None:
        located = slice_column(relation, of)
        self._value, self._type, self._primitives = located.value, located.type, primitives
        self._slice = of
        self.pattern = _pattern_of(of)
        self._is_plain = self._type.is_temporal or (self._type.is_exact and self.pattern.text == "yyyyMMdd")
        """Whether its cells are compared as they are."""
        self.cell = Cell(located.value, located.type, primitives, scan.share)
        if _may_lack_a_zero(of, located.type):
            width = _digits_of(self.pattern)
            padded = sql("lpad($text, $width, '0')", text=self.cell.text, width=width)
            is_short = sql("length($text) = $width - 1", text=self.cell.text, width=width)
            self.cell = replace(self.cell, own_text=_either(is_short, padded, self.cell.text))

    def within(self, span: Span) -> Expr:
        """A plain range, which is all that a date or a timestamp needs. Text in that range is then read in full."""
        plain = plain_range(self._value, self._type, span)
        if self._is_plain and self._type.is_exact:
            return all_of([*plain, any_of([_between(self._value, *each) for each in _numbers_by_month(span)])])
        exact = [self._compared(span, ">=", span.start), self._compared(span, "<", span.end)]
        return all_of([*dict.fromkeys([*plain, *exact])])

    def is_outside_usual_years(self) -> Expr | None:
        """For numbers that sort by time: true outside the years 1900 to 2100, which an index can tell at once."""
        if not (bounds := _usual_numbers(self._slice, self._type)):
            return None
        low, high = map(_constant, bounds)
        return any_of([compare(self._value, "<", low), compare(self._value, ">=", high)])

    def number(self, spans: Sequence[Span], *, in_database: bool) -> Expr:
        """The place of the span that holds a row, or null. The spans are in order, and do not overlap."""
        if in_database and not self._is_plain and self._slice.is_whole_days:
            # A database would read the text anew for each comparison.
            days = [(day, place) for place, each in enumerate(spans) for day in each.days()]
            branches = [exp.If(this=_constant(day), true=literal(place)) for day, place in days]
            return exp.Case(this=self.cell.day(self.pattern), ifs=branches)
        starting: dict[datetime, int | None] = {each.end: None for each in spans}
        starting.update((each.start, place) for place, each in enumerate(spans) if each.start < each.end)
        starts = sorted(starting)

        def among(first: int, last: int) -> Expr:
            """By halves. -1 stands for the time before the first start."""
            if first == last:
                return literal(starting[starts[first]] if first >= 0 else None)
            middle = (first + last + 1) // 2
            is_before = self._compared(spans[0], "<", starts[middle])
            return _either(is_before, among(first, middle - 1), among(middle, last))

        return among(-1, len(starts) - 1)

    def _compared(self, span: Span, comparison: Comparison, moment: datetime) -> Expr:
        clock = span.on_the_clock(moment)
        if self._type.kind == "date":
            return compare(self._value, comparison, _constant(clock.date()))
        if self._type.is_exact and self._is_plain:
            return compare(self._value, comparison, int(self.pattern.format(clock)))
        if not self._is_plain and not has_time(self.pattern):
            return compare(self.cell.day(self.pattern), comparison, _constant(clock.date()))
        read = self.cell.moment(self.pattern)
        if not span.is_at_a_change(moment):
            return compare(read, comparison, _constant(clock))
        microseconds = (moment - EPOCH) // timedelta(microseconds=1)
        return compare(self._primitives.epoch_microseconds(read), comparison, microseconds)


def slice_column(relation: Relation, of: Slice) -> Located:
    """Raises `DataError` unless the relation has it, and it can tell each row's time."""
    try:
        located = relation.locate(of.column)
    except DataError as error:
        raise DataError(f"its slice needs a column, but {error}") from error
    _require_times(located.type, of)
    return located


def plain_range(value: Expr, column_type: ColumnType, span: Span) -> list[Expr]:
    """Comparisons of the bare column that keep at least the slice. There are none if it does not sort by time."""
    if not (bounds := span.bounds(column_type)):
        return []
    return [compare(value, ">=", _constant(bounds[0])), compare(value, "<", _constant(bounds[1]))]


def sliced(relation: Relation, primitives: Primitives, span: Span) -> Relation:
    """With a query for its `rows`."""
    names = [each.sql_name for each in (*relation.columns, *relation.hidden)]
    scan = Scan(relation.rows, names)
    within = SliceColumn(relation, scan, primitives, span.slice).within(span)
    return replace(relation, rows=scan.select([column(name) for name in names], within), is_partial=False)


def near_slices(relation: Relation, spans: Sequence[Span]) -> Expr:
    """A query for at least their rows, which reads no text as a time."""
    located = slice_column(relation, spans[0].slice)
    is_near = any_of([all_of(plain_range(located.value, located.type, each)) for each in spans])
    return select([column(each.sql_name) for each in (*relation.columns, *relation.hidden)], relation.rows, is_near)


def likeliest_type(of: Slice) -> ColumnType:
    """Of its column. A reader leaves files out before it knows their columns."""
    return _TIMESTAMP if not of.date_format else _LONG if _digits_of(of.date_format) else STRING


def pruning(span: Span, column_type: ColumnType, *, in_folders: bool) -> Filters:
    """Spark SQL that keeps at least the slice. Of partition folders, it also keeps those whose key is not a date."""
    name, pattern = identifier(span.column).sql("spark"), span.slice.date_format
    if bounds := span.bounds(_TIMESTAMP if column_type.is_temporal else column_type):
        kept = f"{name} >= {_in_spark(bounds[0])} and {name} < {_in_spark(bounds[1])}"
    elif pattern and (days := _every_day(span, pattern)):
        kept = f"{name} in ({', '.join(_in_spark(int(each) if column_type.is_exact else each) for each in days)})"
    else:
        return ALL_ROWS
    if column_type.is_temporal or not in_folders:
        return ((parse_condition(kept),),)
    if not pattern and (days_only := span.bounds(_DATE)):
        low, high = map(_in_spark, days_only)
        kept = f"({name} >= {low} and {name} < {high}) or ({kept} and {name} rlike '{_HAS_AN_OFFSET}')"
    return ((parse_condition(kept),), *_not_written_as_dates(span.slice, column_type))


def no_rows(of: Slice) -> Filters:
    """Spark SQL that keeps what an empty slice does. Spark prunes only by conditions that name a column."""
    name = identifier(of.column).sql("spark")
    return ((parse_condition(f"{name} is null and {name} is not null"),),)


def unreadable_in_table(of: Slice, column_type: ColumnType) -> Filters:
    """Spark SQL that keeps the rows in which a table's cells that are not dates are looked for."""
    if bounds := _usual_numbers(of, column_type):
        name = identifier(of.column).sql("spark")
        return ((parse_condition(f"{name} < {bounds[0]} or {name} >= {bounds[1]}"),),)
    return _not_written_as_dates(of, column_type)


def _not_written_as_dates(of: Slice, column_type: ColumnType) -> Filters:
    name, regex = identifier(of.column).sql("spark"), _in_spark(f"^{_pattern_of(of).regex}$")
    texts = [f"string({name})", *([f"concat('0', {name})"] if _may_lack_a_zero(of, column_type) else [])]
    no_such_day = "" if of.date_format else f" or to_date(substr({name}, 1, 10)) is null"
    return ((parse_condition(f"not ({' or '.join(f'{each} rlike {regex}' for each in texts)}){no_such_day}"),),)


def _pattern_of(of: Slice) -> DatePattern:
    return of.date_format.in_any_case if of.date_format else EXPORTED_TIMESTAMP


def _usual_numbers(of: Slice, column_type: ColumnType) -> tuple[Bound, Bound] | None:
    years = Span(of, datetime(1900, 1, 1, tzinfo=UTC), datetime(2101, 1, 1, tzinfo=UTC), UTC)
    return years.bounds(column_type) if column_type.is_exact else None


def _numbers_by_month(span: Span) -> list[tuple[int, int]]:
    """The first and the last day in each, as yyyyMMdd. Between them lie numbers such as 20260132, which are no days."""
    days = (int(f"{each:%Y%m%d}") for each in span.days())
    months = ([*own] for _, own in groupby(days, lambda day: day // 100))
    return [(each[0], each[-1]) for each in months]


def _between(value: Expr, first: int, last: int) -> Expr:
    return all_of([compare(value, ">=", first), compare(value, "<=", last)])


def _may_lack_a_zero(of: Slice, column_type: ColumnType) -> bool:
    """As a number, 01012013 is 1012013."""
    pattern = _pattern_of(of)
    return column_type.is_exact and bool(_digits_of(pattern)) and not pattern.text.startswith("yyyy")


def _require_times(column_type: ColumnType, of: Slice) -> None:
    holds = f"its slice is by '{of.column}', which holds"
    if column_type.kind == "date" and not of.is_whole_days:
        raise DataError(f"{holds} dates with no time of day, so length and offset must be in days, as 1d")
    is_whole = column_type.is_exact and not column_type.scale
    if is_whole and not of.date_format:
        raise DataError(
            f"{holds} numbers; say how they are written, as in slice: {{column: {of.column}, dateFormat: yyyyMMdd}}, "
            "or convert them in a select source, as with timestamp_seconds(), and slice that"
        )
    if not (is_whole or column_type.is_temporal or column_type == STRING):
        raise DataError(
            f"{holds} values of the type {column_type}, and not dates, timestamps, text or whole numbers; "
            "convert them in a select source, and slice that"
        )


def _digits_of(pattern: DatePattern) -> int:
    """How many it writes, if it writes nothing else."""
    widths = [part.width if isinstance(part, Letters) and not part.names else None for part in pattern.parts]
    return sum(filter(None, widths)) if all(widths) and "offset" not in pattern.slots else 0


def _every_day(span: Span, pattern: DatePattern) -> list[str]:
    """As they are written, if there is only one way to write each."""
    is_fixed = all(isinstance(each, str) or (isinstance(each, Letters) and each.width) for each in pattern.parts)
    has_names = any(isinstance(each, Letters) and each.names for each in pattern.parts)
    if has_time(pattern) or has_names or not is_fixed or len(days := span.days()) > _MOST_LISTED_DAYS:
        return []
    return [pattern.format(datetime.combine(each, time())) for each in days]


def _either(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return exp.Case(ifs=[exp.If(this=condition, true=then)], default=otherwise)


def _constant(bound: Bound) -> Expr:
    if isinstance(bound, datetime):
        return cast(bound.replace(tzinfo=None).isoformat(" "), _TIMESTAMP)
    return literal(bound) if isinstance(bound, str | int) else cast(bound.isoformat(), _DATE)


def _in_spark(bound: Bound) -> str:
    """Midnight is written as a date, which both a date and a timestamp can be compared with."""
    if isinstance(bound, datetime):
        bound = bound.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    return literal(bound if isinstance(bound, int) else str(bound)).sql("spark")
