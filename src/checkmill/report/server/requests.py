"""What routes share: reading their parameters, and paging."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import HTTPException, Query, Request
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel

from checkmill.report.links import Pager
from checkmill.results import compact_json, storable
from checkmill.wording import did_you_mean

Id = Annotated[str, AfterValidator(storable)]
PageNumber = Annotated[int, Query(ge=1, le=10**9, description="From 1. The Link header names the next page.")]


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Stored JSON may spell half of a surrogate pair, which UTF-8 cannot."""
        return compact_json(content).encode(errors="replace")


class Refusal(BaseModel):
    error: str


def refusals(**causes: str) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI document. The keys are `_404` and the like."""
    every = {"400": "A bad parameter.", **{status[1:]: cause for status, cause in causes.items()}}
    every["4XX"] = "401 without the token; 403 for another host name than loopback's, where there is no token."
    return {status: {"model": Refusal, "description": cause} for status, cause in every.items()}


def known_parameters(request: Request) -> None:
    """A misspelt filter would otherwise give the wrong results in silence."""
    known = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            raise HTTPException(400, f"unknown parameter '{name}'{did_you_mean(name, known)}")


@contextmanager
def reading_parameters() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


@dataclass(frozen=True)
class Page:
    """One page of a list. `parameter` holds its number in the request."""

    request: Request
    parameter: str
    number: int
    size: int

    @property
    def chosen(self) -> slice:
        return slice((self.number - 1) * self.size, self.number * self.size)

    def require_within(self, total: int) -> None:
        if self.number > 1 and self.chosen.start >= total:
            raise HTTPException(404, f"There is no page {self.number}.")

    def pager(self, total: int, noun: str, words: tuple[str, str] = ("Previous", "Next")) -> Pager:
        label = f"{noun} {self.chosen.start + 1:,} to {min(self.chosen.stop, total):,} of {total:,}"
        previous = self._link(self.number - 1) if self.number > 1 else None
        return Pager(label, previous, self._link(self.number + 1) if self.chosen.stop < total else None, words)

    def headers(self, total: int) -> dict[str, str]:
        following = {"Link": f'<{self._link(self.number + 1)}>; rel="next"'} if self.chosen.stop < total else {}
        return {"X-Total-Count": str(total), **following}

    def _link(self, number: int) -> str:
        return "?" + urlencode({**self.request.query_params, self.parameter: number}, quote_via=quote)
