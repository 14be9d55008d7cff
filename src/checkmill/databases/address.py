"""From the JDBC-style parameters of an address to a driver's arguments. No message quotes a value."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

from checkmill.secrets import SECRET_NAME, is_harmless
from checkmill.syntax.addresses import AddressError
from checkmill.syntax.tls import about_tls, cannot_honour

_log = logging.getLogger(__name__)

Translation = Callable[[str], Mapping[str, Any]]
"""From a parameter's value to arguments for the driver. Raises `ValueError`, saying what the value must be."""


def driver_arguments(parameters: Mapping[str, str], translations: Mapping[str, Translation]) -> dict[str, Any]:
    """Names match in any letter case."""
    by_name = {name.lower(): translation for name, translation in translations.items()}
    arguments: dict[str, Any] = {}
    secret = ""
    for name, value in parameters.items():
        if name.lower() not in by_name:
            # It may be the rest of a password that holds a separator.
            shown = f"after {secret}" if secret and not is_harmless(name) else name
            if about_tls([name]) or value.lower() in ("tcps", "https"):
                known = ", ".join(about_tls(translations))
                raise AddressError(cannot_honour([f"the parameter {shown}"], f"the Python driver takes only {known}"))
            _log.warning("The URL parameter %s has no meaning for this database's Python driver, and is ignored", shown)
            secret = secret or (name if SECRET_NAME.search(name) else "")
            continue
        secret = name if SECRET_NAME.search(name) else ""
        try:
            arguments |= by_name[name.lower()](value)
        except ValueError as error:
            raise AddressError(f"the parameter {name} must be {error}") from None
    return arguments


def text(argument: str) -> Translation:
    return lambda value: {argument: value}


def seconds(argument: str, per_second: int = 1) -> Translation:
    """Rounded up. Zero means no limit in JDBC, and leaves the default here."""

    def translate(value: str) -> Mapping[str, Any]:
        if not re.fullmatch("[0-9]{1,9}", value):
            raise ValueError("a whole number")
        return {argument: -(-int(value) // per_second)} if int(value) else {}

    return translate


def choice(argument: str, meanings: Mapping[str, Any]) -> Translation:
    def translate(value: str) -> Mapping[str, Any]:
        if value.lower() not in meanings:
            raise ValueError(f"one of {', '.join(meanings)}")
        return {argument: meanings[value.lower()]}

    return translate


def switch(argument: str, on: Any = True, off: Any = False) -> Translation:
    return choice(argument, {"true": on, "false": off})
