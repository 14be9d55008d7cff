"""Find the failing rows that are not rows of a metric's own source, and add them to its records."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from checkmill.checks.blame import Blamed
from checkmill.compute.catalog import Catalog
from checkmill.compute.cells import Cell
from checkmill.compute.executor import ROWS
from checkmill.compute.long_texts import LONGEST_RANKED, cut_text
from checkmill.compute.nanoseconds import refuse_changed_digits
from checkmill.compute.questions import DeclinedError, Key, Shown, TooManyGroupsError, WantedRows
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.groups import WHOLE, Group
from checkmill.metrics.across_sources import DifferingRows
from checkmill.metrics.definition import RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.results import ErrorRow, Finding, MetricResult, Status
from checkmill.runs.findings import in_groups
from checkmill.runs.places import Place
from checkmill.runs.plan import Planner
from checkmill.runs.readings import Reading
from checkmill.syntax.sql import Expr, literal
from checkmill.wording import distinct_names

_MOST_SHOWN = 50


class _Returned:
    """The rows of a query. It has the interface of `Differences`."""

    expectation = "the query to return no rows"
    kinds: Mapping[str, Expr] = {"returned": ROWS}
    details: Sequence[Expr] = ()
    failing = ROWS

    def __init__(self, entry: RegularMetric, planner: Planner) -> None:
        relation = planner.relation
        try:
            keys, self.held = planner.group_keys(entry), planner.held(entry)
        except DataError as error:
            if isinstance(error, DeclinedError):
                raise
            raise DataError(
                f"its condition and its groups apply to the rows of the query too, and in those {error}"
            ) from None
        self._keys = [keys[name] for name in entry.group_by]
        # Two of a query's columns may share a name.
        shown = [each for each in relation.columns if not each.refusal][:_MOST_SHOWN]
        self._texts = {each.sql_name: planner.shown(relation.located(each)) for each in shown}
        self._names = distinct_names(each.name for each in shown)
        self._planner = planner

    def cell(self, name: str, scan: Scan) -> Cell | None:
        relation = self._planner.relation
        with suppress(DataError):
            if (found := relation.locate(name)).path[0] in self._texts and not self._planner.is_sensitive(found):
                return self._planner.cell(found)
        return None

    def group_keys(self, scan: Scan) -> list[Expr]:
        return self._keys

    def texts(self, scan: Scan) -> list[Expr]:
        return [*self._texts.values()]

    def row_data(self, cells: Sequence[str]) -> dict[str, str]:
        return dict(zip(self._names, cells, strict=True))

    def told(self, kinds: Mapping[str, int], details: Sequence[int]) -> None:
        return None


def read_by(entry: RegularMetric) -> str:
    """The id of the source whose place is that of its failing rows."""
    return entry.source if isinstance(entry.params, DifferingRows) else entry.params.other_sources[0]


class RowsApart:
    """For one metric. Making it plans it, and raises `DataError` if it does not fit, or if the executor declines it."""

    def __init__(self, entry: RegularMetric, place: Place, run: RunFacts, problems: list[str]) -> None:
        """Failures to fetch rows go to `problems`."""
        from checkmill.runs.differences import Differences

        self.entry, self.place, self._problems = entry, place, problems
        planner = self._planner = place.planner(run)
        self._rows: Differences | _Returned
        if isinstance(entry.params, DifferingRows):
            self._rows = Differences(entry, planner)
            self._relation = self._rows.relation(skips_equal_hashes=not place.database)
            self._scan = Scan(self._relation.rows, ())
        else:
            self._rows = _Returned(entry, planner)
            held = self._rows.held
            self._scan = planner.rows.where(held) if held else planner.rows
            planner.uses([*self._rows.texts(self._scan), *self._rows.group_keys(self._scan), *([held] if held else [])])
        self._counts: dict[Group, list[int]] = {}
        self._keys: dict[Group, Key] = {}
        self._error_rows: list[ErrorRow] = []
        if place.database:
            for query in (*self.queries(), place.executor.rows_query(self._scan, self._wanted(self._scan, 1), 1)):
                place.executor.render(query)

    @property
    def columns_used(self) -> dict[str, set[str]]:
        """By source id."""
        return self._planner.all_columns_used(read_by(self.entry))

    def queries(self) -> list[Expr]:
        return self.place.executor.queries(self._scan, self._questions, self._rows.group_keys(self._scan))

    def ask(self, catalog: Catalog) -> None:
        """Its sources are loaded."""
        entry, executor = self.entry, self.place.executor
        if not isinstance(self._rows, _Returned) and not self.place.database:
            for own, others in self._rows.timestamps:
                refuse_changed_digits(catalog.engine, own, others)
            self._scan = Scan(catalog.keep(self._relation).rows, ())
        shown = [Shown(each) for each in self._rows.texts(self._scan)] if self.place.database else []
        try:
            answers = executor.answer(
                self._scan, [*self._questions, *shown], self._rows.group_keys(self._scan), entry.max_groups
            )
        except TooManyGroupsError:
            raise DataError(f"its failing rows are in more than the {entry.max_groups:,} groups of maxGroups") from None
        if failure := next((each for each in answers.values() if isinstance(each, DataError)), None):
            raise failure
        reading = Reading(tuple(self._questions), lambda *counts: [int(each or 0) for each in counts])
        sizes = answers[ROWS]
        assert not isinstance(sizes, DataError)
        by_key = dict(zip(sizes, reading.over(answers, [*sizes]), strict=True))
        self._counts[WHOLE] = [sum(own[place] for own in by_key.values()) for place in range(len(self._questions))]
        for key in by_key if entry.group_by else ():
            group = Group(zip(entry.group_by, (each and cut_text(LONGEST_RANKED, each) for each in key), strict=True))
            self._counts[group], self._keys[group] = by_key[key], key

    def added_to(self, records: Sequence[MetricResult]) -> list[MetricResult]:
        """Those of the metric's own source, which found no failing rows, and may lack some of the groups."""
        whole, known = records[0], {each.group for each in records}
        others = [
            replace(whole, group=group, group_rows=rows, seen=whole.seen and replace(whole.seen, rows=rows))
            for group in self._keys
            if group not in known and (rows := self._failing(group))
        ]
        return [self._with_result(each) for each in (*records, *others)]

    def error_rows(self, limit: int) -> list[ErrorRow]:
        self._error_rows = self._error_rows or self._fetch((), limit)
        return self._error_rows

    def findings(self, blamed: Collection[Blamed], limit: int) -> dict[Blamed, Finding]:
        found = {}
        for each in (each for each in blamed if each.metric_id == self.entry.id and each.blame == "too high"):
            if count := sum(map(self._failing, each.groups or [WHOLE])):
                rows = (
                    self._error_rows[:limit]
                    if self._error_rows and not each.groups
                    else self._fetch(each.groups, limit)
                )
                found[each] = Finding(each.metric_id, count, f"Expected {self._rows.expectation}.", rows)
        return found

    def failing_rows(self, groups: Sequence[Group], names: Sequence[str]) -> tuple[Scan, dict[str, Cell], Expr]:
        """Those of the groups, if any are given; those of the columns that they can show; and what counts them."""
        scan = self._scan
        if groups:
            keys = [self._keys[each] for each in groups if each in self._keys]
            scan = scan.where(in_groups(self._rows.group_keys(scan), keys))
        return scan, {name: cell for name in names if (cell := self._rows.cell(name, scan))}, self._rows.failing

    @property
    def _questions(self) -> list[Expr]:
        """The first is the number of the rows that can be fetched."""
        return [ROWS, *self._rows.kinds.values(), *self._rows.details]

    def _kinds(self, group: Group) -> dict[str, int]:
        return dict(zip(self._rows.kinds, self._counts.get(group, [])[1:], strict=False))

    def _failing(self, group: Group) -> int:
        return sum(self._kinds(group).values())

    def _with_result(self, record: MetricResult) -> MetricResult:
        if not (rows := self._failing(record.group)):
            return record
        kinds = self._kinds(record.group)
        told = self._rows.told(kinds, self._counts[record.group][1 + len(kinds) :])
        return replace(record, result=float(rows), error_count=rows, additional_result=told)

    def _wanted(self, scan: Scan, count: int) -> WantedRows:
        return WantedRows(literal(True), self._rows.texts(scan), count)

    def _fetch(self, groups: Sequence[Group], limit: int) -> list[ErrorRow]:
        entry, scan, groups = self.entry, self._scan, [each for each in groups if each in self._keys] or [WHOLE]
        if not (count := sum(self._counts[each][0] for each in groups)):
            return []
        if groups != [WHOLE]:
            scan = scan.where(in_groups(self._rows.group_keys(scan), [self._keys[each] for each in groups]))
        (rows,) = self.place.executor.rows(scan, [self._wanted(scan, count)], limit)
        if isinstance(rows, DataError):
            self._problems.append(f"The error rows of metric '{entry.id}' cannot be read: {rows}")
            return []
        return [
            ErrorRow(
                metric_id=entry.id,
                status=Status.FAILURE,
                message=f"Expected {self._rows.expectation}.",
                row_data=self._rows.row_data(cells),
                source_id=(entry.source,),
                source_key_fields=entry.columns,
                metric_columns=entry.columns,
            )
            for cells in rows
        ]
