"""`checkmill suggest`."""

from checkmill.errors import ConfigError, not_built


def suggest() -> None:
    raise ConfigError(not_built("the command 'suggest'"))
