"""Turn profiles into shares of rows that can be compared. Shares that move together make an aspect."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from checkmill.checks.drift.curves import Curve, Floats, pooled_quantiles, show_day
from checkmill.metrics.profiles import PARTS, Profile, size_of
from checkmill.wording import counted, printable, show_number, show_share

NULL = "null"

Value = str | float | None

_CUTS = np.array([0.02, *np.arange(1, 20) / 20, 0.98])
_MOST_POOLED = 150
_RARE = 0.1
"""A value is rare if no more than this share of the runs list it."""
_MANY_TEXTS = 0.25
_FURTHEST_DAY = 3650
"""From the run's date. A date further off is a placeholder, such as 9999-12-31, which does not move with the day."""
_LEADERS, _RUNS_WITH_LEADERS = 2, 60
_LEAST_SORT = 0.05
"""Numbers or dates that are a smaller share of the rows are only counted."""
_RUNS_OF_A_MEDIAN = 15


class _Words(NamedTuple):
    noun: str
    at_most: str
    above: str
    below: str
    show: Callable[[float], str]


_NUMBERS = _Words("numbers", "at most", "above", "below", show_number)
_LENGTHS = _Words(
    "texts", "no longer than", "longer than", "shorter than", lambda length: counted(int(length), "character")
)


class Sample:
    """One run's profile, ready to be compared."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.rows = profile, profile.rows
        self.numbers, self.lengths = Curve(profile.numbers), Curve(profile.lengths)
        self.dates = size_of(profile.days)
        self.texts = profile.rows - profile.nulls - size_of(profile.numbers) - self.dates
        self.sorts = (self.numbers.size, self.dates, self.texts)
        self.unlisted = self.texts - sum(profile.values.values())
        self.has_many_texts = self.unlisted + [*profile.values.values()].count(1) > _MANY_TEXTS * self.rows
        """Whether much of it is texts that come too seldom to be compared one by one."""
        ties = {each.value: each.times for each in profile.numbers if each.times > 1}
        self.listed: dict[str | float, int] = {**profile.values, **ties}  # type: ignore[dict-item]
        self.leaders = [value for value, _ in Counter(self.listed).most_common(_LEADERS)]
        most_unlisted = min(profile.values.values()) if len(profile.values) == PARTS else 1
        self.resolution = max(self.unlisted and most_unlisted, self.numbers.most_unlisted) / self.rows
        """The greatest share that a value may have without being listed."""

    @cached_property
    def ages(self) -> Curve:
        """Days since the run's date."""
        return Curve(self.profile.days, _FURTHEST_DAY)

    @cached_property
    def days(self) -> Curve:
        """Since 1970."""
        return Curve(self.profile.counted_from(Profile.origin).days)


@lru_cache(maxsize=4096)
def sample_of(profile: str) -> Sample:
    """The dates of a backfill have most of their history in common."""
    return Sample(Profile.decode(profile))


@dataclass(frozen=True)
class Aspect:
    counts: Floats
    """A row for each run, and a column for each set of rows, such as those where the value is JFK."""
    rows: Floats
    """For each run, what its counts are shares of."""
    tell: Callable[[int, float, float], str]
    """Says how the last run differs, given a column, its share in that run, and the usual share."""
    resolution: float = 0.0
    """Smaller shares are not known."""
    values: Sequence[Value] = ()
    """Each column's, if each is one value. Then one which fell is worth naming beside one which rose."""

    @property
    def moves(self) -> bool:
        return bool(np.ptp(self.counts / self.rows[:, None], axis=0).any())


def aspects_of(samples: Sequence[Sample], learnt: int) -> Iterator[Aspect]:
    """The plainest first. The first `learnt` samples are the history, and the last is being judged."""
    rows = np.array([each.rows for each in samples], float)
    yield of_counts([[each.profile.nulls] for each in samples], rows, [NULL], [None])
    yield from _of_values(samples, rows, learnt)
    if sum(map(any, zip(*(sorts := [each.sorts for each in samples]), strict=True))) > 1:
        yield of_counts(sorts, rows, ["numbers", "dates", "text"])
    yield from _of_order([each.numbers for each in samples], rows, learnt, _NUMBERS)
    if any(each.dates for each in samples):
        curves, origin = day_curves(samples)
        words = _Words("dates", "no later than", "later than", "earlier than", partial(show_day, origin=origin))
        yield from _of_order(curves, rows, learnt, words)
    if any(each.has_many_texts for each in samples):
        yield from _of_order([each.lengths for each in samples], rows, learnt, _LENGTHS)
        yield _of_letters(samples)


def day_curves(samples: Sequence[Sample]) -> tuple[list[Curve], date | None]:
    """Counted from each run's date if the dates move with it, and otherwise from the origin that comes with them."""

    def movement(curves: Sequence[Curve]) -> float:
        cuts = pooled_quantiles(curves, _CUTS)
        shares = np.array([each.at_most(cuts) / max(each.size, 1) for each in curves])
        return float(np.abs(np.diff(shares, axis=0)).max(axis=1, initial=0).sum())

    ages, days = [each.ages for each in samples], [each.days for each in samples]
    if len(samples) > 2 and movement(ages[:-1]) < movement(days[:-1]):
        return ages, None
    return days, Profile.origin


def show_text(value: str) -> str:
    """In quotes, unless it is plainly one value."""
    is_plain = value == value.strip() and value not in ("", NULL) and value.isprintable()
    return value if is_plain else f"'{printable(value)}'"


def of_counts(
    counts: Sequence[Sequence[float]], rows: Floats, names: Sequence[str], values: Sequence[Value] = ()
) -> Aspect:
    def tell(column: int, share: float, usual: float) -> str:
        return f"{show_share(share)} of rows are {names[column]}, usually {show_share(usual)}"

    return Aspect(np.array(counts, float), rows, tell, values=values)


def _of_values(samples: Sequence[Sample], rows: Floats, learnt: int) -> Iterator[Aspect]:
    runs: Counter[str | float] = Counter()
    for each in samples[:learnt]:
        runs.update(each.listed.keys())
    # Each run brings its own leaders, so the history shows how much is new on an ordinary day.
    leaders = (value for each in samples[-_RUNS_WITH_LEADERS:] for value in each.leaders)
    values = [*dict.fromkeys([*(value for value, _ in runs.most_common(PARTS)), *leaders])]
    if not values:
        return
    resolution = max(each.resolution for each in samples)

    def tell(column: int, share: float, usual: float) -> str:
        value = values[column]
        name = show_text(value) if isinstance(value, str) else show_number(value)
        shown = (
            f"at most {show_share(resolution)}" if 0 < resolution >= each * 0.99 and each else show_share(each)
            for each in (share, usual)
        )
        return "{} is {} of rows, usually {}".format(name, *shown)

    zeros = [0] * len(values)
    listed = np.array([[*map(each.listed.get, values, zeros)] for each in samples], float)
    yield Aspect(listed, rows, tell, resolution, values)
    if not any(each.texts for each in samples):
        return
    rare = [*_rare_texts(samples, runs, learnt)]
    counts = [[each.unlisted + sum(map(each.listed.__getitem__, own))] for each, own in zip(samples, rare, strict=True)]
    repeated = (text for text, times in samples[-1].profile.values.items() if times > 1)  # a lone one may be personal
    first = next((text for text in repeated if text in rare[-1]), None)

    def tell_of_rare(column: int, share: float, usual: float) -> str:
        example = f", such as {show_text(first)}" if first is not None and share > usual else ""
        return f"{show_share(share)} of rows have rare or new values{example}, usually {show_share(usual)}"

    yield Aspect(np.array(counts, float), rows, tell_of_rare)


def _rare_texts(samples: Sequence[Sample], runs: Mapping[str | float, int], learnt: int) -> Iterator[set[str]]:
    """Of each run. A text that came during the history is new in its first runs, as it would have been then."""
    most = int(max(_RARE * learnt, 2))
    common = {text for each in samples[: most + 1] for text in each.profile.values if runs[text] > most}
    seen: Counter[str] = Counter()
    for place, each in enumerate(samples):
        yield (own := each.profile.values.keys() - common)
        if own and place < learnt:
            seen.update(own)
            common.update(text for text in own if seen[text] > most)


def _of_letters(samples: Sequence[Sample]) -> Aspect:
    def tell(column: int, share: float, usual: float) -> str:
        return f"{show_share(share)} of texts have {('small', 'capital')[column]} letters, usually {show_share(usual)}"

    counts = np.array([(each.profile.lower, each.profile.upper) for each in samples], float)
    return Aspect(counts, np.array([max(each.texts, 1) for each in samples], float), tell)


def _of_order(curves: Sequence[Curve], rows: Floats, learnt: int, words: _Words) -> Iterator[Aspect]:
    """The shares up to each usual quantile. Those far outside are apart, since they stay put when the rest wanders."""
    sizes, last = np.array([each.size for each in curves]), curves[-1]
    if not last.size or sizes[:learnt].sum() < _LEAST_SORT * rows[:learnt].sum():
        return
    history = [each for each in curves[:learnt] if each.size]

    def told(cut: float, way: str, share: float, usual: float) -> str:
        text = f"{show_share(share)} of {words.noun} are {way} {words.show(cut)}, usually {show_share(usual)}"
        medians = np.sort([each.quantiles([0.5])[0] for each in history[-_RUNS_OF_A_MEDIAN:]])
        now, before = words.show(float(last.quantiles([0.5])[0])), words.show(float(medians[len(medians) // 2]))
        return text if now == before else f"{text}; the median is {now}, usually {before}"

    def tell(column: int, share: float, usual: float) -> str:
        if share > usual:
            return told(float(cuts[column]), words.at_most, share, usual)
        return told(float(cuts[column]), words.above, 1 - share, 1 - usual)

    def tell_of_far(column: int, share: float, usual: float) -> str:
        text = told(far[column], (words.below, words.above)[column], share, usual)
        return f"at least {text}" if last.most_unlisted and 0 < share < 1 else text

    cuts = pooled_quantiles(history[:: 1 + len(history) // _MOST_POOLED], _CUTS)
    if accepted := [each for each in curves[learnt:-1] if each.size]:  # they may lie beyond all usual quantiles
        cuts = np.union1d(cuts, pooled_quantiles(accepted, _CUTS))
    far = _far_bounds(history)
    for counts, own in (
        ([each.at_most(cuts) for each in curves], tell),
        ([each.outside(*far) for each in curves], tell_of_far),
    ):
        filled = np.array(counts, float)
        # A run with none of these values takes the mean shares, on the evidence of one row.
        filled[sizes == 0] = filled[:learnt].sum(axis=0) / sizes[:learnt].sum()
        yield Aspect(filled, np.maximum(sizes, 1), own)


def _far_bounds(history: Sequence[Curve]) -> tuple[float, float]:
    """Beyond the runs' least and greatest values by twice what those vary. The outer tenths may be incidents."""
    ends, tenth = np.sort([(each.values[0], each.values[-1]) for each in history], axis=0), len(history) // 10
    lower, upper = ends[tenth], ends[-1 - tenth]
    room = 2 * (upper - lower)
    return float(lower[0] - room[0]), float(upper[1] + room[1])
