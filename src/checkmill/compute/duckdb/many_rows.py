"""Exact quantiles and distinct counts of millions of rows, in flat memory."""

import glob
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from checkmill.compute.cells import DOUBLE, present
from checkmill.compute.duckdb.session import Session
from checkmill.compute.executor import between
from checkmill.compute.questions import Distinct, Key, Quantile, Question
from checkmill.compute.scan import Scan
from checkmill.settings import MOST_ERROR_ROWS
from checkmill.syntax.sql import Expr, all_of, cast, limited, named, sql, subquery

if TYPE_CHECKING:
    from checkmill.compute.duckdb.sorted_numbers import SortedNumbers

MANY_ROWS = 1_000_000
SAMPLED, _NEARLY_ALL = 50_000, 45_000
_IS_REPEATED = """
$hash in (select "hash" from read_csv($path, columns = {'hash': 'ubigint'}, header = false, auto_detect = false))
"""

Fetch = Callable[[Expr], Sequence[Sequence[Any]]]
Found = dict[Question, dict[Key, Any]]


def quantiles_by_sorting(session: Session, scan: Scan, quantiles: Sequence[Quantile]) -> Found:
    """Of one value."""
    value = quantiles[0].value
    with _sorted(session, scan.select([cast(value, DOUBLE)], present(value)), "d") as numbers:
        return interpolated(quantiles, numbers.count, numbers.nth)


def is_like_a_key(fetch: Fetch, scan: Scan, mark: Expr, where: Expr) -> bool:
    """Whether nearly every row would make a group of its own, to judge by the first."""
    first = limited(scan.select([named(mark, "mark")], where), SAMPLED)
    return bool(fetch(sql('select count(distinct "mark") from $first', first=subquery(first)))[0][0] >= _NEARLY_ALL)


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


def interpolated(quantiles: Sequence[Quantile], count: int, nth: Callable[[int], float]) -> Found:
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
