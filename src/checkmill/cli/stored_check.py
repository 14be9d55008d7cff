"""What the storage knows of one check, for the commands that answer its alerts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from checkmill.cli.options import date_of
from checkmill.errors import ConfigError
from checkmill.feedback import Feedback, Mark, Reply
from checkmill.groups import WHOLE, Group
from checkmill.report import group_listings
from checkmill.report.dates import parse_period, show_date
from checkmill.report.reader import RECENT_RUNS, Reader
from checkmill.settings import Settings
from checkmill.storage.accepted import with_accepted
from checkmill.storage.details import Details
from checkmill.storage.excerpts import CHECK_TABLES, Part, Span
from checkmill.storage.protocol import Store
from checkmill.wording import did_you_mean, listing, printable

_Reply = TypeVar("_Reply", bound=Reply)


class StoredCheck:
    def __init__(self, store: Store, settings: Settings, job_id: str, check_id: str) -> None:
        self._store, self._settings, self._job_id, self._check_id = store, settings, job_id, check_id
        self._reader, self._recent = Reader(store, settings), Span([job_id], latest=RECENT_RUNS)
        self._reader.require_jobs([job_id])

    def latest(self) -> datetime:
        """The reference date of its last result. Raises if the job's recent runs do not have it."""
        return self._last[0]

    def kind(self) -> str:
        """Such as `ANOMALY`."""
        return self._last[1]

    def dates(self, first: datetime, last: datetime) -> list[datetime]:
        """Of its results in a period."""
        return [date for date, _ in self._results(Span([self._job_id], first, last))]

    def with_accepted(self, mark: Mark) -> Mark:
        return with_accepted(self._store, self._job_id, mark)

    def badness(self, date: datetime, group: Group) -> Mapping[str, float]:
        """As `Mute` keeps it."""
        runs = self._store.excerpts(Span([self._job_id], date, date), [], with_seen=True)
        found = [Details.decode(run.details).badness.get(self._check_id, {}) for run in runs]
        return {key: each for own in found for key, each in own.items() if not group or key == group.key}

    def group(self, texts: Sequence[str] | None, *period: datetime) -> Group:
        """The one that `--group` names, spelt as it is stored: in this period, or else in the recent runs."""
        if not texts:
            return WHOLE
        span = Span([self._job_id], period[0], period[1]) if period else self._recent
        verdicts = group_listings.verdicts(self._reader, span, self._check_id, group_listings.wanted_group(texts))
        found: list[Group] = list(dict.fromkeys(record["group"] for record in verdicts.records))
        if len(found) > 1:
            raise ConfigError(f"--group takes one group, with each of its columns, as in --group '{found[-1]}'")
        return found[0]

    def replies_for(self, texts: Sequence[str] | None, replies: Sequence[_Reply]) -> list[_Reply]:
        """Those for the group that `--group` names, which may have left the data since. Without it, all."""
        if not texts:
            return list(replies)
        wanted = _as_typed(group_listings.wanted_group(texts))
        return [each for each in replies if _as_typed(each.group) == wanted]

    def period(self, name: str, start: str, end: str | None) -> tuple[datetime, datetime]:
        """`name` is what the command calls its start."""
        date_of(name, start, self._settings)
        date_of("--to", end or start, self._settings)
        try:
            first, last = parse_period(start, end or start, self._settings.date_time_options)
        except ValueError:
            raise ConfigError(f"--to is before {name}") from None
        assert first
        return first, last or datetime.max.replace(tzinfo=UTC)

    def feedback(self) -> Feedback:
        return self._store.feedback(self._job_id)

    def change(self, change: Callable[[Feedback], Feedback]) -> None:
        self._store.change_ledger(self._job_id, lambda ledger: replace(ledger, feedback=change(ledger.feedback)))

    def name(self, group: Group) -> str:
        return f"{self._check_id} for {group}" if group else self._check_id

    def show(self, date: datetime) -> str:
        return show_date(date, self._settings.date_time_options.time_zone)

    def show_day(self, date: datetime) -> str:
        return self.show(date).partition(" ")[0]

    @cached_property
    def _last(self) -> tuple[datetime, str]:
        if found := self._results(self._recent):
            return found[-1]
        runs = self._store.excerpts(replace(self._recent, latest=1), [Part(table, ()) for table in CHECK_TABLES])
        known = sorted(row["check_id"] for run in runs for rows in run.rows.values() for row in rows)
        hint = did_you_mean(self._check_id, known) or (f"; its checks are {listing(known)}" if known else "")
        raise ConfigError(f"the recent runs of the job {self._job_id} have no check '{self._check_id}'{hint}")

    def _results(self, span: Span) -> list[tuple[datetime, str]]:
        """The date and the kind of each, oldest first."""
        parts = [Part(table, ("check_name",), ("check_id", [self._check_id])) for table in CHECK_TABLES]
        runs = self._store.excerpts(span, parts)
        return [
            (run.run.reference_date, row["check_name"]) for run in runs for rows in run.rows.values() for row in rows
        ]


def _as_typed(group: Group) -> set[tuple[str, str | None]]:
    return {(column.lower(), value and printable(value)) for column, value in group.items()}
