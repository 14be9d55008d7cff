"""What a storage backend does. Every expected failure is a `StorageError` that holds no secret."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Protocol, TypeVar

from checkmill.errors import StorageError
from checkmill.history import History
from checkmill.storage.excerpts import Part, Span, Tally
from checkmill.storage.ledger import Ledger, Message
from checkmill.storage.rows import ResultSet, StoredRun
from checkmill.wording import counted

_T = TypeVar("_T")

LedgerChange = Callable[[Ledger], Ledger]
"""Runs while no one else can change the job's ledger. It may be run again, so it has no side effects."""


ZONE_IS_FOR_LATER_RUNS = (
    "--written-in-zone has no effect on the runs that are there; it holds for those that Checkita adds from now on"
)


def taken_in(runs: int) -> list[str]:
    """For the answer of `migrate`."""
    return [f"Took in {counted(runs, 'run')} that Checkita has added."] if runs else []


class NotMigratedError(StorageError):
    """The storage has to be created, upgraded or adopted first. The message ends in which, as in `to create it`."""

    def __str__(self) -> str:
        return f"{self.args[0]}, add -m to the run, or run: checkmill storage migrate -a SETTINGS"


class NotCreatedError(NotMigratedError):
    """It holds no results of any kind."""


class ZoneNeededError(StorageError):
    """Dates that are adopted in the wrong zone would stay wrong."""

    def __str__(self) -> str:
        return (
            f"The storage {self.args[0]} holds Checkita's results, whose dates are shifted by the time zone of the JVM "
            "that wrote them; to adopt them, run: checkmill storage migrate -a SETTINGS --written-in-zone ZONE, "
            "with a zone such as UTC or Europe/Paris"
        )


class Store(History, Protocol):
    """No connection that is held between calls is trusted, so a store survives a scan of any length.

    Dates go in with a zone and come out in UTC, to the millisecond.
    """

    def migrate(self, written_in_zone: tzinfo | None = None) -> Sequence[str]:
        """Create or upgrade the store, or adopt Checkita's. Safe to repeat, to interrupt and to run twice at once.

        `written_in_zone` is the zone of Checkita's JVM. The answer is lines that say what was adopted.
        """

    def verify(self, *, writable: bool = True) -> None:
        """Raise unless the store can be reached and is current, and, if asked, can be written."""

    def save(self, results: ResultSet, *, replace: bool, change: LedgerChange | None = None) -> bool:
        """Replace the set of this job and date, and change the job's ledger, all or nothing.

        An incomplete set leaves a complete one alone, unless `replace` is set; the ledger changes even then.
        The answer is whether the set was saved.
        """

    def save_many(
        self, sets: Sequence[ResultSet], *, replace: bool, change: LedgerChange | None = None
    ) -> Sequence[bool]:
        """As `save` would one after another, but in one commit. The sets are of one job."""

    def jobs(self) -> Sequence[str]:
        """Sorted ids of every job that was ever saved, though it may have no run left."""

    def runs(self, job_id: str) -> Sequence[StoredRun]:
        """Oldest first."""

    def load(self, job_id: str, reference_date: datetime) -> ResultSet | None:
        """The whole set, with a list for each table. Rows are in no particular order."""

    def excerpts(self, span: Span, parts: Sequence[Part], *, with_seen: bool = False) -> Sequence[ResultSet]:
        """These runs, by job and then oldest first, each with only these parts: at most one for a table.

        They have `metrics_seen` and `details` only if asked. With neither that nor parts, `check_marks` may lack too.
        On a database, neither this nor the next two make more queries for more jobs or runs.
        """

    def tallies(self, span: Span) -> Mapping[str, Sequence[Tally]]:
        """For each job that has any of these runs, oldest first."""

    def outboxes(self) -> Mapping[str, Sequence[Message]]:
        """For each job that has undelivered messages, oldest first."""

    def at_once(self, span: Span, read: Callable[["Store"], _T]) -> _T:
        """`read` asks the store that it is given only about this span. It changes nothing, and may be run again.

        On a database, all that it asks is one transaction.
        """

    def delete(self, job_id: str, reference_dates: Collection[datetime], *, errors_only: bool) -> None:
        """Remove these runs, each all or nothing, or only their error rows. The ledger stays."""

    def ledger(self, job_id: str) -> Ledger: ...

    def change_ledger(self, job_id: str, change: LedgerChange) -> Ledger:
        """Atomically. The answer is the ledger as committed."""

    def message_body(self, job_id: str, message_id: str) -> str | None:
        """None once the message has left the outbox."""

    def close(self) -> None: ...
