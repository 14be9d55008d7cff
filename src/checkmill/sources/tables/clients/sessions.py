"""How a session comes to be in the job's zone, so that a `where` means the job's days, and to only read."""

import logging
from collections.abc import Callable
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from checkmill.syntax.sql import literal

_SET_ZONE = {
    "postgresql": "SET LOCAL TIME ZONE {}",
    "mysql": "SET time_zone = {}",
    "h2": "SET TIME ZONE {}",
    "oracle": "ALTER SESSION SET TIME_ZONE = {}",
}
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}
_UNKNOWN_MYSQL_ZONE = "Unknown or incorrect time zone"

# psycopg complains of a zone that is only an offset, though the instants that it then gives are right.
logging.getLogger("psycopg").addFilter(lambda record: "unknown PostgreSQL timezone" not in str(record.msg))


def begin_reading(backend: str, run: Callable[[str], object], zone: tzinfo, init_statement: str | None) -> bool:
    """False if the server does not know the zone, and has its present offset, which does not hold all year."""
    is_exact = backend not in _SET_ZONE or _set_zone(backend, run, zone)
    for statement in filter(None, (init_statement, _READ_ONLY.get(backend))):
        run(statement)
    return is_exact


def _set_zone(backend: str, run: Callable[[str], object], zone: tzinfo) -> bool:
    now = datetime.now(zone)
    offset = literal(now.isoformat()[-6:]).sql()
    if isinstance(zone, ZoneInfo):
        try:
            run(_SET_ZONE[backend].format(literal(zone.key).sql()))
            return True
        except Exception as error:
            # MySQL knows no names until its zone tables are loaded.
            if _UNKNOWN_MYSQL_ZONE not in str(error):
                raise
    # PostgreSQL would take a bare offset for one west of Greenwich.
    run(_SET_ZONE[backend].format(f"INTERVAL {offset} HOUR TO MINUTE" if backend == "postgresql" else offset))
    return len({now.replace(month=month, day=1).utcoffset() for month in (1, 7)}) == 1


def inexact_zone(zone: tzinfo) -> str:
    return f"the server does not know the zone {zone}, so it uses today's offset for all dates; load its zone tables"
