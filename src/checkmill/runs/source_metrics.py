"""Ask one executor the questions of one source's metrics. A metric that breaks never takes another with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from checkmill.compute.cells import present
from checkmill.compute.executor import ROWS
from checkmill.compute.long_texts import LONGEST_RANKED, cut_text
from checkmill.compute.questions import Answers, Distinct, Key, Question, Shown, TooManyGroupsError
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.groups import WHOLE, Group
from checkmill.metrics.definition import Outcome, RunFacts, SecondScan
from checkmill.metrics.entries import MOST_GROUPS, RegularMetric
from checkmill.runs.filters import UndecidedRows
from checkmill.runs.places import Place
from checkmill.runs.plan import PlannedMetric, Planner
from checkmill.runs.readings import reading_for
from checkmill.runs.slices import Periods
from checkmill.runs.unreadable import Suspect, sample_questions
from checkmill.syntax.sql import Expr, any_of, literal
from checkmill.wording import listing


@dataclass
class Answered:
    """A planned metric, with its outcome in each group."""

    metric: PlannedMetric
    answers: Answers
    groups: dict[Key, dict[Key, Group]]
    """By the key of a date, each of its groups by the whole key."""
    outcomes: dict[Key, Outcome] = field(default_factory=dict)


class SourceMetrics:
    """Adding a metric plans it, and reads no data."""

    def __init__(self, source_id: str, place: Place, run: RunFacts, periods: Periods | None) -> None:
        self.source_id, self.source, self.place, self._periods = source_id, place.source, place, periods
        self._executor = place.executor
        planner = self.planner = place.planner(run)
        self._scan = planner.rows
        self._by, self._all_dates = self._date_of_row(planner), self._scan
        if periods and self._by and periods.have_gaps(source_id):
            self._scan = self._scan.where(present(*self._by))
        self._dates: list[Key] = [(each,) for each in range(len(periods.dates))] if periods and self._by else [()]
        unfiltered = place.planner(run, is_unfiltered=True)
        self.undecided = UndecidedRows(place.executor, unfiltered, self._date_of_row(unfiltered))
        self.planned: dict[str, PlannedMetric] = {}
        self._grouped: dict[str, PlannedMetric] = {}
        self.wholes: dict[str, Answered] = {}
        self.groups: dict[str, Answered] = {}
        self.samples: Answers = {}

    def add(self, entry: RegularMetric) -> None:
        """Raises `DataError` if the metric does not fit the source, or if the executor declines it."""
        whole = self.planner.plan(entry, self._by)
        keys = self.planner.group_keys(entry)
        grouped = [self.planner.plan(entry, self._by, [*keys.values()])] if keys else []
        undecided = self.undecided.plan(entry, self.place.conditions)
        if self.place.database:
            for query in (*self._queries([whole, *grouped]), *self._row_queries(whole), *undecided):
                self._executor.render(query)
        self.planned[entry.id] = whole
        self._grouped.update((entry.id, each) for each in grouped)

    def remove(self, metric_id: str) -> None:
        for each in (self.planned, self._grouped, self.wholes, self.groups):
            each.pop(metric_id, None)

    def queries(self) -> list[Expr]:
        return self._queries([*self.planned.values(), *self._grouped.values()])

    def ask(self, fail: Callable[[RegularMetric, DataError], None]) -> None:
        """The source is loaded. A metric that fails is removed."""

        def failed(metric: PlannedMetric, error: DataError) -> None:
            if metric.entry.id in self.planned:
                self.remove(metric.entry.id)
                fail(metric.entry, error)

        for metric in [each for each in self.planned.values() if each.measure.regex and not each.is_sensitive]:
            try:
                self._try_regex(metric)
            except DataError as error:
                failed(metric, error)
        if not self.planned:
            return
        metrics = [*self.planned.values()]
        keys = [Shown(each) for each in self.planner.key_texts] if self.place.database else []
        answers = self._executor.answer(self._scan, [*_questions(metrics), *keys], self._by)
        try:
            _require_answers(keys, answers)
        except DataError as error:
            for metric in metrics:
                failed(metric, error)
            return
        whole = {date: {date: WHOLE} for date in self._dates}
        self.wholes = {each.entry.id: Answered(each, answers, whole) for each in metrics}
        self._finish(self._scan, [*self.wholes.values()], failed)
        for grouped in _by_grouping([*self._grouped.values()]):
            self._ask_groups(grouped, failed)
        wanted = (each for own in self.wholes.values() for date in self._dates for each in self.worth_naming(own, date))
        if questions := [one for each in dict.fromkeys(wanted) for one in self.sample_questions(each)]:
            self.samples = self._executor.answer(self._scan, questions, self._by)
        for metric_id, failure in self.undecided.ask(self.planned).items():
            failed(self.planned[metric_id], failure)

    @property
    def differs_by_date(self) -> bool:
        return bool(self._by)

    def key_of(self, period: int) -> Key:
        return (period,) if self._by else ()

    def scan_of(self, period: int) -> Scan:
        """Over the rows of one date."""
        if self._periods and self._by:
            return self._all_dates.where(self._periods.rows_of(self.source_id, self.planner, period))
        return self._scan

    def worth_naming(self, whole: Answered, date: Key) -> list[Suspect]:
        """The spelling takes a scan. Where being readable is the question, it is news only if most cells are not."""
        metric, reads = whole.metric, whole.metric.measure.reads
        if not reads or metric.entry.skip_unreadable:
            return []
        most_passed_over = metric.rows.of(whole.answers, date) / 2 if reads.is_the_question else 0
        return [each for each, cells in metric.unreadable.items() if cells.of(whole.answers, date) > most_passed_over]

    def sample_questions(self, suspect: Suspect) -> list[Expr]:
        return sample_questions(suspect, self._scan, self._executor.primitives)

    def _date_of_row(self, planner: Planner) -> tuple[Expr, ...]:
        in_database = bool(self.place.database)
        number = self._periods.number(self.source_id, planner, in_database=in_database) if self._periods else None
        return (planner.scan.share(number),) if number else ()

    def _queries(self, metrics: Sequence[PlannedMetric]) -> list[Expr]:
        return [
            query
            for own in _by_grouping(metrics)
            for query in self._executor.queries(self._seen_by(own), _questions(own), own[0].by)
        ]

    def _row_queries(self, metric: PlannedMetric) -> Iterator[Expr]:
        faults = (metric.measure.in_error, metric.measure.too_high, metric.measure.too_low)
        for fault in (self.planner.fault(metric, each) for each in dict.fromkeys(faults) if each):
            if fault.row_data:
                yield self._executor.rows_query(self._scan, fault.wanted(1), 1)

    def _seen_by(self, metrics: Sequence[PlannedMetric]) -> Scan:
        """Groups are made of the rows that pass a filter, so the others are left out at once."""
        filters = dict.fromkeys(each.seen for each in metrics)
        if None in filters or metrics[0].by == self._by:
            return self._scan
        return self._scan.where(any_of([each for each in filters if each]))

    def _try_regex(self, metric: PlannedMetric) -> None:
        """Never with a sensitive value, which would be written into a query."""
        assert metric.measure.regex
        regex, whole = metric.measure.regex
        texts = [cell.text for cell in self.planner.inputs(metric.entry).cells]
        self._executor.try_regex(
            self._scan.where(metric.seen) if metric.seen else self._scan, texts, regex, whole=whole
        )

    def _ask_groups(self, metrics: Sequence[PlannedMetric], fail: Callable[[PlannedMetric, DataError], None]) -> None:
        """The groups of all that have one grouping. No more are fetched than their limits allow."""
        most: dict[Expr | None, int] = {}
        for each in metrics:
            most[each.seen] = max(most.get(each.seen, 0), each.entry.max_groups)
        scan, by = self._seen_by(metrics), metrics[0].by
        try:
            answers = self._executor.answer(scan, _questions(metrics), by, sum(most.values()) * len(self._dates))
        except TooManyGroupsError:
            if not (metrics := self._within_limits(metrics, fail)):
                return
            scan = self._seen_by(metrics)
            answers = self._executor.answer(scan, _questions(metrics), by)
        found: dict[tuple[Expr | None, tuple[str, ...]], dict[Key, dict[Key, Group]]] = {}
        for metric in metrics:
            try:
                if (alike := (metric.seen, metric.entry.group_by)) not in found:
                    found[alike] = self._groups_of(metric, answers)
                _require_few(metric.entry, max(map(len, found[alike].values())))
                self.groups[metric.entry.id] = Answered(metric, answers, found[alike])
            except DataError as error:
                fail(metric, error)
        self._finish(scan, [self.groups[each.entry.id] for each in metrics if each.entry.id in self.groups], fail)

    def _within_limits(
        self, metrics: Sequence[PlannedMetric], fail: Callable[[PlannedMetric, DataError], None]
    ) -> list[PlannedMetric]:
        every_group = Distinct(metrics[0].by[len(self._by) :], literal(True))
        readings = [reading_for(every_group, each.seen) for each in metrics]
        answers = self._executor.answer(self._scan, [each.questions[0] for each in readings], self._by)
        kept = []
        for metric, reading in zip(metrics, readings, strict=True):
            try:
                _require_few(metric.entry, max(reading.over(answers, self._dates)))
                kept.append(metric)
            except DataError as error:
                fail(metric, error)
        return kept

    def _groups_of(self, metric: PlannedMetric, answers: Answers) -> dict[Key, dict[Key, Group]]:
        if isinstance(sizes := answers[ROWS], DataError):
            raise sizes
        start, asked = len(self._by), list(self.planner.group_keys(metric.entry))
        places = {name: start + asked.index(name) for name in metric.entry.group_by}
        keys = [key for key, rows in zip(sizes, metric.rows.over(answers, [*sizes]), strict=True) if rows]
        named = {
            key[start:]: Group(
                (name, key[place] and cut_text(LONGEST_RANKED, key[place])) for name, place in places.items()
            )
            for key in {key[start:]: key for key in keys}.values()
        }
        groups: dict[Key, dict[Key, Group]] = {date: {} for date in self._dates}
        for key in sorted(keys, key=lambda key: named[key[start:]].sort_key):
            if key[:start] in groups:
                groups[key[:start]][key] = named[key[start:]]
        return groups

    def _finish(
        self, scan: Scan, metrics: Sequence[Answered], fail: Callable[[PlannedMetric, DataError], None]
    ) -> None:
        """Take each metric's final step in each of its groups, with one more scan for those that ask for it."""
        waiting: list[tuple[Answered, SecondScan, list[Key]]] = []
        for each in metrics:
            keys = [key for own in each.groups.values() for key in own]
            try:
                _require_answers(each.metric.questions, each.answers)
                found = _outcomes(
                    each.metric.measure.finish, [one.over(each.answers, keys) for one in each.metric.readings]
                )
            except DataError as error:
                fail(each.metric, error)
                continue
            again: dict[SecondScan, list[Key]] = {}
            for key, outcome in zip(keys, found, strict=True):
                if isinstance(outcome, SecondScan):
                    again.setdefault(outcome, []).append(key)
                else:
                    each.outcomes[key] = outcome
            waiting += [(each, second, own) for second, own in again.items()]
        if not waiting:
            return
        readings = [[reading_for(need, each.metric.seen) for need in second.needs] for each, second, _ in waiting]
        questions = [question for own in readings for reading in own for question in reading.questions]
        answers = self._executor.answer(scan, questions, metrics[0].metric.by)
        for (each, second, keys), own in zip(waiting, readings, strict=True):
            try:
                each.outcomes.update(
                    zip(keys, _outcomes(second.finish, [one.over(answers, keys) for one in own]), strict=True)
                )
            except DataError as error:
                fail(each.metric, error)


def _questions(metrics: Sequence[PlannedMetric]) -> list[Question]:
    return [question for each in metrics for question in each.questions]


def _by_grouping(metrics: Sequence[PlannedMetric]) -> list[list[PlannedMetric]]:
    alike: dict[tuple[Expr, ...], list[PlannedMetric]] = {}
    for each in metrics:
        alike.setdefault(each.by, []).append(each)
    return [*alike.values()]


def _require_answers(questions: Sequence[Question], answers: Mapping[Question, object]) -> None:
    for question in questions:
        if isinstance(error := answers[question], DataError):
            raise error


def _require_few(entry: RegularMetric, groups: int) -> None:
    if groups > entry.max_groups:
        remedy = "raise maxGroups, or group by" if groups <= MOST_GROUPS else "group by"
        raise DataError(
            f"it has {groups:,} groups by {listing(entry.group_by)}, and maxGroups is {entry.max_groups:,}; "
            f"{remedy} columns with fewer values"
        )


def _outcomes(finish: Callable[..., Any], needs: Sequence[Sequence[Any]]) -> list[Any]:
    """`needs` has, for each, its answer in every group."""
    try:
        return list(map(finish, *needs))
    except (ArithmeticError, ValueError) as error:
        raise DataError("its numbers are beyond the range of a double") from error
