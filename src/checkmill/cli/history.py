"""`checkmill history`."""

from checkmill.errors import ConfigError, not_built


def history() -> None:
    raise ConfigError(not_built("the command 'history'"))
