"""`checkmill backtest`."""

from checkmill.errors import ConfigError, not_built


def backtest() -> None:
    raise ConfigError(not_built("the command 'backtest'"))
