"""`checkmill stream`."""

from checkmill.errors import ConfigError, not_built


def stream() -> None:
    raise ConfigError(not_built("the command 'stream'"))
