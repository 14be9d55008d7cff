"""Streams as a job file describes them: the keys of a batch source, and `windowBy`."""

import re
from functools import cache
from typing import Annotated, Self, cast

from pydantic import Field, create_model, field_validator, model_validator

from checkmill.entries.sources import STREAM, Source
from checkmill.entries.virtual import FilterSource, SelectSource, VirtualSource
from checkmill.model import refers_to
from checkmill.syntax.expressions import Expression, parse_condition


def _record_time(window_by: str) -> Expression | None:
    if window_by.strip().lower() == "processingtime":
        return None
    if window_by.strip().lower() == "eventtime":
        return parse_condition("`timestamp`")
    if found := re.fullmatch(r"custom\s*\((.+)\)", window_by.strip(), re.IGNORECASE | re.DOTALL):
        return parse_condition(found[1].strip())
    raise ValueError(f"'{window_by}' is not processingTime, eventTime or custom(expression)")


class Stream(Source):
    """It has no end, so only `checkmill stream` reads it."""

    takes_slice = False
    is_endless = True

    @field_validator("window_by")
    @classmethod
    def _names_a_time(cls, text: str | None) -> str | None:
        if text is not None:
            _record_time(text)
        return text

    @property
    def record_time(self) -> Expression | None:
        """None where a record's time is the moment at which it is taken."""
        return _record_time(self.window_by) if self.window_by else None


@cache
def as_stream(source: type[Source]) -> type[Stream]:
    """The stream that has the keys and the readers of this kind of source."""
    stream = create_model(f"{source.__name__.removesuffix('Source')}Stream", __base__=(source, Stream))
    return cast(type[Stream], stream)


class VirtualStream(VirtualSource, Stream):
    """Without a `windowBy` of its own, it has the windows of its parent."""

    is_endless = False

    parent_sources: tuple[Annotated[str, refers_to("source", STREAM)], ...] = Field(min_length=1, max_length=1)

    @model_validator(mode="after")
    def _can_be_saved(self) -> Self:
        if self.save and self.window_by:
            raise ValueError("a virtual stream cannot have both save and windowBy; save another that is built on it")
        return self


class FilterStream(VirtualStream, FilterSource):
    pass


class SelectStream(VirtualStream, SelectSource):
    pass
