"""Work on another thread, while this one only waits, and so can hear a signal or the run's deadline.

Every thread is a daemon. Those of a `ThreadPoolExecutor` would keep the process from ending while a call is stuck.
"""

import math
import threading
import time
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from checkmill.errors import CheckmillError

_T = TypeVar("_T")
_END: Any = object()
_CANCELS, _CANCEL_SECONDS = 4, 0.5

TURN_SECONDS = 0.1
"""A signal that lands on another thread does not end a wait, so none is longer."""
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)
"""It is set when the work of this thread is given up."""


class SilenceError(CheckmillError):
    """Nothing came in the time allowed."""


class _Cancelled(BaseException):
    """It passes as a signal's exception does: no reader takes it for a failure and tries another way."""


def raise_if_cancelled() -> None:
    """For loops that wait or read, so that work which the run has given up ends too."""
    if (cancelled := cancellation.get()) and cancelled.is_set():
        raise _Cancelled


def started(work: Callable[[], _T], name: str | None = None) -> Future[_T]:
    outcome = Future[_T]()
    threading.Thread(target=_settle, args=[outcome, work], name=name, daemon=True).start()
    return outcome


def ends_within(outcome: Future[Any], seconds: float = math.inf) -> bool:
    end = time.monotonic() + seconds
    while not outcome.done() and (left := end - time.monotonic()) > 0:
        wait([outcome], min(left, TURN_SECONDS))
        raise_if_cancelled()
    return outcome.done()


class Worker:
    """One thread for many calls, which it makes in order."""

    def __init__(self, name: str | None = None, interrupt: Callable[[], None] = lambda: None) -> None:
        """`interrupt` is called over and over, until work that `run` gave up has ended."""
        self._interrupt = interrupt
        self.stopping = threading.Event()
        """Tells Python code inside the work to give up."""
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._serving = started(partial(_serve, self._tasks), name)
        weakref.finalize(self, self._tasks.put, None)

    def submit(self, work: Callable[[], _T]) -> Future[_T]:
        if self._serving.done():
            raise RuntimeError("the engine is closed")
        self._tasks.put(partial(_settle, outcome := Future[_T](), work))
        return outcome

    def run(self, work: Callable[[], _T]) -> Future[_T]:
        """The answer is done, so what its `result` raises is the work's own failure."""
        raise_if_cancelled()
        try:
            ends_within(outcome := self.submit(work))
        except BaseException:
            self.stopping.set()
            after_it = self.submit(self.stopping.clear)
            while not after_it.done():
                self._interrupt()
                wait([after_it], TURN_SECONDS)
            raise
        return outcome

    def close(self, *, waits: bool = True) -> None:
        self._tasks.put(None)
        if waits:
            self._serving.result()


def awaited(work: Callable[[], _T], seconds: float, cancel: Callable[[], object] = lambda: None) -> _T:
    (outcome,) = streamed((work() for _ in range(1)), seconds, cancel)
    return outcome


def streamed(
    items: Generator[_T, None, None], seconds: float, cancel: Callable[[], object] = lambda: None
) -> Generator[_T, None, None]:
    """Wait at most `seconds` for each item, or for ever if that is 0. `cancel` is called if they are given up."""
    worker, take = Worker(), partial(next, items, _END)
    try:
        coming = worker.submit(take)
        while True:
            raise_if_cancelled()
            if not ends_within(coming, seconds or math.inf):
                raise SilenceError(f"nothing came for {seconds} s")
            if coming.exception() or (item := coming.result()) is _END:
                break
            coming = worker.submit(take)
            yield item
    except BaseException:
        wait([started(partial(_stop, cancel, worker.submit(items.close)))], _CANCELS * _CANCEL_SECONDS)
        raise
    finally:
        worker.close(waits=False)
    coming.result()


def _stop(cancel: Callable[[], object], ended: Future[None]) -> None:
    for _ in range(_CANCELS):  # one may come just before the query does
        with suppress(Exception):  # the connection may have ended meanwhile
            cancel()
        if ends_within(ended, _CANCEL_SECONDS):
            return


def _settle(outcome: Future[_T], work: Callable[[], _T]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)


def _serve(tasks: SimpleQueue[Callable[[], None] | None]) -> None:
    while task := tasks.get():
        task()
        del task  # it holds the rows that it fetched
