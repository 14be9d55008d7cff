"""Reference dates as the history tools write and read them."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from checkmill.errors import ConfigError
from checkmill.job.variables import reference_date_from
from checkmill.settings import DateTimeOptions


def date_key(moment: datetime, zone: tzinfo) -> str:
    """The shortest ISO 8601 text that names this moment in the zone, and no other."""
    local = moment.astimezone(zone)
    is_ambiguous = local.replace(fold=1 - local.fold).utcoffset() != local.utcoffset()
    if local.time() == time() and not is_ambiguous:
        return local.date().isoformat()
    precision = "milliseconds" if local.microsecond else "seconds" if local.second else "minutes"
    return (local if is_ambiguous else local.replace(tzinfo=None)).isoformat(timespec=precision)


def parse_key(key: str, zone: tzinfo) -> datetime:
    try:
        moment = datetime.fromisoformat(key)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"'{key}' is not a date in ISO 8601, such as 2026-01-31") from None


def show_date(moment: datetime, zone: tzinfo) -> str:
    return date_key(moment, zone).replace("T", " ")


def show_last_date(moment: datetime, zone: tzinfo) -> str:
    """The end of a period. One that takes in all of a day is shown as that day."""
    if moment.date() == date.max:
        return date.max.isoformat()
    local = moment.astimezone(zone)
    return local.date().isoformat() if local.time() >= time(23, 59, 59) else show_date(moment, zone)


def iso_date(moment: datetime, zone: tzinfo) -> str:
    """For programs."""
    return moment.astimezone(zone).isoformat(timespec="milliseconds")


def parse_date(text: str, options: DateTimeOptions) -> datetime:
    """In UTC, since Python takes a time that a zone has twice for unequal to every other."""
    try:
        return reference_date_from(text, datetime.now(UTC), options).astimezone(UTC)
    except ConfigError as error:
        raise ValueError(str(error)) from None


def parse_period(
    start: str | None, end: str | None, options: DateTimeOptions
) -> tuple[datetime | None, datetime | None]:
    """An end with no time of day takes in all of its day."""
    first, last = (None if text is None else parse_date(text, options) for text in (start, end))
    if end and last and _is_a_day(end) and (local := last.astimezone(options.time_zone)).time() == time():
        last = (
            (local + timedelta(days=1)).astimezone(UTC) - timedelta(milliseconds=1) if local.date() < date.max else None
        )
    if first and last and first > last:
        raise ValueError(f"the period starts at {start}, after its end at {end}")
    return first, last


def _is_a_day(text: str) -> bool:
    return sum(map(str.isdigit, text)) <= len("20260131")
