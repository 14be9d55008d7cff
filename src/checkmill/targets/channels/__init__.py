"""Channels. A module is named for its key in a job file, and gives its subclass of `Channel` as `CHANNEL`.

It is imported only for a job that has such a target.
"""

from functools import cache
from importlib import import_module

from checkmill.targets.channels.base import Channel


def channel_named(name: str) -> type[Channel] | None:
    return getattr(import_module(f"{__name__}.{name}"), "CHANNEL", None) if name in _modules() else None


def channels_in(section: str) -> list[str]:
    """This imports them all, so it is for messages."""
    return [name for name in _modules() if (channel := channel_named(name)) and section in channel.sections]


@cache
def _modules() -> list[str]:
    from pkgutil import iter_modules

    return [module.name for module in iter_modules(__path__)]
