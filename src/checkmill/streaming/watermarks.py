"""Up to when windows may close."""

from collections.abc import Mapping, Sequence

from checkmill.streaming.feed import Feed
from checkmill.streaming.lanes import Lane
from checkmill.streaming.rules import Rules
from checkmill.streaming.state import Progress, State


def watermark(state: State, lanes: Sequence[Lane], feeds: Mapping[str, Feed], rules: Rules, now: int) -> int | None:
    """The lowest of all streams. None while a partition that is not idle has given no record."""
    marks = [now for lane in lanes if not lane.time]
    silences = []
    for lane in (each for each in lanes if each.time):
        feed = feeds[lane.feed_id]
        if feed.has_backlog and not feed.keeps_order:
            marks.append(-1)
        for name in feed.partitions:
            progress = state.lanes[lane.id].partitions.setdefault(name, Progress(heard=now))
            silences.append(feed.silence(name, progress.heard))
            if silences[-1] < rules.idle_timeout:
                marks.append(-1 if progress.greatest is None else progress.greatest - rules.watermark)
    mark = min(marks) if marks else _when_all_are_idle(state, rules, now, min(silences))
    return mark if mark >= 0 else None


def _when_all_are_idle(state: State, rules: Rules, now: int, silence: int) -> int:
    """Windows close at the pace of the clock, from the first empty one.

    A replay of old records that pauses would lose all the rest as late, if the watermark leapt to the present.
    """
    progresses = [each for lane in state.lanes.values() for each in lane.partitions.values()]
    greatest = max((each.greatest for each in progresses if each.greatest is not None), default=now)
    return min(now - rules.watermark, rules.end_of(greatest) + rules.window + silence - rules.idle_timeout)
