"""Show on standard error how far long work has come."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from checkmill.background import ends_within, started
from checkmill.cli.console import ERASE_LINE, bar_is_drawn, is_lively, say
from checkmill.wording import printable

_log = logging.getLogger("checkmill")

_SECONDS_BETWEEN_LINES = 10
_SECONDS_BEFORE_SPINNER = 0.5


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each item that is done. A log gets a line now and then instead.

    Rich's bar would take over standard output to keep it off the bar's line.
    """
    began = last_line = monotonic()
    done, is_drawn = 0, is_lively(sys.stderr)

    def draw(text: str) -> None:
        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        cells = max(min(width - len(text) - 1, 30), 0)
        filled = cells * done // max(total, 1)
        sys.stderr.write(ERASE_LINE + f"{'#' * filled}{'.' * (cells - filled)} {text}"[:width])
        sys.stderr.flush()

    def advance(name: str) -> None:
        nonlocal done, last_line
        done, now = done + 1, monotonic()
        left = timedelta(seconds=round((now - began) * (total - done) / done))
        # Items may come in batches, and the first then seems to have taken the time of them all.
        text = f"{done:,} of {total:,} done ({name})" + (f", {left} left" if done > 1 else "")
        if is_drawn:
            draw(text)
        elif now - last_line >= _SECONDS_BETWEEN_LINES and _log.isEnabledFor(logging.WARNING):
            last_line = now
            say(text, sys.stderr)

    if not is_drawn:
        yield advance
        return
    bar_is_drawn.set()
    try:
        draw(f"0 of {total:,} done")
        yield advance
    finally:
        bar_is_drawn.clear()
        sys.stderr.write(ERASE_LINE)


@contextmanager
def progress(prefix: str = "") -> Iterator[Callable[[str], None]]:
    """A spinner with the current step and the time taken; log lines where that would not do."""
    if not is_lively(sys.stderr) or _log.isEnabledFor(logging.INFO):
        yield _log.info
        return
    steps, is_over = deque(["Starting"], maxlen=1), threading.Event()
    spinner = started(lambda: _spin(lambda: printable(prefix) + steps[0], is_over))
    try:
        yield steps.append
    finally:
        is_over.set()
        ends_within(spinner)


def _spin(step: Callable[[], str], is_over: threading.Event) -> None:
    """Short work is over before Rich is imported."""
    if is_over.wait(_SECONDS_BEFORE_SPINNER):
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False) as display:
        task = display.add_task(step())
        while not is_over.wait(0.1):
            display.update(task, description=step(), refresh=True)
