"""The dates of a run, and the variables rendered from them."""

import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time
from typing import Annotated

from pydantic import AfterValidator

from checkmill.errors import ConfigError
from checkmill.frozen import frozen
from checkmill.job.faults import Faults
from checkmill.model import DurationField, Model, PatternField
from checkmill.settings import DateTimeOptions

BUILT_IN = ("referenceDate", "executionDate")


@frozen
class Occasion:
    """What the lowering of rules depends on, besides their variables."""

    frames: Collection[str] = ()
    """The tables that the caller gives as frames."""
    has_date: bool = True
    """Whether the caller names the reference date. If not, the run is about now."""


def _check_name(name: str) -> str:
    if name in BUILT_IN:
        raise ValueError(f"'{name}' is built in; choose another name")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name):
        raise ValueError(f"'{name}' cannot be substituted: use letters, digits, '_' or '-'")
    return name


class DateVariable(Model):
    name: Annotated[str, AfterValidator(_check_name)]
    format: PatternField
    offset: DurationField | None = None


def built_in_variables(reference_date: datetime, now: datetime, options: DateTimeOptions) -> dict[str, str]:
    texts = options.reference_date_format.format(reference_date), options.execution_date_format.format(now)
    return dict(zip(BUILT_IN, texts, strict=True))


def render_date_variables(
    variables: Sequence[DateVariable | None], reference_date: datetime, faults: Faults
) -> dict[str, str]:
    """None stands for an entry that has a fault."""
    rendered: dict[str, str] = {}
    for index, variable in enumerate(variables):
        if variable is None:
            continue
        if variable.name in rendered:
            faults.add(("dateVariables", index, "name"), f"'{variable.name}' is defined twice")
        try:
            moment = variable.offset.after(reference_date) if variable.offset else reference_date
            rendered[variable.name] = variable.format.format(moment)
        except OverflowError:
            faults.add(("dateVariables", index, "offset"), "it leads outside the years 1 to 9999")
    return rendered


def reference_date_from(given: str | date | None, now: datetime, options: DateTimeOptions) -> datetime:
    """With no date given, a retry has the same reference date as its first attempt."""
    pattern, zone = options.reference_date_format, options.time_zone
    try:
        if given is None:
            moment = pattern.truncate(now)
        elif isinstance(given, str):
            try:
                moment = pattern.parse(given, zone)
            except ValueError:
                moment = datetime.fromisoformat(given)
        else:
            moment = datetime.combine(given, given.timetz() if isinstance(given, datetime) else time())
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return to_millisecond(moment.astimezone(UTC).astimezone(zone))
    except (ValueError, OverflowError, TypeError):
        raise ConfigError(
            f"the reference date '{given}' is neither a date in referenceDateFormat ({pattern.text}) "
            "nor one in ISO 8601, such as 2026-01-31"
        ) from None


def to_millisecond(moment: datetime) -> datetime:
    """The precision of stored dates."""
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
