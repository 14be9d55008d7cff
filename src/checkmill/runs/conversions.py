"""Find the cells that a virtual source lost on their way to a metric, as `sum(amount)` skips `1,200.50`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.catalog import Catalog
from checkmill.compute.cells import missing
from checkmill.compute.executor import Executor
from checkmill.compute.relation import Relation
from checkmill.compute.statements import Statement, aliases_of, extras_of
from checkmill.frozen import frozen
from checkmill.metrics.definition import Measure, RunFacts
from checkmill.results import Unreadable
from checkmill.runs.plan import Planner
from checkmill.runs.readings import counting
from checkmill.runs.text_reads import TextRead, text_reads
from checkmill.runs.unreadable import Suspect, UnreadCells, is_unreadable, sample_in, sample_questions
from checkmill.syntax.dates import ISO_TIMESTAMP
from checkmill.syntax.expressions import AGGREGATE, GENERATOR, WINDOW, Condition, is_by_chance, kind_of, parse_condition
from checkmill.syntax.places import sql_of
from checkmill.syntax.sql import Expr, all_of, call
from checkmill.syntax.types import STRING

_OF_NUMBERS = re.compile(r"sum|avg|mean|median|std|stddev\w*|var_\w+|variance", re.IGNORECASE)
_PLAIN_CALLS = re.compile(
    rf"{_OF_NUMBERS.pattern}|min|max|abs|round|int|long|bigint|float|double|decimal|(to_)?(date|timestamp)",
    re.IGNORECASE,
)
_PLAIN_NODES = (exp.Column, exp.Identifier, exp.Literal, exp.Paren, exp.DataType, exp.DataTypeParam)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg)


@frozen
class Conversion:
    source_id: str
    """Of the source that has the text."""
    read: TextRead
    conditions: tuple[Condition, ...]
    """What the query's `where` asks of that source's rows."""
    in_filter: bool = False
    """Whether it is the conditions that read the text, and not a column of the result."""
    is_row_for_row: bool = True
    """Whether each of that source's rows gives at most one of the metric's."""


def conversions_behind(catalog: Catalog, source_id: str, name: str) -> list[Conversion]:
    """Those that make a column. Only what is certain is followed: plain expressions over one parent."""
    relation = catalog[source_id].relation
    found = catalog.statement(source_id)
    if not found or not relation.pick(relation.columns, name) or not (table := _only_table(found[0].tree)):
        return []
    statement, parents = found
    if (place := statement.place_of(table.name)) >= len(parents):  # a Hive table
        return []
    query, parent_id = statement.tree, parents[place]
    assert isinstance(query, exp.Select)
    parent, own, terms = catalog[parent_id].relation, relation.fold(name), _terms(query)
    conditions = _conditions_on(table, terms, parent)
    trees = [aliases_of(each)[0] for each in query.selects if own in map(relation.fold, _names(each))]
    if len(conditions) < len(terms) or not all(_is_plain(node) for tree in trees[:1] for node in tree.walk()):
        return []
    here, names = [], [name] * any(each.is_star for each in query.selects)
    if trees:
        tree = _unqualified(trees[0], table, parent)
        here = [Conversion(parent_id, each, conditions) for each in _reads(tree, parent)]
        names = [each.name for each in tree.find_all(exp.Column) if not each.table]
    # A condition here may leave out the very rows that lost a cell further up.
    above = [] if terms else [each for inner in names for each in conversions_behind(catalog, parent_id, inner)]
    return _through(query, here + above)


def filters_behind(catalog: Catalog, source_id: str) -> list[Conversion]:
    """Those in any `where` of this source, or of one that it is computed from."""
    if not (found := catalog.statement(source_id)):
        return []
    statement, parents = found
    conversions = [each for parent_id in parents for each in filters_behind(catalog, parent_id)]
    for table, query, parent_id in _parents_in(statement, parents):
        parent = catalog[parent_id].relation
        conditions = _conditions_on(table, _terms(query), parent)
        conversions += [Conversion(parent_id, each, conditions, True) for each in text_reads(conditions, parent)]
    return _through(statement.tree, conversions)


def sums_in(catalog: Catalog, source_id: str) -> list[Conversion]:
    """The text that a query adds up or averages, wherever it does so: in a `having`, for one."""
    if not (found := catalog.statement(source_id)):
        return []
    conversions = []
    for table, query, parent_id in _parents_in(*found):
        parent = catalog[parent_id].relation
        conditions = _conditions_on(table, _terms(query), parent)
        for total in query.find_all(exp.Anonymous):
            if total.parent_select is query and _OF_NUMBERS.fullmatch(total.name) and all(map(_is_plain, total.walk())):
                reads = _reads(_unqualified(total, table, parent), parent)
                conversions += [Conversion(parent_id, each, conditions, is_row_for_row=False) for each in reads]
    return conversions


def lost_cells(executor: Executor, relation: Relation, conversion: Conversion, run: RunFacts) -> Unreadable | None:
    """The relation is loaded."""
    planner, read = Planner(relation, executor.primitives, run), conversion.read
    cell = planner.cell(relation.locate(read.column))
    nothing = planner.condition(parse_condition(f"{read.conversion} is null")) if read.conversion else None
    is_lost = is_unreadable(cell, nothing or missing(cell.number))
    if conversion.conditions and not read.is_compared_as_text:
        is_kept = all_of([planner.condition(each) for each in conversion.conditions])
        is_lost = all_of([is_lost, missing(is_kept) if conversion.in_filter else call("coalesce", is_kept, False)])
    suspect = Suspect(read.column, cell.text, is_lost, ISO_TIMESTAMP if read.is_date else None, in_filter=True)
    count = counting(is_lost)
    if not (cells := count.of(executor.answer(planner.scan, count.questions), ())):
        return None
    questions = sample_questions(suspect, planner.scan, executor.primitives)
    found = suspect.found(cells, sample_in(executor.answer(planner.scan, questions), questions, ()))
    return replace(found, in_filter=conversion.in_filter)


def unread_after(measure: Measure, lost: Sequence[tuple[Conversion, Unreadable]]) -> UnreadCells:
    """A lost cell is one more row that a count may lack. Past an aggregate or a join, it could move it either way."""
    is_bounded = measure.counted and all(each.is_row_for_row and not each.read.is_compared_as_text for each, _ in lost)
    more = sum(cells.cells * (len(measure.counted) if each.in_filter else 1) for each, cells in lost)
    return UnreadCells([cells for _, cells in lost], more if is_bounded else None)


def _parents_in(statement: Statement, parents: Sequence[str]) -> Iterator[tuple[exp.Table, exp.Select, str]]:
    """Each place that names a parent, with the query that selects from it, and the parent's id."""
    names = {each.lower() for each in statement.tables[: len(parents)]}
    names -= {each.alias.lower() for each in statement.tree.find_all(exp.CTE)}
    for table in statement.tree.find_all(exp.Table):
        if (query := table.parent_select) and _is_whole(table) and table.name.lower() in names:
            yield table, query, parents[statement.place_of(table.name)]


def _through(query: Expr, conversions: Sequence[Conversion]) -> list[Conversion]:
    is_row_for_row = bool(_only_table(query)) and not any(
        isinstance(node, exp.Group) or kind_of(node) in (AGGREGATE, WINDOW, GENERATOR) for node in query.walk()
    )
    return [each if is_row_for_row else replace(each, is_row_for_row=False) for each in dict.fromkeys(conversions)]


def _only_table(query: Expr) -> exp.Table | None:
    """Of a query that only selects from, filters or groups the rows of one."""
    if not isinstance(query, exp.Select) or extras_of(query, "expressions from_ where group order"):
        return None
    tables = list(query.find_all(exp.Table))
    is_only = len(tables) == 1 and tables[0].parent is query.args.get("from_") and _is_whole(tables[0])
    return tables[0] if is_only else None


def _is_whole(table: exp.Table) -> bool:
    is_named = isinstance(table.this, exp.Identifier) and not isinstance(table.parent, exp.JoinHint)
    return is_named and not extras_of(table, "this alias") and not table.alias_column_names


def _terms(query: exp.Select) -> list[Expr]:
    """What `and` joins in its `where`."""
    terms, waiting = [], [query.args["where"].this] if query.args.get("where") else []
    while waiting:
        if isinstance(term := waiting.pop().unnest(), exp.And):
            waiting += (term.right, term.left)
        else:
            terms.append(term)
    return terms


def _conditions_on(table: exp.Table, terms: Sequence[Expr], parent: Relation) -> tuple[Condition, ...]:
    """The terms that need nothing but one row of this table. Each is parsed anew, since Spark gets its text."""
    trees = (_unqualified(each, table, parent) for each in terms)
    return tuple(
        parse_condition(sql_of(tree))
        for tree in trees
        if not (is_by_chance(tree) or any(map(kind_of, tree.walk())))
        and all(parent.has(".".join(part.name for part in each.parts)) for each in tree.find_all(exp.Column))
    )


def _unqualified(tree: Expr, table: exp.Table, parent: Relation) -> Expr:
    tree = tree.copy()
    for each in tree.find_all(exp.Column):
        if parent.fold(each.table) == parent.fold(table.alias_or_name):
            each.set("table", None)
    return tree


def _names(output: Expr) -> tuple[str, ...]:
    """With no alias, `sum(a)` is called so."""
    return output.output_name, output.sql("spark", normalize_functions="lower")


def _is_plain(node: Expr) -> bool:
    """`try_cast`, `case` and the like say that other text is expected, and what becomes of it."""
    if isinstance(node, exp.Anonymous):
        return bool(_PLAIN_CALLS.fullmatch(node.name))
    return isinstance(node, _PLAIN_NODES + _ARITHMETIC) or (isinstance(node, exp.Cast) and not node.args.get("safe"))


def _reads(tree: Expr, parent: Relation) -> Iterator[TextRead]:
    yield from text_reads([Condition(tree.sql("spark"), tree)], parent)
    for each in tree.find_all(exp.Column):
        is_summed = isinstance(each.parent, exp.Anonymous) and _OF_NUMBERS.fullmatch(each.parent.name)
        if is_summed and not each.table and parent.has(each.name) and parent.locate(each.name).type == STRING:
            yield TextRead(each.name, is_date=False, conversion=None)
