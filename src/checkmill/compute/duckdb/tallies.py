"""Read each different text of a column once, as a number or a date, and weigh it by its rows."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from checkmill.compute.cells import only_if
from checkmill.compute.duckdb.many_rows import FEW, SAMPLED, Fetch
from checkmill.compute.duckdb.regexes import is_in_python
from checkmill.compute.questions import Question
from checkmill.compute.scan import Scan
from checkmill.syntax.sql import Expr, call, column, limited, select, sql

_UNLIKE_THOUGH_EQUAL = ("DOUBLE", "FLOAT", "INTERVAL")
"""Such as 0.0 and -0.0, which group together and print apart."""


def tallies(fetch: Fetch, scan: Scan, questions: Sequence[Question]) -> Iterator[tuple[Scan, dict[Question, Expr]]]:
    """For each set of columns that is worth it: a scan of its different values, and the aggregates to ask of that."""
    alike: dict[tuple[str, ...], list[Expr]] = {}
    for each in dict.fromkeys(each for each in questions if isinstance(each, Expr)):
        alike.setdefault(tuple(sorted(scan.source_columns([each]))), []).append(each)
    wanted = [names for names, own in alike.items() if names and _would_gain(scan, own)]
    for names in _with_few_values(fetch, scan, wanted) if wanted else ():
        tally, times = scan.tallied(names)
        yield tally, {each: _weighed(each, times) for each in alike[names]}


def _would_gain(scan: Scan, aggregates: Sequence[Expr]) -> bool:
    """A sum of doubles is left out, since its products would be rounded."""
    if not all(isinstance(each, exp.CountIf | exp.Min | exp.Max) for each in aggregates):
        return False
    nodes = [node for each in scan.values_behind(aggregates) for node in each.walk()]
    is_costly = any(isinstance(each, exp.TryCast) or is_in_python(each) for each in nodes)
    return is_costly and not any(isinstance(each, exp.Window | exp.Join) for each in nodes)


def _with_few_values(fetch: Fetch, scan: Scan, wanted: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    names = sorted({name for each in wanted for name in each})
    first = limited(scan.select([column(each) for each in names]), SAMPLED)
    counts = [call("approx_count_distinct", call("hash", *map(column, each))) for each in wanted]
    kinds = [call("any_value", call("typeof", column(each))) for each in names]
    ((rows, *found),) = fetch(select([sql("count(*)"), *counts, *kinds], first))
    if rows < SAMPLED:
        return []
    types = zip(names, found[len(wanted) :], strict=True)
    unfit = {name for name, kind in types if any(each in kind for each in _UNLIKE_THOUGH_EQUAL)}
    return [each for each, count in zip(wanted, found, strict=False) if count <= FEW and unfit.isdisjoint(each)]


def _weighed(aggregate: Expr, times: Expr) -> Expr:
    is_count = isinstance(aggregate, exp.CountIf)
    return sql("coalesce(sum($times), 0)", times=only_if(aggregate.this, times)) if is_count else aggregate
