"""`checkmill backfill`."""

from checkmill.errors import ConfigError, not_built


def backfill() -> None:
    raise ConfigError(not_built("the command 'backfill'"))
