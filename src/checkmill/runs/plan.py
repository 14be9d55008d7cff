"""Turn metrics into questions. Planning reads no data, and knows nothing of how an executor answers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlglot import exp

from checkmill.compute.catalog import OpenSource
from checkmill.compute.cells import Cell, missing, present
from checkmill.compute.executor import ROWS, as_columns, key_columns
from checkmill.compute.long_texts import LONGEST_IN_ERROR, cut_to
from checkmill.compute.meanings import Side, comparable
from checkmill.compute.open_decimals import own_text
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import Distinct, Question, Repeats
from checkmill.compute.relation import Located, Relation
from checkmill.compute.scan import Scan
from checkmill.entries.slices import Slice
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.metrics.definition import Fault, Inputs, Measure, RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.failing_rows import FailingRows
from checkmill.runs.readings import PlannedFault, Reading, counting, plan_fault, reading_for, where_seen
from checkmill.runs.text_reads import ordered_texts, text_reads
from checkmill.runs.unreadable import Suspect, could_be_counted, is_unreadable, suspects
from checkmill.secrets import MASK
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.expressions import Condition, parse_condition
from checkmill.syntax.sql import Expr, all_of, any_of, literal, over, sql

_SHOWN_WITHOUT_KEY = 5
_BULKY = ("array", "map", "struct", "binary", "other", "void")


@frozen
class PlannedMetric:
    """A metric of the whole source, or of each of its groups."""

    entry: RegularMetric
    by: tuple[Expr, ...]
    """What its rows are grouped by: a backfill's date, if any, and then the user's columns."""
    measure: Measure
    readings: Sequence[Reading]
    """One for each of the measure's needs."""
    in_error: PlannedFault | None
    is_sensitive: bool
    seen: Expr | None
    """True for the rows that pass its filter."""
    rows: Reading
    unreadable: Mapping[Suspect, Reading]
    could_be_counted: Sequence[Reading]
    """They add up to what a count may lack for its unreadable cells."""

    @property
    def questions(self) -> list[Question]:
        errors = [self.in_error.count] if self.in_error else []
        evidence = [self.rows, *self.unreadable.values(), *self.could_be_counted]
        return [question for reading in (*self.readings, *errors, *evidence) for question in reading.questions]


class Planner:
    """For one relation. Raises `DataError` where a metric does not fit it, or its primitives decline."""

    def __init__(
        self,
        relation: Relation,
        primitives: Primitives,
        run: RunFacts,
        source: OpenSource | None = None,
        conditions: Sequence[Condition] = (),
        beside: Callable[[str], "Planner"] | None = None,
    ) -> None:
        """The `source` has the rows of the relation that meet the `conditions`. `beside` plans for another source."""
        self.relation, self.primitives, self._run = relation, primitives, run
        self.source = source or OpenSource(relation, (), ())
        self._cells: dict[Located, Cell] = {}
        self._beside, self._others = beside, dict[str, Planner]()
        self.scan = Scan(relation.rows, [column.sql_name for column in (*relation.columns, *relation.hidden)])
        self._columns_used: set[str] = set()
        self.kept = all_of([self.condition(each) for each in conditions]) if conditions else None
        self.rows = self.scan.where(self.kept) if self.kept else self.scan
        """Those of the source."""

    def beside(self, source_id: str) -> "Planner":
        assert self._beside
        if source_id not in self._others:
            self._others[source_id] = self._beside(source_id)
        return self._others[source_id]

    def uses(self, values: Sequence[Expr]) -> None:
        self._columns_used |= self.scan.source_columns(values)

    def all_columns_used(self, source_id: str) -> dict[str, set[str]]:
        """By source id, the SQL names of those that its questions read. `source_id` is that of its own."""
        used = {each: set(other._columns_used) for each, other in self._others.items()}
        return used | {source_id: self._columns_used | used.get(source_id, set())}

    def select(self, outputs: Sequence[Expr], where: Expr | None = None) -> exp.Select:
        """A query on the source's rows."""
        self.uses([*outputs, *([where] if where else [])])
        return self.rows.select(outputs, where)

    def locate_in(self, source_id: str, name: str) -> Located:
        relation = self.beside(source_id).relation
        try:
            return relation.locate(name)
        except DataError as error:
            raise DataError(f"in {source_id}, {error}") from None

    def comparable(self, column: Located, other: "Planner", its_column: Located) -> tuple[Cell, Cell]:
        return comparable(self._side(column), other._side(its_column), self._run.reference_date.tzinfo)

    def is_absent(
        self, source_id: str, columns: Sequence[str], its_columns: Sequence[str], *, nulls_are_equal: bool = False
    ) -> Expr:
        other = self.beside(source_id)
        pairs = [
            self.comparable(self.relation.locate(name), other, self.locate_in(source_id, its))
            for name, its in zip(columns, its_columns, strict=True)
        ]
        keys = [its.value for _, its in pairs]
        rows = other.select(as_columns(keys, key_columns(keys)))
        return self.scan.is_absent([own.value for own, _ in pairs], rows, nulls_are_equal=nulls_are_equal)

    def plan(self, entry: RegularMetric, by: Sequence[Expr] = (), keys: Sequence[Expr] = ()) -> PlannedMetric:
        """`keys` are those of the metric's groups. `by` comes before them."""
        seen = self.condition(entry.filter) if entry.filter else None
        is_sensitive = _Rows(self, entry, by).are_sensitive
        # Otherwise the least value is written into a query, which a server may log.
        least = partial(self._least_in_group, (*by, *keys), seen) if by or keys or is_sensitive else None
        inputs = replace(self.inputs(entry, by), least_in_group=least)
        measure = entry.params.measure(inputs)
        groups = entry.group_by if isinstance(entry.params, FailingRows) else ()  # whose check is about these rows
        row_data = self._row_data([*self._identifying(entry), *groups, *self.columns_of(entry)])
        reads = [*(cell.value for cell in inputs.cells), *row_data.values(), *([seen] if seen else []), *by, *keys]
        self.uses([*reads, *measure.counted])
        self._columns_used |= {self.relation.locate(name).text_column for name in entry.columns} - {""}
        own = suspects(measure, inputs)
        return PlannedMetric(
            entry=entry,
            by=(*by, *keys),
            measure=measure,
            readings=[
                plan_fault(need, seen, row_data).count if isinstance(need, Fault) else reading_for(need, seen)
                for need in measure.needs
            ],
            in_error=plan_fault(measure.in_error, seen, row_data) if measure.in_error else None,
            is_sensitive=is_sensitive,
            seen=seen,
            rows=counting(seen),
            unreadable={_within(each, seen): counting(each.is_unreadable, seen) for each in own if each},
            could_be_counted=[counting(each, seen) for each in could_be_counted(measure, inputs.cells, own) if each],
        )

    @property
    def key_texts(self) -> list[Expr]:
        """The key fields, as every error row shows them."""
        return [*self._row_data(self.source.key_fields).values()]

    def group_keys(self, entry: RegularMetric) -> dict[str, Expr]:
        """By name, the text of each `groupBy` column. Metrics of one grouping have them in the same order."""
        columns = {name: self.relation.locate(name) for name in entry.group_by}
        for name, column in columns.items():
            if self.is_sensitive(column):
                raise DataError(
                    f"the column '{name}' is sensitive, so it cannot be grouped by: groups show their values"
                )
        return {name: self.cell(columns[name]).text for name in sorted(columns, key=lambda name: columns[name].path)}

    def fault(self, metric: PlannedMetric, fault: Fault, keys: Sequence[Expr] = ()) -> PlannedFault:
        """Other rows of a planned metric. One with no columns of its own shows those of its filter.

        With the `keys` of its groups, a row repeats only another of its group.
        """
        if metric.in_error and fault == metric.measure.in_error and not keys:
            return metric.in_error
        entry = metric.entry
        names = self.columns_of(entry) or tuple(self.named_in(entry.filter) if entry.filter else ())
        if keys and isinstance(fault.rows, Repeats):
            fault = replace(fault, rows=Repeats(Distinct((*fault.rows.of.values, *keys), fault.rows.of.where)))
        return plan_fault(
            fault, metric.seen, self._row_data([*self._identifying(entry), *(entry.group_by if keys else ()), *names])
        )

    def inputs(self, entry: RegularMetric, by: Sequence[Expr] = ()) -> Inputs:
        cells = [self.cell(self.relation.locate(name)) for name in entry.columns]
        rows = _Rows(self, entry, by)
        return Inputs(cells, entry.columns, entry.is_reversed, self._run, self.primitives, self.scan.share, rows)

    def held(self, entry: RegularMetric) -> Expr | None:
        """True for the rows that a rule is for, and false for the others. A row that its filter cannot decide on is."""
        if not entry.filter:
            return None
        unread = [] if entry.skip_unreadable else [each.is_unreadable for each in self.undecided([entry.filter])]
        return any_of([sql("coalesce($seen, false)", seen=self.condition(entry.filter)), *unread])

    def shown(self, column: Located) -> Expr:
        """Its text in an error row."""
        return literal(MASK) if self.is_sensitive(column) else in_error_row(self.cell(column))

    def undecided(self, conditions: Sequence[Condition]) -> list[Suspect]:
        """The cells for which the conditions, taken together, have no answer, or one that may be wrong."""
        answer, found = self.scan.share(all_of([self.condition(each) for each in conditions])), []
        for read in text_reads(conditions, self.relation):
            cell = self.cell(self.relation.locate(read.column))
            if read.conversion:
                gives_nothing = self.condition(parse_condition(f"{read.conversion} is null"))
            else:
                gives_nothing = missing(cell.number)
            unread = is_unreadable(cell, gives_nothing)
            unread = unread if read.is_compared_as_text else self.scan.share(all_of([unread, missing(answer)]))
            found.append(Suspect(read.column, cell.text, unread, ISO_TIMESTAMP if read.is_date else None, True))
        return found

    def condition(self, condition: Condition) -> Expr:
        return self.scan.share(self.primitives.condition(condition, self.relation))

    def cell(self, column: Located) -> Cell:
        if column not in self._cells:
            text = own_text(column, self.primitives)
            self._cells[column] = Cell(column.value, column.type, self.primitives, self.scan.share, text)
        return self._cells[column]

    def _side(self, column: Located) -> Side:
        return Side(self.cell(column), self.source.is_untyped, column.is_padded)

    def _identifying(self, entry: RegularMetric) -> Sequence[str]:
        """Without a key, a failing row would show only the cell at fault, which for a null says nothing."""
        if self.source.key_fields or not isinstance(entry.params, FailingRows):
            return self.source.key_fields
        names = Counter(self.relation.fold(each.name) for each in self.relation.columns)
        plain = (each for each in self.relation.columns if not each.refusal and each.type.kind not in _BULKY)
        return [each.name for each in plain if names[self.relation.fold(each.name)] == 1][:_SHOWN_WITHOUT_KEY]

    def columns_of(self, entry: RegularMetric) -> tuple[str, ...]:
        return (*entry.columns, *(name for each in entry.params.conditions for name in self.named_in(each)))

    def _least_in_group(self, by: Sequence[Expr], seen: Expr | None, value: Expr) -> Expr:
        return self.scan.share(over(sql("min($value)", value=where_seen(seen, value)), by))

    def named_in(self, condition: Condition) -> Iterator[str]:
        for each in condition.tree.find_all(exp.Column, bfs=False):
            name = ".".join(part.name for part in each.parts)
            with suppress(DataError):  # a lambda's parameter, or a map's key
                self.relation.locate(name)
                yield name

    def is_sensitive(self, column: Located) -> bool:
        return any(column.overlaps(secret) for secret in self.source.sensitive)

    def _row_data(self, names: Sequence[str]) -> dict[str, Expr]:
        first_names: dict[Located, str] = {}
        for name in names:
            first_names.setdefault(self.relation.locate(name), name)
        return {name: self.shown(column) for column, name in first_names.items()}


@frozen
class _Rows:
    """See `definition.Rows`."""

    planner: Planner
    entry: RegularMetric
    by: Sequence[Expr]

    @property
    def group_keys(self) -> list[Expr]:
        return [*self.planner.group_keys(self.entry).values()]

    @property
    def slice(self) -> Slice | None:
        return self.planner.source.slice

    @property
    def are_sensitive(self) -> bool:
        return any(self.planner.is_sensitive(self.planner.relation.locate(name)) for name in self.entry.columns)

    def occurrences(self, values: Sequence[Expr]) -> Expr:
        planner = self.planner
        seen = [each for each in (planner.kept, self.entry.filter and planner.condition(self.entry.filter)) if each]
        rows = sql("count_if($seen)", seen=all_of(seen)) if seen else ROWS
        return planner.scan.share(over(rows, [*values, *self.group_keys, *self.by]))

    def breaking(self, condition: Condition) -> Expr:
        planner = self.planner
        faults = [sql("coalesce(not $holds, false)", holds=planner.condition(condition))]
        faults += [each.is_unreadable for each in planner.undecided([condition])]
        for names in ordered_texts(condition, planner.relation):
            one, other = (planner.cell(planner.relation.locate(name)) for name in names)
            for text, number in ((one, other), (other, one)):
                faults.append(all_of([present(number.number), is_unreadable(text, missing(text.number))]))
        return planner.scan.share(any_of(faults))

    def is_absent(self, source_id: str, columns: Sequence[str], its_columns: Sequence[str]) -> Expr:
        return self.planner.is_absent(source_id, columns, its_columns)


def in_error_row(cell: Cell) -> Expr:
    is_short = cell.type.is_exact or cell.type.is_floating or cell.type.is_temporal
    return sql("coalesce($text, '')", text=cell.text if is_short else cut_to(LONGEST_IN_ERROR, cell.text))


def _within(suspect: Suspect, seen: Expr | None) -> Suspect:
    return replace(suspect, is_unreadable=all_of([seen, suspect.is_unreadable])) if seen else suspect
