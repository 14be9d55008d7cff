"""Count the slice of a trouble beside comparable earlier ones, which are read from the source."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import numpy as np

from checkmill.compute.executor import ROWS
from checkmill.compute.slices import SliceColumn
from checkmill.entries.slices import Slice
from checkmill.errors import UnexplainedError
from checkmill.metrics.statistics import SumNumber
from checkmill.runs.explaining.contrasts import Contrast, Moved, usual
from checkmill.runs.explaining.counting import Counting, Rows
from checkmill.runs.explaining.rereading import Rereading, View
from checkmill.runs.explaining.troubles import Trouble
from checkmill.runs.readings import Reading, reading_for
from checkmill.runs.slices import slice_of_rows
from checkmill.syntax.sql import Expr, any_of, sql
from checkmill.wording import show_number

_EARLIER, _FEWEST_EARLIER = 5, 2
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
        totals = Counting(slices.rows(range(len(dates))), 0).total().reshape(-1, len(dates))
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
        planner = self._views[0].planner
        times = SliceColumn(planner.relation, planner.scan, planner.primitives, self._slice)
        return times.within(self._slice.on(self._dates[place]))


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
