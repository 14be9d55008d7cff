"""Where a column has few different values, work on each of them once, and weigh it by its rows.

That pays for reading text as a number or a date, for a regex that Python matches, and for quantiles.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from sqlglot import exp

from checkmill.compute.cells import only_if, present
from checkmill.compute.duckdb.many_rows import SAMPLED, Fetch, Known, interpolated
from checkmill.compute.duckdb.regexes import is_in_python
from checkmill.compute.questions import Quantile, Question
from checkmill.compute.scan import Scan
from checkmill.syntax.sql import Expr, call, column, limited, named, record, select, sql, subquery

_SUSPICIOUSLY_FEW, _FEW, _MOST_RANKED = 20, 10_000, 100_000
_IN_A_SAMPLE = "select $count from $rows using sample 2 percent (system, 1)"
_UNLIKE_THOUGH_EQUAL = ("DOUBLE", "FLOAT", "INTERVAL")
"""Such as 0.0 and -0.0, which group together and print apart."""
_BLIND_TO_THAT = (
    *(exp.Column, exp.Identifier, exp.Literal, exp.DataType, exp.Paren, exp.Case, exp.If, exp.CountIf),
    *(exp.Is, exp.Null, exp.IsNan, exp.Not, exp.Connector, exp.Coalesce, exp.Boolean, exp.Min, exp.Max),
    *(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ),
)

_Asked = Expr | Quantile
_Names = tuple[str, ...]


def by_tallies(fetch: Fetch, scan: Scan, questions: Sequence[Question]) -> Known:
    """A query for each set of columns that is worth it."""
    alike: dict[_Names, list[_Asked]] = {}
    for each in dict.fromkeys(each for each in questions if isinstance(each, _Asked)):
        alike.setdefault(tuple(sorted(scan.source_columns([_value_of(each)]))), []).append(each)
    wanted = {names: own for names, own in alike.items() if names and _would_gain(scan, own)}
    found: Known = {}
    for names, types in _with_few_values(fetch, scan, [*wanted]) if wanted else ():
        if not any(kind in types for kind in _UNLIKE_THOUGH_EQUAL) or all(map(_is_blind, _nodes(scan, wanted[names]))):
            found |= _answered(fetch, scan, names, wanted[names])
    return found


def _value_of(asked: _Asked) -> Expr:
    return asked.value if isinstance(asked, Quantile) else asked


def _nodes(scan: Scan, asked: Sequence[_Asked]) -> list[Expr]:
    return [node for each in scan.values_behind([*map(_value_of, asked)]) for node in each.walk()]


def _is_blind(node: Expr) -> bool:
    return node.is_type("double") if isinstance(node, exp.Cast) else isinstance(node, _BLIND_TO_THAT)


def _would_gain(scan: Scan, asked: Sequence[_Asked]) -> bool:
    """A sum is left out, since the products of doubles would be rounded."""
    if not all(isinstance(each, exp.CountIf | exp.Count | exp.Min | exp.Max | Quantile) for each in asked):
        return False
    nodes = _nodes(scan, asked)
    is_costly = any(isinstance(each, exp.TryCast | Quantile) or is_in_python(each) for each in (*asked, *nodes))
    return is_costly and not any(isinstance(each, exp.Window | exp.Join | exp.Distinct) for each in nodes)


def _with_few_values(fetch: Fetch, scan: Scan, wanted: Sequence[_Names]) -> list[tuple[_Names, str]]:
    """To judge by the first rows, if there are many. Each comes with the names of its types."""
    first = limited(scan.select([column(name) for name in sorted({name for each in wanted for name in each})]), SAMPLED)
    counts = [call("approx_count_distinct", call("hash", *map(column, each))) for each in wanted]
    types = [call("any_value", call("typeof", record([*map(column, each)]))) for each in wanted]
    ((rows, *found),) = fetch(select([sql("count(*)"), *counts, *types], first))
    judged = zip(wanted, found, found[len(wanted) :], strict=False)
    return [
        (names, kinds)
        for names, count, kinds in judged
        if rows == SAMPLED and count <= _FEW and (count > _SUSPICIOUSLY_FEW or _stay_few(fetch, scan, names))
    ]


def _stay_few(fetch: Fetch, scan: Scan, names: _Names) -> bool:
    """The first rows may all be null or hold a default. This judges by a sample of all, so it reads the columns."""
    rows = subquery(scan.select([named(call("hash", *map(column, names)), "hash")]))
    return bool(fetch(sql(_IN_A_SAMPLE, count=call("approx_count_distinct", column("hash")), rows=rows))[0][0] <= _FEW)


def _answered(fetch: Fetch, scan: Scan, names: _Names, asked: Sequence[_Asked]) -> Known:
    tally, times = scan.tallied(names)
    outputs = {(type(each), _value_of(each)): _weighed(each, times) for each in asked}
    answers = dict(zip(outputs, fetch(tally.select([*outputs.values()]))[0], strict=True))
    found: Known = {}
    for each in asked:
        answer = answers[type(each), _value_of(each)]
        found |= _ranked(each, answer or []) if isinstance(each, Quantile) else {each: {(): answer}}
    return found


def _weighed(asked: _Asked, times: Expr) -> Expr:
    if isinstance(asked, Quantile):
        return call("min", only_if(present(asked.value), record([asked.value, times])), _MOST_RANKED)
    if isinstance(asked, exp.Min | exp.Max):
        return asked
    counted = asked.this if isinstance(asked, exp.CountIf) else present(asked.this)
    return sql("coalesce(sum($times), 0)", times=only_if(counted, times))


def _ranked(quantile: Quantile, least: Sequence[dict[str, Any]]) -> Known:
    """From each value and its rows, in order. There is no answer if they were too many to list."""
    if len(least) == _MOST_RANKED:
        return {}
    up_to = list(accumulate((each["f1"] for each in least), initial=0))
    return interpolated([quantile], up_to[-1], lambda rank: least[bisect_right(up_to, rank) - 1]["f0"])
