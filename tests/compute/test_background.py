import subprocess
import sys
import threading
from itertools import count

import pytest

from checkmill.background import SilenceError, awaited, streamed
from checkmill.retries import retried


def test_items_come_in_order_from_one_other_thread():
    numbers, threads = zip(*streamed(((n, threading.get_ident()) for n in range(50)), 0), strict=True)
    assert (numbers, len({*threads} - {threading.get_ident()})) == (tuple(range(50)), 1)


def test_a_failure_follows_the_items_before_it_and_cancels_nothing():
    got, cancels = [], []
    with pytest.raises(ZeroDivisionError):
        got.extend(streamed((6 // n for n in (3, 2, 0)), 0, lambda: cancels.append(1)))
    assert (got, cancels) == ([2, 3], [])


def test_a_silent_call_is_cancelled():
    cancelled = threading.Event()
    with pytest.raises(SilenceError, match=r"nothing came for 0\.01 s"):
        awaited(cancelled.wait, 0.01, cancelled.set)
    assert cancelled.is_set()


def test_items_that_are_given_up_are_closed():
    items = streamed(endless := (n for n in count()), 0)
    next(items)
    items.close()
    assert list(endless) == []


def test_a_stuck_call_does_not_keep_the_process_from_ending():
    code = "import threading, checkmill.background as b; b.Worker().submit(f := threading.Event().wait); b.started(f)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60, check=False).returncode == 0


@pytest.mark.parametrize(
    ("errors", "limit", "left"),
    [
        ([KeyError, KeyError, KeyError], {"times": 1}, 1),
        ([KeyError, KeyError, KeyError], {"seconds": 0}, 1),
        ([IndexError, KeyError], {}, 1),
        ([KeyError, KeyError, IndexError], {}, 0),
    ],
)
def test_retries_end_with_the_last_failure(errors, limit, left):
    coming = errors.copy()

    def attempt():
        raise coming.pop(0)

    with pytest.raises(errors[-left - 1]):
        retried(attempt, lambda error: isinstance(error, KeyError), **limit)
    assert len(coming) == left
