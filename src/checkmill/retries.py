"""Try again when another writer was in the way."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


def retried(
    attempt: Callable[[], _T],
    when: Callable[[BaseException], bool],
    *,
    seconds: float = math.inf,
    times: int = sys.maxsize,
    least_pause: Callable[[Any], float] = lambda error: 0,
) -> _T:
    """At once, and then after random pauses that grow to about a second. The last failure is raised."""
    try:
        return attempt()
    except Exception as error:
        if not when(error):
            raise
    import tenacity  # which most runs are spared

    growing = tenacity.wait_random_exponential(0.02, max=1.28)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        wait=lambda state: growing(state) + least_pause(state.outcome and state.outcome.exception()),
        stop=tenacity.stop_after_delay(seconds) | tenacity.stop_after_attempt(times),
        reraise=True,
    )(attempt)
