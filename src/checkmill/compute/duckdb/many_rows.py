"""Exact quantiles and distinct counts of millions of rows, in flat memory."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from checkmill.compute.cells import DOUBLE, present
from checkmill.compute.duckdb.session import Session
from checkmill.compute.executor import at_share
from checkmill.compute.questions import Key, Quantile, Question
from checkmill.compute.scan import Scan
from checkmill.syntax.sql import Expr, cast, limited, named, sql, subquery

if TYPE_CHECKING:
    from checkmill.compute.duckdb.sorted_numbers import SortedNumbers

MANY_ROWS = 1_000_000
SAMPLED, _NEARLY_ALL = 50_000, 45_000
_IS_REPEATED = """
$hash in (select "hash" from read_csv($path, columns = {'hash': 'ubigint'}, header = false, auto_detect = false))
"""

Fetch = Callable[[Expr], Sequence[Sequence[Any]]]
Known = dict[Question, dict[Key, Any]]


def quantiles_by_sorting(session: Session, scan: Scan, quantiles: Sequence[Quantile]) -> Known:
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
    is_repeated: Expr | None
    """True for the other rows, if there are any."""


@contextmanager
def hashed(session: Session, scan: Scan, hash_of_row: Expr, where: Expr) -> Iterator[Hashed | None]:
    """None if most values repeat, which leaves nothing to gain."""
    with session.scratch_file() as path:
        singles, is_key = 0, True
        with _sorted(session, scan.select([hash_of_row], where), "Q") as hashes, path.open("w") as file:
            for repeated, others in hashes.repeated():
                if not (is_key := len(repeated) <= others):
                    break
                file.write("".join(f"{each}\n" for each in repeated.tolist()))
                singles += others
        is_repeated = sql(_IS_REPEATED, hash=hash_of_row, path=glob.escape(str(path)))
        yield Hashed(singles, is_repeated if singles < hashes.count else None) if is_key else None


def interpolated(quantiles: Sequence[Quantile], count: int, nth: Callable[[int], float]) -> Known:
    return {each: {(): at_share(each.share, count, nth) if count else None} for each in quantiles}


@contextmanager
def _sorted(session: Session, query: Expr, code: str) -> Iterator["SortedNumbers"]:
    from checkmill.compute.duckdb.sorted_numbers import SortedNumbers

    with session.scratch_file() as path:
        yield SortedNumbers(session, path, query, code)
