"""Which columns of its parents each column of a virtual source comes from.

It serves every engine, so it reads queries that DuckDB cannot run. Where in doubt it names every origin.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from checkmill.compute.relation import Relation
from checkmill.compute.statements import aliases_of, extras_of, star_of, statement_of
from checkmill.entries.virtual import VirtualSource
from checkmill.frozen import frozen
from checkmill.syntax.deep import deep
from checkmill.syntax.expressions import GENERATOR, kind_of, own_nodes
from checkmill.syntax.queries import name_of
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import Column, ColumnType

Origin = tuple[int, str]
"""A parent's place in `parent_sources`, and the SQL name of one of its columns. Hive tables follow the parents."""
Part = tuple[int, tuple[str, ...]]
"""Likewise, with the SQL names from a column down to the field of it that is read, if not all of it is."""

_ANY_QUERY = "with_ order limit offset"
_SELECT = f"{_ANY_QUERY} expressions from_ joins laterals where group having windows distinct hint"


@frozen
class Lineage:
    """It may name too many origins, and never too few. Its keys are SQL names."""

    copies: Mapping[str, Origin]
    """The columns that are a parent's column, unchanged."""
    derived: Mapping[str, frozenset[Origin]]
    """All the others."""
    deciding: frozenset[Origin]
    """What must be read whichever columns are wanted, as for a filter, a join or a grouping."""
    parts: Mapping[str, frozenset[Part]]
    """`derived`, in more detail."""


@frozen
class _Field:
    name: str | None
    """Folded. None where it is Spark that makes one up."""
    origins: frozenset[Part]
    is_copy: bool = False
    type: ColumnType | None = None
    """Only of a parent's column or field, unchanged."""
    table: str | None = None
    is_hidden: bool = False
    """Only its table's name reaches it, as with each side's key after USING."""
    is_several: bool = False
    """It stands for a number of columns that depends on a type, as `struct.*` does."""


_Fields = Sequence[_Field]


class _UntraceableError(Exception):
    pass


def trace(source: VirtualSource, parents: Sequence[Relation], result: Relation) -> Lineage:
    names = [each.sql_name for each in result.columns]
    tracer = _Tracer(source, parents)
    try:
        fields = dict(zip(names, _spread(tracer.outputs(), len(names)), strict=True))
    except _UntraceableError:
        every = frozenset((place, (each.sql_name,)) for place, parent in enumerate(parents) for each in parent.columns)
        fields, tracer.deciding = dict.fromkeys(names, _Field(None, every)), set(every)
    copies = {name: min(_columns(field.origins)) for name, field in fields.items() if field.is_copy}
    parts = {name: field.origins for name, field in fields.items() if not field.is_copy}
    return Lineage(copies, {name: _columns(own) for name, own in parts.items()}, _columns(tracer.deciding), parts)


def _columns(parts: Iterable[Part]) -> frozenset[Origin]:
    return frozenset((place, path[0]) for place, path in parts)


class _Tracer:
    """`scopes` are where a name is looked for, from the innermost out."""

    def __init__(self, source: VirtualSource, parents: Sequence[Relation]) -> None:
        self._statement, self._parents, self._fold = statement_of(source, parents), parents, parents[0].fold
        self._has_hive_tables = bool(source.hive_tables)
        self._named: dict[str, _Fields] = {}
        self.deciding: set[Part] = set()

    def outputs(self) -> _Fields:
        return self._query(self._statement.tree, [])

    @deep
    def _query(self, node: Expr, scopes: list[_Fields]) -> _Fields:
        outside = dict(self._named)
        definitions = node.args.get("with_")
        _require(not definitions or not definitions.recursive)
        for each in definitions.expressions if definitions else ():
            self._named[self._fold(each.alias)] = self._aliased(self._query(each.this, scopes), each)
        inputs: _Fields = []
        if isinstance(node, exp.Select):
            inputs, outputs = self._select(node, scopes)
        elif isinstance(node, exp.SetOperation):
            outputs = self._combined(node, scopes)
        else:
            _require(isinstance(node, exp.Subquery) and not extras_of(node, f"{_ANY_QUERY} this alias joins"))
            outputs = self._query(node.this, scopes)
        for clause in filter(None, map(node.args.get, ("group", "having", "order", "limit", "offset"))):
            self.deciding |= self._origins(clause, [[*inputs, *outputs], *scopes])
            if isinstance(clause, exp.Group | exp.Order):
                self.deciding |= _all_of(_by_position(clause, outputs))
        self._named = outside
        return outputs

    def _combined(self, node: exp.SetOperation, scopes: list[_Fields]) -> _Fields:
        _require(not extras_of(node, f"{_ANY_QUERY} this expression distinct"))
        left, right = self._query(node.this, scopes), self._query(node.expression, scopes)
        pairs = zip(_counted(left, len(left)), _counted(right, len(left)), strict=True)
        outputs = [_Field(first.name, first.origins | second.origins) for first, second in pairs]
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            self.deciding |= _all_of(outputs)
        return outputs

    def _select(self, node: exp.Select, scopes: list[_Fields]) -> tuple[_Fields, _Fields]:
        _require(not extras_of(node, _SELECT))
        inputs = self._table(node.args["from_"].this, scopes) if node.args.get("from_") else []
        inputs = self._joined(inputs, node, scopes)
        for lateral in node.args.get("laterals") or ():
            inputs = [*inputs, *self._table(lateral, [inputs, *scopes])]
        if where := node.args.get("where"):
            self.deciding |= self._origins(where, [inputs, *scopes])
        outputs: list[_Field] = []
        for item in node.expressions:
            outputs += self._item(item, node.args.get("windows") or [], [inputs, outputs, *scopes])
        if node.args.get("distinct"):
            self.deciding |= _all_of(outputs)
        return inputs, outputs

    def _item(self, item: Expr, windows: list[Expr], scopes: list[_Fields]) -> _Fields:
        if star := star_of(item):
            return self._star(*star, scopes)
        value, aliases = aliases_of(item)
        read = [value, *windows] if value.find(exp.Window) else [value]
        origins = frozenset(origin for each in read for origin in self._origins(each, scopes))
        if any(kind_of(each) == GENERATOR for each in own_nodes(value)):
            self.deciding |= origins
            return [_Field(self._fold(name), origins) for name in aliases] or [_Field(None, origins, is_several=True)]
        _require(len(aliases) <= 1)
        named = value
        while isinstance(named, exp.Paren | exp.Cast):
            named = named.this
        path = [self._fold(part.name) for part in value.parts] if isinstance(value, exp.Column) else []
        found = self._find(path, scopes) if path else ()
        is_copy, known = (found[0].is_copy, found[0].type) if len(found) == 1 else (False, None)
        name = aliases[0] if aliases else named.name if isinstance(named, exp.Column) else None
        return [_Field(None if name is None else self._fold(name), origins, is_copy, known)]

    def _star(self, star: exp.Star, path: list[str], scopes: list[_Fields]) -> _Fields:
        _require(not extras_of(star, "except_"))
        parts = [self._fold(name) for name in path]
        _require(not self._has_database(parts, scopes))
        fields = [each for each in scopes[0] if ([each.table] == parts if parts else not each.is_hidden)]
        if not fields:
            found = self._find(parts, scopes) if parts else ()
            if len(found) == 1 and (known := found[0].type) and known.kind == "struct":
                fields = [self._inside(found[0], each) for each in known.children]
            else:
                fields = [_Field(None, _all_of(found), is_several=True)]
        for left_out in star.args.get("except_") or ():
            kept = [each for each in fields if each.name != self._fold(left_out.name)]
            _require(len(left_out.parts) == 1 and len(kept) == len(fields) - 1)
            fields = kept
        return [replace(each, table=None, is_hidden=False) for each in fields]

    def _table(self, node: Expr, scopes: list[_Fields]) -> _Fields:
        _require(not extras_of(node, f"{_ANY_QUERY} this db catalog alias joins expressions view outer"))
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            fields = [replace(each, table=self._fold(node.name)) for each in self._by_name(node)]
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table):
            fields = list(self._table(node.this, scopes))
        elif isinstance(node, exp.Subquery):
            fields = list(self._query(node, scopes))
        else:
            _require(isinstance(node, exp.Values) or kind_of(node.this) == GENERATOR)
            origins = self._origins(node, scopes)
            self.deciding |= origins
            fields = [_Field(None, origins, is_several=True)]
        return self._joined(self._aliased(fields, node), node, scopes)

    def _by_name(self, table: exp.Table) -> _Fields:
        name = name_of(table)
        if not table.db and self._fold(name) in self._named:
            return self._named[self._fold(name)]
        _require(name.lower() in map(str.lower, self._statement.tables))
        place = self._statement.place_of(name)
        return [
            _Field(self._fold(each.name), frozenset({(place, (each.sql_name,))}), is_copy=True, type=each.type)
            for each in self._parents[place].columns
        ]

    def _inside(self, struct: _Field, field: Column) -> _Field:
        origins = frozenset((place, (*path, field.sql_name)) for place, path in struct.origins)
        return _Field(self._fold(field.name), origins, type=field.type)

    def _below(self, field: _Field, names: list[str]) -> _Field:
        """What `field.a.b` reads. It is all of the field, unless that is known to be a struct."""
        for name in names:
            children = field.type.children if field.type and field.type.kind == "struct" else ()
            matching = [each for each in children if self._fold(each.name) == name]
            field = self._inside(field, matching[0]) if len(matching) == 1 else _Field(None, field.origins)
        return field

    def _aliased(self, fields: _Fields, node: Expr) -> _Fields:
        if not node.args.get("alias"):
            return fields
        fields = [replace(each, table=self._fold(node.alias)) for each in fields if not each.is_hidden]
        if not (names := node.alias_column_names):
            return fields
        pairs = zip(names, _spread(fields, len(names)), strict=True)
        return [replace(each, name=self._fold(name), is_several=False) for name, each in pairs]

    def _joined(self, left: _Fields, node: Expr, scopes: list[_Fields]) -> _Fields:
        for join in node.args.get("joins") or ():
            _require(not extras_of(join, "this side kind method on using") and join.method in ("", "NATURAL"))
            right = self._table(join.this, [left, *scopes] if isinstance(join.this, exp.Lateral) else scopes)
            if on := join.args.get("on"):
                self.deciding |= self._origins(on, [[*left, *right], *scopes])
            names = [self._fold(each.name) for each in join.args.get("using") or ()]
            if join.method:
                _require(all(each.name is not None for each in (*left, *right)))
                names = [str(each.name) for each in left if not each.is_hidden and _called(right, each.name)]
            keys = []
            for name in names:
                pair = [*_called(left, name), *_called(right, name)]
                _require(len(pair) == 2 and len(_called(left, name)) == 1)
                keys.append(_Field(name, _all_of(pair)))
            self.deciding |= _all_of(keys)
            rest = [*left] if join.kind in ("SEMI", "ANTI") else [*left, *right]
            hidden = [replace(each, is_hidden=True) for each in rest if each.name in names]
            left = [*hidden, *keys, *(each for each in rest if each.name not in names)]
        return left

    def _origins(self, value: Expr, scopes: list[_Fields]) -> frozenset[Part]:
        found: list[_Field] = []
        for node in own_nodes(value):
            if isinstance(node, exp.Query):
                outputs = self._query(node, scopes)
                if not isinstance(node.parent, exp.Exists):
                    self.deciding |= _all_of(outputs)
                    found += outputs
            elif isinstance(node, exp.Star):
                counts_rows = isinstance(node.parent, exp.Anonymous) and node.parent.name.lower() == "count"
                found += [] if counts_rows else [each for scope in scopes for each in scope]
            elif isinstance(node, exp.Column) and not node.is_star:
                found += self._find([self._fold(part.name) for part in node.parts], scopes)
            elif isinstance(node, exp.Var | exp.Func) and next(node.iter_expressions(), None) is None:
                # SQLGlot takes a column such as current_date for a keyword.
                word = (node.name if isinstance(node, exp.Var) else node.sql_name()).lower()
                found += [each for scope in scopes for each in scope if (each.name or "").lower() == word]
        return _all_of(found)

    def _find(self, parts: list[str], scopes: list[_Fields]) -> _Fields:
        found: list[_Field] = []
        _require(not self._has_database(parts[:-1], scopes))
        for scope in scopes:
            qualified = [each for each in scope if [each.table, each.name or "".join(parts[1:2])] == parts[:2]]
            matching = [self._below(each, parts[1:]) for each in _called(scope, parts[0])]
            if matching := [*matching, *(self._below(each, parts[2:]) for each in qualified)]:
                return [*found, *matching]
            found += [each for each in scope if each.name is None]
        _require(bool(found))
        return found

    def _has_database(self, qualifiers: list[str], scopes: list[_Fields]) -> bool:
        """Spark takes `shop.orders.id` for a column of a Hive table, even if some struct is called `shop`."""
        return self._has_hive_tables and any(each.table in qualifiers[1:] for scope in scopes for each in scope)


def _require(is_understood: bool) -> None:
    if not is_understood:
        raise _UntraceableError


def _all_of(fields: Iterable[_Field]) -> frozenset[Part]:
    return frozenset(origin for each in fields for origin in each.origins)


def _called(fields: _Fields, name: str | None) -> _Fields:
    return [each for each in fields if each.name == name and not each.is_hidden]


def _by_position(clause: Expr, outputs: _Fields) -> _Fields:
    """The outputs that `group by 1`, `order by all` and the like stand for."""
    lists = (exp.Group, exp.Order, exp.Ordered, exp.Paren, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)
    terms = list(clause.walk(prune=lambda node: not isinstance(node, lists)))
    numbers = [int(term.name) for term in terms if term.is_int and isinstance(term, exp.Literal)]
    is_all = clause.args.get("all") or any(isinstance(term, exp.Var) for term in terms)
    if is_all or (numbers and any(each.is_several for each in outputs)):
        return outputs
    return [each for number, each in enumerate(outputs, 1) if number in numbers]


def _counted(fields: _Fields, count: int) -> _Fields:
    _require(len(fields) == count and not any(each.is_several for each in fields))
    return fields


def _spread(fields: _Fields, count: int) -> _Fields:
    """One field for each of so many columns."""
    places = [place for place, each in enumerate(fields) if each.is_several]
    if not places:
        return _counted(fields, count)
    before, after = fields[: places[0]], fields[places[-1] + 1 :]
    _require(len(before) + len(after) < count)
    between = fields[places[0] : places[-1] + 1]
    return [
        *before,
        *[_Field(None, _all_of(between), table=between[0].table)] * (count - len(before) - len(after)),
        *after,
    ]
