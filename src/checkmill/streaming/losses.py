"""Records that no check saw. They make a window incomplete, so that its checks cannot pass."""

from collections.abc import Iterator

from checkmill.sources.kafka.entry import READ_AS_NULL
from checkmill.streaming.lanes import Lane
from checkmill.streaming.rules import Rules
from checkmill.streaming.spool import FAR_AHEAD, LATE, TIMELESS, UNDECODED
from checkmill.streaming.state import State
from checkmill.wording import counted, listing

_CAUSES = {
    LATE: "as late; raise streaming.watermark",
    TIMELESS: "for having no time; make windowBy give one",
    FAR_AHEAD: "as more than a day ahead of the clock; check windowBy",
    UNDECODED: "that did not decode; check the formats and schemas",
}
ALLOW_DROPPING = "or set streaming.allowDroppedRecords"


def losses(state: State, lane: Lane, window: int, rules: Rules) -> Iterator[str]:
    """Those of this window, and those since the last window that have none of their own."""
    own = state.lanes[lane.id]
    if any(each.is_undecoded and window in each.windows for each in own.segments):
        yield f"Stream '{lane.id}' has messages that do not decode in this window; {READ_AS_NULL}"
    for fate, count in () if rules.allows_dropped_records else own.dropped.items():
        yield f"Stream '{lane.id}' left out {counted(count, 'record')} {_CAUSES[fate]}, {ALLOW_DROPPING}"
    if files := state.positions[lane.feed_id].unread.values():
        yield f"Stream '{lane.feed_id}' left out records of {listing(files, 5)}, which may belong to this window"


def forget_losses(state: State) -> None:
    for lane in state.lanes.values():
        lane.dropped.clear()
    for position in state.positions.values():
        position.unread.clear()
