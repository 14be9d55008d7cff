"""What a selection makes of a run, for any channel to deliver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from checkmill.targets.attachments import Attachment

Record = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Payload:
    kind: str
    """`results`, `metricErrors`, `summary` or `alert`."""
    heading: Mapping[str, str]
    """The job id and the dates, as in each record."""
    records: Sequence[Record]
    """In the unified schema, for systems."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """For the templates of messages to people."""
    attachments: Sequence[Attachment] = ()
    cuts: Sequence[str] = ()
    """Sentences on the error rows that the records or the attachments leave out."""
    allows_template: bool = True
    """False for news that the user's own template would misreport."""


def rows_left_out(count: int) -> str:
    return (
        f"Error rows are left out (0 of {count:,} are sent): this message was delayed, and saveErrorsToStorage is off."
    )
