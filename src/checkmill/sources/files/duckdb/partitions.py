"""A source's partition columns: their values, and the partitions that a job's filters leave."""

from collections.abc import Sequence
from functools import cache

from sqlglot import exp

from checkmill.compute.duckdb.columns import as_type
from checkmill.compute.duckdb.workspace import Workspace
from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.entries.sources import Filters, Schema
from checkmill.errors import DataError
from checkmill.filesystems.partitions import Partition, partition_columns
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.matching import field_name
from checkmill.sources.files.options import ReadOptions
from checkmill.sources.files.paths import FoundFile
from checkmill.syntax.expressions import BY_CHANCE, Condition
from checkmill.syntax.sql import Expr, all_of, any_of, call, cast, column, literal, named, select, sql
from checkmill.syntax.types import STRING, Column, ColumnType

_PLACE = "place"
_UNSTEADY = BY_CHANCE | {"now", "current_timestamp", "unix_timestamp"}


class Partitions:
    def __init__(self, workspace: Workspace, files: Sequence[FoundFile], schema: Schema | None) -> None:
        self._workspace = workspace
        examples = {file.partition: file.shown for file in files}
        self._places = {partition: place for place, partition in enumerate(examples)}
        inferred = partition_columns(examples)
        declared = Relation(schema.columns if schema and inferred else (), exp.null(), workspace.case_sensitive)
        self.columns = tuple(
            Column(each.name, (declared.pick(declared.columns, each.name) or each).type, field_name(number))
            for number, each in enumerate(inferred)
        )
        self._texts = {each: self._checked(each, examples) for each in self.columns}

    def meeting(self, filters: Filters) -> set[Partition]:
        """Those that may hold a row that the job looks at."""
        if not self.columns or () in filters:
            return set(self._places)
        everywhere = list(self._places)
        outputs = [named(self.value(each, everywhere, column(_PLACE)), each.sql_name) for each in self.columns]
        rows = select([*outputs, column(_PLACE)], self._numbers())
        relation = Relation(self.columns, rows, self._workspace.case_sensitive)

        @cache
        def test(condition: Condition) -> Expr:
            return self._loosened(condition, condition.tree, relation)

        query = select([column(_PLACE)], rows, any_of([all_of([test(each) for each in own]) for own in filters]))
        try:
            return {everywhere[place] for (place,) in self._workspace.session.fetch(query)}
        except DataError:  # the metrics that have this filter will say why
            return set(everywhere)

    def value(self, wanted: Column, partitions: Sequence[Partition], place: Expr) -> Expr:
        """Its value in the one of these partitions that stands at `place`, counting from 0."""
        return _at([self._texts[wanted][self._places[each]] for each in partitions], wanted, place)

    def _loosened(self, condition: Condition, node: Expr, relation: Relation) -> Expr:
        """True wherever the node could be. Any part that needs more than the partition columns counts as true."""
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            parts = [self._loosened(condition, each, relation) for each in node.flatten(unnest=False)]
            return all_of(parts) if isinstance(node, exp.And) else any_of(parts)
        calls = (each.name if isinstance(each, exp.Anonymous) else each.sql_name() for each in node.find_all(exp.Func))
        if any(name.lower() in _UNSTEADY for name in calls):
            return exp.true()
        try:
            return self._workspace.primitives.condition(Condition(condition.text, node), relation)
        except DataError:
            return exp.true()

    def _checked(self, wanted: Column, examples: dict[Partition, str]) -> list[str | None]:
        """Each partition's value, as text that a plain cast reads."""
        texts = [dict(partition)[wanted.name] for partition in examples]
        if wanted.type == STRING:
            return texts
        scan = Scan(self._numbers(), ())
        text = scan.share(_at(texts, Column("", STRING), column(_PLACE)))
        typed = Converter(ReadOptions(), self._workspace.primitives, scan).declared(text, wanted.type)
        values = [value for (value,) in self._workspace.session.fetch(scan.select([cast(typed, STRING)]))]
        for given, value, file in zip(texts, values, examples.values(), strict=True):
            if given is not None and value is None:
                raise DataError(
                    f"the folder of {file} gives '{wanted.name}' a value that is not of the type {wanted.type}"
                )
        return values

    def _numbers(self) -> Expr:
        return select([named(column("range"), _PLACE)], exp.Table(this=call("range", len(self._places))))


def _at(texts: Sequence[str | None], wanted: Column, place: Expr) -> Expr:
    if len(set(texts)) == 1:
        return as_type(literal(texts[0]), wanted.type)
    values = as_type(call("list_value", *texts), ColumnType("array", children=(wanted,)))
    return call("list_extract", values, sql("cast($place as bigint) + 1", place=place))
