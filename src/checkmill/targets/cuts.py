"""The error rows that a limit leaves out."""

from collections import Counter
from collections.abc import Collection

from checkmill.results import RunResult, Status
from checkmill.wording import counted

_MOST_NAMED = 5


def cuts_of(
    run: RunResult, error_dump_size: int, dump_size: int | None = None, only: Collection[str] = ()
) -> list[str]:
    """A sentence for each limit that cuts the rows of any metric, or of those in `only`.

    Equal rows collapse into one before either limit applies, and that is no cut. So each sentence sets the distinct
    rows that are kept against all the rows in error, repeats included.
    """
    fetched = Counter(error.metric_id for error in run.errors if error.status is Status.FAILURE)
    by_limit: dict[tuple[str, int], dict[str, int]] = {}
    for metric_id, metric in run.metrics.items():
        in_error = metric.error_count or 0
        if only and metric_id not in only:
            continue
        if dump_size is not None and fetched[metric_id] > dump_size:
            by_limit.setdefault(("dumpSize", dump_size), {})[metric_id] = in_error
        elif in_error > fetched[metric_id] >= error_dump_size:
            by_limit.setdefault(("errorDumpSize", error_dump_size), {})[metric_id] = in_error
    return [_sentence(key, most, totals) for (key, most), totals in by_limit.items()]


def _sentence(key: str, most: int, totals: dict[str, int]) -> str:
    named, others = list(totals)[:_MOST_NAMED], list(totals.values())[_MOST_NAMED:]
    parts = [f"{most:,} of {totals[metric_id]:,} for {metric_id}" for metric_id in named]
    if others:
        parts.append(f"{most * len(others):,} of {sum(others):,} for {counted(len(others), 'more metric')}")
    return f"Error rows are cut by {key}: {', '.join(parts)} (distinct rows kept, of all rows in error)."
