"""Public holidays, by the `holidays` package, which is imported only when a calendar is named.

A check that heeds holidays extends `OnCalendar`, which gives it the key `calendar`. Loading a job fills that in from
`dateTimeOptions.calendar` unless the check has its own, or says `none`. So a check needs only `self.calendar`:

    if self.calendar and (name := self.calendar.holiday_on(moment.astimezone(job_zone).date())): ...
"""

from collections.abc import Collection, Mapping
from datetime import date
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

from pydantic import PlainSerializer

from checkmill.frozen import frozen
from checkmill.model import Model, parsed_by
from checkmill.wording import listing

if TYPE_CHECKING:
    from holidays import HolidayBase


@frozen
class Calendar:
    country: str
    subdivision: str | None = None

    def __str__(self) -> str:
        return f"{self.country}-{self.subdivision}" if self.subdivision else self.country

    def holiday_on(self, day: date) -> str | None:
        """Its name, in English where the package has that. `day` is in the job's zone."""
        return _year(self, day.year).names.get(day)

    def is_weekend(self, day: date) -> bool:
        """That is Friday and Saturday in some countries."""
        return day.weekday() in _year(self, day.year).weekend


class _Year(NamedTuple):
    names: Mapping[date, str]
    weekend: Collection[int]


def _holidays(calendar: Calendar, year: int | None = None) -> "HolidayBase":
    from holidays import country_holidays

    return country_holidays(calendar.country, subdiv=calendar.subdivision, years=year, language="en_US")


@lru_cache(maxsize=256)
def _year(calendar: Calendar, year: int) -> _Year:
    holidays = _holidays(calendar, year)
    return _Year(dict(holidays), holidays.weekend)


def parse_calendar(text: str) -> Calendar | None:
    """`US`, `ES-MD` or `none`, in any letter case."""
    if text.strip().lower() == "none":
        return None
    country, dash, subdivision = text.strip().partition("-")
    whole = Calendar(_country(country))
    return Calendar(whole.country, _subdivision(whole, subdivision)) if dash else whole


def _country(given: str) -> str:
    # The package's own list of countries imports every one of them, which takes a second.
    from holidays.registry import COUNTRIES

    codes = {name.upper(): names[1] for names in COUNTRIES.values() for name in names}
    if given.upper() in codes:
        return codes[given.upper()]
    hint = _hint(given.replace(" ", ""), codes)
    raise ValueError(f"'{given}' is not a country with known holidays, written as in US or ES-MD{hint}")


def _subdivision(country: Calendar, given: str) -> str:
    known = _holidays(country)
    codes = {name.upper(): code for name, code in known.subdivisions_aliases.items()}
    codes |= {code.upper(): code for code in known.subdivisions}
    if given.upper() in codes:
        return codes[given.upper()]
    hint = _hint(given, {name: f"{country}-{code}" for name, code in codes.items()})
    others = f"; it has {listing(known.subdivisions, 60)}" if codes else f"; it has none, so write {country}"
    raise ValueError(f"'{given}' is not a subdivision of {country} with known holidays{hint or others}")


def _hint(given: str, codes: Mapping[str, str]) -> str:
    """`codes` has what to write for each name. Any two letters are close to some code, which tells nothing."""
    close = get_close_matches(given.upper(), codes, n=1, cutoff=0.7)
    return f"; did you mean '{codes[close[0]]}'?" if close and len(given) > 2 else ""


CalendarField = Annotated[Calendar | None, parsed_by(parse_calendar), PlainSerializer(lambda each: str(each or "none"))]


class OnCalendar(Model):
    calendar: CalendarField = None

    def with_default(self, calendar: Calendar | None) -> Self:
        return self if "calendar" in self.model_fields_set else self.model_copy(update={"calendar": calendar})
