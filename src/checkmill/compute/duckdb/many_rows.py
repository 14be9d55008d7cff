"""Exact quantiles and distinct counts of millions of rows, in flat memory. The first rows tell which way is quick."""

import glob
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from checkmill.compute.cells import DOUBLE, present
from checkmill.compute.duckdb.session import Session
from checkmill.compute.executor import ROWS, between
from checkmill.compute.questions import Distinct, Key, Quantile, Question
from checkmill.compute.scan import Scan
from checkmill.settings import MOST_ERROR_ROWS
from checkmill.syntax.sql import Expr, all_of, cast, column, grouped, limited, named, select, sql, subquery

if TYPE_CHECKING:
    from checkmill.compute.duckdb.sorted_numbers import SortedNumbers

MANY_ROWS = 1_000_000
SAMPLED, FEW, _NEARLY_ALL = 50_000, 10_000, 45_000
_MOST_FETCHED = 100_000
_IS_REPEATED = """
$hash in (select "hash" from read_csv($path, columns = {'hash': 'ubigint'}, header = false, auto_detect = false))
"""

Fetch = Callable[[Expr], Sequence[Sequence[Any]]]
Found = dict[Question, dict[Key, Any]]


def quantiles_by_counts(fetch: Fetch, scan: Scan, quantiles: Sequence[Quantile]) -> Found:
    """Of one value. None are answered unless it has few different ones."""
    value, own = quantiles[0].value, column("value")
    if _variety(fetch, scan, value, present(value)) > FEW:
        return {}
    values = scan.select([named(value, "value")], present(value))
    counts = sorted(fetch(limited(grouped(select([own, ROWS], values), [own]), _MOST_FETCHED)), key=lambda row: row[0])
    if len(counts) == _MOST_FETCHED:
        return {}
    up_to = list(accumulate(times for _, times in counts))
    return _interpolated(quantiles, up_to[-1] if up_to else 0, lambda rank: counts[bisect_right(up_to, rank)][0])


def quantiles_by_sorting(session: Session, scan: Scan, quantiles: Sequence[Quantile]) -> Found:
    """Of one value."""
    value = quantiles[0].value
    with _sorted(session, scan.select([cast(value, DOUBLE)], present(value)), "d") as numbers:
        return _interpolated(quantiles, numbers.count, numbers.nth)


def is_like_a_key(fetch: Fetch, scan: Scan, mark: Expr, where: Expr) -> bool:
    return _variety(fetch, scan, mark, where) >= _NEARLY_ALL


class Hashed(NamedTuple):
    singles: int
    """The rows whose hash no other has, so that their values are like no others."""
    rest: Distinct | None
    """The same question of the other rows, if there are any."""
    least: list[int]
    """Of the hashes of those."""


@contextmanager
def hashed(session: Session, scan: Scan, question: Distinct, hash_of_row: Expr) -> Iterator[Hashed | None]:
    """None if most values repeat, which leaves nothing to gain."""
    with session.scratch_file() as path:
        singles, least, is_key = 0, list[int](), True
        with _sorted(session, scan.select([hash_of_row], question.where), "Q") as hashes, path.open("w") as file:
            for repeated, others in hashes.repeated():
                if not (is_key := len(repeated) <= others):
                    break
                file.write("".join(f"{each}\n" for each in repeated.tolist()))
                singles, least = singles + others, [*least, *repeated[: MOST_ERROR_ROWS - len(least)].tolist()]
        is_repeated = sql(_IS_REPEATED, hash=hash_of_row, path=glob.escape(str(path)))
        rest = replace(question, where=all_of([question.where, is_repeated])) if least else None
        yield Hashed(singles, rest, least) if is_key else None


def _variety(fetch: Fetch, scan: Scan, value: Expr, where: Expr) -> int:
    """How many different values the first rows have."""
    first = limited(scan.select([named(value, "value")], where), SAMPLED)
    return int(fetch(sql('select count(distinct "value") from $first', first=subquery(first)))[0][0])


def _interpolated(quantiles: Sequence[Quantile], count: int, nth: Callable[[int], float]) -> Found:
    ranks = {each: each.share * (count - 1) for each in quantiles}
    return {
        each: {(): between(nth(math.floor(rank)), nth(math.ceil(rank)), rank % 1) if count else None}
        for each, rank in ranks.items()
    }


@contextmanager
def _sorted(session: Session, query: Expr, code: str) -> Iterator["SortedNumbers"]:
    from checkmill.compute.duckdb.sorted_numbers import SortedNumbers

    with session.scratch_file() as path:
        yield SortedNumbers(session, path, query, code)
