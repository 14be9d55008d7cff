"""Count a trouble's failing rows beside all of its rows."""

from sqlglot import exp

from checkmill.compute.cells import compare
from checkmill.compute.executor import ROWS, as_columns, key_columns
from checkmill.compute.questions import Distinct, Repeated, Repeats
from checkmill.metrics.definition import Count, Fault
from checkmill.runs.explaining.contrasts import Contrast, Failing
from checkmill.runs.explaining.counting import Counting, Rows
from checkmill.runs.explaining.rereading import Rereading, View
from checkmill.runs.explaining.troubles import Trouble
from checkmill.runs.findings import fault_of
from checkmill.runs.readings import Reading
from checkmill.syntax.sql import Expr, all_of, any_of, grouped, negation, over, sql


def against_passing_rows(trouble: Trouble, sources: Rereading) -> tuple[Contrast, Counting]:
    view, every_row = sources.view(trouble, [sources.setup.reference_date]), Reading((ROWS,))
    if apart := sources.measured.rows_apart(trouble.entry.id):
        scan, cells, count = apart.failing_rows(trouble.groups, view.names)
        failing = Rows(apart.place.executor, bool(apart.place.database), scan, cells, {1: Reading((count,))})
        return Failing(), Counting([view.rows(view.scan, {0: every_row}, ROWS), failing], trouble.rows)
    assert trouble.blame
    fault = fault_of(view.metric, trouble.blame)
    assert fault
    repeated = [each.of for each in (fault.rows, *fault.counted_by) if isinstance(each, Repeats | Repeated)]
    fails = view.metric.seen if trouble.is_of_a_filter else _fails(view, fault, repeated)
    count = sql("count_if($fails)", fails=fails)
    rows = view.rows(view.scan, {0: every_row, 1: Reading((count,))}, count)
    size = max((each.seen.source_rows or 0 for each in trouble.records if each.seen), default=0)
    return Failing(are_repeats=bool(repeated)), Counting([rows], max(size, trouble.rows))


def _fails(view: View, fault: Fault, repeated: list[Distinct]) -> Expr:
    """A table has no order, so the first of equal rows counts too."""
    if not repeated:
        assert isinstance(fault.rows, Expr)
        return fault.rows
    others = [each.condition for each in fault.counted_by if isinstance(each, Count)]
    return any_of([*(_is_repeated(view, each) for each in repeated), *others])


def _is_repeated(view: View, of: Distinct) -> Expr:
    """An engine finds the few repeated keys and joins them, rather than sort all the columns of all the rows."""
    values, scan = [*dict.fromkeys([*of.values, *view.metric.by])], view.scan
    if view.place.database:
        return all_of([of.where, compare(scan.share(over(sql("count_if($of)", of=of.where), values)), ">", 1)])
    keys = grouped(scan.select(as_columns(values, key_columns(values)), of.where), values)
    keys.set("having", exp.Having(this=compare(ROWS, ">", 1)))
    return all_of([of.where, negation(scan.is_absent(values, keys, nulls_are_equal=True))])
