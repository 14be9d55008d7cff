"""How often a job runs, and where each run falls in a daily, weekly or given cycle."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from checkmill.syntax.durations import Duration

DAY = 86_400.0
WEEK = 7 * DAY


@dataclass(frozen=True)
class Cycle:
    name: str
    phases: Sequence[int]
    """For each date, its place in the cycle."""


def usual_step(seconds: Sequence[float]) -> float:
    """The time between runs, as a whole part or multiple of a day, so that a scheduler's delays do not count."""
    step = statistics.median_low([later - earlier for earlier, later in pairwise(seconds)] or [DAY])
    return DAY / round(DAY / step) if step < DAY else DAY * round(step / DAY)


def cycles(dates: Sequence[datetime], step: float, season: str | Duration) -> Iterator[Cycle]:
    """Those that runs this frequent could show, shortest first. The last date is in the job's zone."""
    if isinstance(season, Duration):
        lengths = {f"a cycle of {season}": season.length.total_seconds()}
    else:
        lengths = {"a daily cycle": DAY, "a weekly cycle": WEEK} if season == "auto" else {}
    seconds = [date.timestamp() for date in dates]
    if not isinstance(season, Duration) or season.in_days:  # people keep to the clock when it is moved
        offsets = (date.astimezone(dates[-1].tzinfo).utcoffset() or timedelta() for date in dates)
        seconds = [moment + offset.total_seconds() for moment, offset in zip(seconds, offsets, strict=True)]
    for name, length in lengths.items():
        if length >= 1.5 * step:
            # Runs on some days of the week only still fall on whole days.
            slots = round(length / (DAY if length == WEEK and step > DAY else step))
            yield Cycle(name, [round((moment - seconds[-1]) * slots / length) % slots for moment in seconds])
