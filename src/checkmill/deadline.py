"""`engine.timeout`. Each call to an engine runs on a thread of its own, so the run can go on if it never returns."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from checkmill.background import TURN_SECONDS, cancellation, ends_within, started
from checkmill.errors import DataError
from checkmill.syntax.durations import Duration

_P = ParamSpec("_P")
_T = TypeVar("_T")

_TIDYING_SECONDS = 3

_deadline: ContextVar["Deadline | None"] = ContextVar("deadline", default=None)


class TimeLimitError(DataError):
    """The work was cancelled, or was never started."""


class Deadline:
    def __init__(self, limit: Duration | None) -> None:
        self._limit = limit
        self._end = time.monotonic() + limit.length.total_seconds() if limit else 0
        self._latest: Future[Any] | None = None
        self.was_reached = False
        """Whether any work was lost to it."""
        self.cost_results = False
        """Whether some of that was not `optional_work`."""

    @property
    def problem(self) -> str:
        return (
            f"Measuring was stopped after {self._limit}, which is engine.timeout. "
            "Raise it, or look for a slow source or metric among those that were not finished."
        )

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _deadline.set(self if self._limit else None)
        try:
            yield
        finally:
            _deadline.reset(token)

    def after_the_work(self, action: Callable[[], None]) -> None:
        """At once, unless cancelled work is stuck in a call that cannot be interrupted."""
        if self._latest and not self._latest.done():
            self._latest.add_done_callback(lambda _: Context().run(action))  # which is not itself cancelled
        else:
            action()

    def run(self, work: Callable[[], _T]) -> _T:
        self.raise_if_reached()
        context, cancelled = Context(), threading.Event()
        context.run(cancellation.set, cancelled)
        outcome = started(lambda: context.run(work))
        self._latest = outcome
        try:
            while not ends_within(outcome, TURN_SECONDS):
                self.raise_if_reached()
        except BaseException:
            cancelled.set()
            wait([outcome], _TIDYING_SECONDS)
            raise
        return outcome.result()

    def raise_if_reached(self) -> None:
        if time.monotonic() >= self._end:
            self.was_reached = self.cost_results = True
            raise TimeLimitError(f"the run reached its engine.timeout of {self._limit}")


def within_deadline(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """The function then raises `TimeLimitError` once the deadline that is in force, if any, is reached."""

    @wraps(function)
    def limited(*arguments: _P.args, **options: _P.kwargs) -> _T:
        work, deadline = partial(function, *arguments, **options), _deadline.get()
        return deadline.run(work) if deadline else work()

    return limited


@contextmanager
def optional_work() -> Iterator[None]:
    """The deadline stops it too, but the run's results are whole without it."""
    deadline = _deadline.get() or Deadline(None)
    before = deadline.cost_results
    try:
        yield
    finally:
        deadline.cost_results = before


def raise_if_out_of_time() -> None:
    """Before a step that would wait for cancelled work."""
    if deadline := _deadline.get():
        deadline.raise_if_reached()
