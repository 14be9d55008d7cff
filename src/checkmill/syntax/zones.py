"""Time zones, named as Java names them."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from checkmill.wording import did_you_mean

_OFFSET = re.compile(r"(?:GMT|UTC|UT)?([+-])([0-9]{1,2})(?::?([0-5][0-9]))?", re.IGNORECASE)


def parse_zone(name: str) -> tzinfo:
    """`GMT+3` is three hours ahead of UTC, unlike the POSIX zone of that name."""
    if name.upper() in ("UTC", "GMT", "UT", "Z"):
        return UTC
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        if offset > timedelta(hours=18):
            raise ValueError(f"'{name}' is more than 18 hours from UTC")
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise ValueError(f"'{name}' is not a time zone such as Europe/Paris, UTC, GMT+3 or +03:00{hint}") from None


def zone_id(zone: tzinfo) -> str:
    """The name that engines know the zone by."""
    if isinstance(zone, ZoneInfo):
        return zone.key
    return (zone.tzname(None) or "UTC").replace("UTC+", "GMT+").replace("UTC-", "GMT-")
