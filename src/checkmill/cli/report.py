"""`checkmill report`."""

from checkmill.errors import ConfigError, not_built


def report() -> None:
    raise ConfigError(not_built("the command 'report'"))


def serve() -> None:
    raise ConfigError(not_built("the command 'serve'"))
