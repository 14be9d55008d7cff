"""Count the slice of a trouble beside comparable earlier ones, which are read from the source."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import compress

import numpy as np
from sqlglot import exp

from checkmill.compute.cells import Cell
from checkmill.compute.executor import ROWS
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.compute.slices import SliceColumn
from checkmill.entries.slices import Slice
from checkmill.errors import UnexplainedError
from checkmill.metrics.statistics import SumNumber
from checkmill.runs.explaining.contrasts import Contrast, Moved, Numbers, usual
from checkmill.runs.explaining.counting import Counting, Rows, is_value
from checkmill.runs.explaining.rereading import Rereading, View
from checkmill.runs.explaining.search import Values
from checkmill.runs.explaining.troubles import Trouble
from checkmill.runs.readings import Reading, reading_for
from checkmill.runs.slices import slice_of_rows
from checkmill.syntax.sql import Expr, any_of, cast, column, sql
from checkmill.syntax.types import STRING, Column
from checkmill.wording import show_number

_EARLIER, _FEWEST_EARLIER = 5, 2
_TEXT, _MOST_TEXTS = "written", 900
_WEEK, _DAY = timedelta(weeks=1), timedelta(days=1)


def against_earlier_slices(trouble: Trouble, sources: Rereading) -> tuple[Contrast, Counting]:
    entry, date = trouble.entry, sources.setup.reference_date
    own, is_sum = sources.catalog[entry.source].slice, isinstance(entry.params, SumNumber)
    assert own
    if not trouble.rows:
        raise UnexplainedError("no rows are left, so all segments are missing alike")
    for step in _steps(own):
        dates = [date - step * each for each in range(1 + _EARLIER)]
        slices = _Slices(trouble, sources, dates)
        totals = slices.totals()
        if len(kept := [0, *(1 + np.flatnonzero(totals[0, 1:]))]) > _FEWEST_EARLIER:
            break
    else:
        raise UnexplainedError("the source has too few earlier slices to compare this one with")
    values = totals[int(is_sum), kept]
    if not np.isfinite(totals).all():
        raise UnexplainedError("its sums are not finite")
    if not trouble.comes_of(now := float(values[0]), before := float(usual(values))):
        is_shown = not slices.is_sensitive
        figures = f" ({show_number(now, before)}, and usually {show_number(before, now)})" if is_shown else ""
        raise UnexplainedError(f"it does not fail for differing from earlier slices{figures}")
    contrast = Moved(len(kept), 1 if now > before else -1, is_sum=is_sum, is_sensitive=slices.is_sensitive)
    return contrast, Counting(slices.rows(kept), int(totals[0].sum()))


def _steps(own: Slice) -> list[timedelta]:
    """The same time of earlier weeks is most alike. A young source has only earlier days, or only earlier hours."""
    length = own.length.length
    return [*dict.fromkeys([*(unit * math.ceil(length / unit) for unit in (_WEEK, _DAY)), length])]


class _Slices:
    """One query reads them all, if each row tells its date. Otherwise each date's source is opened on its own."""

    def __init__(self, trouble: Trouble, sources: Rereading, dates: Sequence[datetime]) -> None:
        self._dates = dates
        # The fetch of a table would take every row between them too.
        self._slice = None if sources.is_fetched(trouble) else slice_of_rows(sources.catalog, trouble.entry.source)
        if self._slice:
            self._views = [sources.view(trouble, dates)]
        else:
            self._views = [sources.view(trouble, [date], spare) for spare, date in enumerate(dates)]
        self.is_sensitive = self._views[0].metric.is_sensitive
        self._spans = [self._slice.on(each) for each in dates] if self._slice else []
        self._by_text = self._dates_in_text()

    def totals(self) -> Numbers:
        """By kind of count, and by date."""
        if self._by_text:
            values, is_within = self._by_text
            return values.counts.T @ is_within
        return Counting(self.rows(range(len(self._dates))), 0).total().reshape(-1, len(self._dates))

    def rows(self, kept: Sequence[int]) -> list[Rows]:
        """For the dates in these places, with the counts that `Moved` takes."""
        counts: list[dict[int, Reading]] = [{} for _ in self._views]
        conditions = [self._within(each) for each in kept]
        for place, (date, within) in enumerate(zip(kept, conditions, strict=True)):
            view = 0 if self._slice else date
            for kind, reading in enumerate(_counts(self._views[view], within)):
                counts[view][kind * len(kept) + place] = reading
        in_any = any_of([each for each in conditions if each])
        return [
            view.rows(view.scan.where(in_any) if self._slice else view.scan, own, ROWS)
            for view, own in zip(self._views, counts, strict=True)
            if own
        ]

    def _within(self, place: int) -> Expr | None:
        if not self._slice:
            return None
        if self._by_text:
            values, is_within = self._by_text
            texts = compress(values.texts, is_within[:, place])
            return any_of([is_value(self._times, each) for each in texts])
        planner = self._views[0].planner
        return SliceColumn(planner.relation, planner.scan, planner.primitives, self._slice).within(self._spans[place])

    @property
    def _times(self) -> Cell:
        planner = self._views[0].planner
        return planner.cell(planner.relation.locate(self._spans[0].column))

    def _dates_in_text(self) -> tuple[Values, Numbers] | None:
        """If the slice's column has few texts, each is read only once: they, and which of the slices hold each."""
        view = self._views[0]
        if not self._slice or self._times.type != STRING or view.place.database:
            return None
        rows = view.rows(view.scan, dict(enumerate(_counts(view, None))), ROWS)
        found, _ = Counting([replace(rows, cells={_TEXT: self._times})], math.inf).values(_MOST_TEXTS)
        if not (values := found.get(_TEXT)):
            return None
        listed = exp.values([(cast(each, STRING),) for each in values.texts], "texts", [_TEXT])
        scan = Scan(listed, [_TEXT])
        relation = Relation((Column(_TEXT, STRING),), listed, True)
        times = SliceColumn(relation, scan, view.planner.primitives, self._slice.by(_TEXT))
        answers = rows.executor.fetch(scan.select([column(_TEXT), *map(times.within, self._spans)]))
        is_within = {text: [*map(bool, own)] for text, *own in answers}
        return values, np.array([is_within[each] for each in values.texts], float)


def _counts(view: View, within: Expr | None) -> Iterator[Reading]:
    yield Reading((sql("count_if($within)", within=within) if within else ROWS,))
    cells = view.planner.inputs(view.metric.entry).cells
    for is_signed in (True, False) if cells else ():
        numbers = ((each.number if is_signed else sql("abs($x)", x=each.number), each.number_type) for each in cells)
        yield _added([reading_for(view.planner.primitives.sum(*each), within) for each in numbers])


def _added(sums: Sequence[Reading]) -> Reading:
    def combine(*answers: object) -> float:
        return sum(float(each.combine(answer) or 0) for each, answer in zip(sums, answers, strict=True))

    return Reading(tuple(question for each in sums for question in each.questions), combine)
