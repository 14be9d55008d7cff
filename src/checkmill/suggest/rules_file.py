"""A rules file for a source: drawn up from the findings, tried on the source, and written with comments."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from checkmill.suggest.days import Days, find_days
from checkmill.suggest.findings import Findings, examine, slug
from checkmill.suggest.hocon import comment
from checkmill.suggest.portable import Portable
from checkmill.suggest.probe import SOURCE_ID, Probe, Subject, Tree
from checkmill.suggest.row_rules import Reference, Rule, key_holds, null_rules, propose, unique_rule, with_limits
from checkmill.suggest.tables import Constraints, Database, TableName
from checkmill.suggest.yaml import lines, scalar
from checkmill.wording import counted

_OF_SEVERAL_COLUMNS = ("between", "matches", "type")
_NO_COLUMNS_THERE = ("warn", "fail", "where")
"""Among several columns, these are taken for a misplaced key."""


@dataclass(frozen=True)
class Draft:
    text: str
    rows: int
    rules: int
    days: Days | None


@dataclass(frozen=True)
class _Table:
    """All that the file says of the table, other than what its rows show."""

    name: str
    entry: Tree
    head: Tree
    """The keys before `tables`."""
    declared: Constraints = field(default_factory=Constraints)
    references: Sequence[Reference] = ()
    parents: Mapping[str, Tree] = field(default_factory=dict)


def names_for(tables: Sequence[TableName]) -> dict[TableName, str]:
    """Each serves as a file's name and as a name in it. Those that would be alike get a mark, which never changes."""
    by_slug: dict[str, list[TableName]] = {}
    for table in dict.fromkeys(tables):
        by_slug.setdefault(slug(table.name, "table"), []).append(table)
    names: dict[TableName, str] = {}
    for name, alike in by_slug.items():
        plain = next((each for each in alike if each.name == name or not alike[1:]), None)
        names |= {each: name if each == plain else f"{name}_{zlib.crc32(str(each).encode()):08x}" for each in alike}
    return names


def draft_for_file(subject: Subject, portable: Portable, probe: Probe) -> Draft:
    head = {"schemas": subject.schemas} if subject.schemas else {}
    return _draft(_Table(slug(subject.name, SOURCE_ID), portable.file(subject.entry), head), subject, probe)


def draft_for_table(
    subject: Subject, database: Database, table: TableName, name: str, portable: Portable, probe: Probe
) -> Draft:
    """`subject` has the connection and the options."""
    declared, connection = database.constraints(table), database.connection.id
    others = [key.parent for key in declared.foreign_keys if key.parent != table]
    names = names_for([TableName(None, name), *others]) | {table: name}

    def entry_of(own: TableName) -> Tree:
        return {"connection": connection} | ({"table": spelt} if (spelt := database.spelt(own)) != names[own] else {})

    ids = {key.parent: f"{names[key.parent]}.parent" for key in declared.foreign_keys}
    subject = replace(
        subject,
        id=name,
        name=str(table),
        entry=subject.entry | {"table": database.spelt(table)},
        parents=[{"id": ids[each], "connection": connection, "table": database.spelt(each)} for each in ids],
    )
    # The job's name keys its history, and another database or schema may have a table of this name.
    head: Tree = {"job": "_".join([*(slug(each, "db")[:30] for each in (connection, table.schema) if each), name])}
    write = portable.connection if subject.connection_files else portable.url
    head["connections"] = {connection: write(database.connection)}
    references = [Reference(key, names[key.parent], ids[key.parent]) for key in declared.foreign_keys]
    entry, parents = entry_of(table) | portable.options(subject.entry), {names[each]: entry_of(each) for each in others}
    return _draft(_Table(name, entry, head, declared, references, parents), subject, probe)


def _draft(table: _Table, subject: Subject, probe: Probe) -> Draft:
    declared, alone = table.declared, replace(subject, parents=())
    found = examine(alone, probe, declared.key)
    days = find_days(found, probe)
    has_key = bool(found.key) and (not declared.key or key_holds(found, probe))
    rules = [unique_rule(found.key)] if found.key and not has_key else []  # a key takes no limits
    rules += null_rules(found, declared, [*(found.key if has_key else ()), *([days.column] if days else ())], probe)
    rules += propose(found, declared, table.references, days)
    rules, of_table = with_limits(rules, subject, found.rows, days, probe), _table_rules(found, days)

    used = {each.parent for each in table.references if any(map(each.is_in, rules))}
    text = [
        comment(f"Drafted from {counted(found.rows, 'row')}, faults included. Drop what is true only by chance."),
        *_keys("", table.head),
        "tables:",
        *_keys("  ", {name: entry for name, entry in table.parents.items() if name in used}),
        f"  {scalar(table.name)}:",
        *(f"    {comment(each)}" for each in (*found.subject.notes, *found.notes_on_columns)),
        *_keys("    ", table.entry),
        *_table_keys(found, days, has_key=has_key, is_declared=bool(declared.key)),
        "    rules:",
        *(line for each in of_table for line in lines("      - ", each)),
        *(line for each in _merged(rules, table.name) for line in lines("      - ", each.written, each.remark)),
    ]
    return Draft("\n".join([*text, ""]), found.rows, has_key + len(of_table) + len(rules), days)


def _keys(margin: str, tree: Mapping[str, object]) -> Iterator[str]:
    for key, value in tree.items():
        yield from lines(f"{margin}{scalar(key)}: ", value)


def _merged(rules: Sequence[Rule], table: str) -> list[Rule]:
    """Those that differ only in their column are written as one, which still gives a check for each."""
    merged: dict[object, Rule] = {}
    for place, rule in enumerate(rules):
        (name, subject), *rest = rule.written.items()
        stands_alone = name not in _OF_SEVERAL_COLUMNS or rule.remark or rule.failing.columns[0] in _NO_COLUMNS_THERE
        if first := merged.get(key := place if stands_alone else (name, *rest)):
            rule = replace(first, written=first.written | {name: first.written[name] | subject})
        merged[key] = replace(rule, written=rule.written | {"id": f"{table}.{rule.id}"}) if rule.id else rule
    return list(merged.values())


def _table_keys(found: Findings, days: Days | None, *, has_key: bool, is_declared: bool) -> Iterator[str]:
    if days:
        latest = "" if days.is_current else f" The data ends with -d {max(days.run_dates)}."
        remark = f"A run checks {'the day before its date' if days.is_current else 'one day'}.{latest}"
        yield from lines("    slice: ", days.slice, remark)
    if not found.rows or (days and days.has_gaps):
        yield from lines("    allowEmpty: ", True, "Some days have no rows." if days else "It has no rows yet.")
    if has_key:
        remark = "These happened to tell all rows apart. Check that they are the key."
        yield from lines("    key: ", found.key, "" if is_declared or not found.key[1:] else remark)
    if found.personal:
        yield from lines("    sensitiveColumns: ", found.personal, "They look personal, so results mask them.")
    if names := [each for each in found.explain_by if not days or each != days.column]:
        yield from lines("    explainBy: ", names, "A failure names the values of these in which it lies.")


def _table_rules(found: Findings, days: Days | None) -> list[Tree]:
    # JSON's types are inferred from each day's values, so they may differ with no fault in the data.
    columns = {"columns": "unchanged"} | ({"level": "warn"} if found.subject.entry.get("kind") == "json" else {})
    # Where a day may be empty, nothing else can tell that a load is missing.
    return [columns, {"usual": "rows"} | ({} if days and days.has_gaps else {"level": "warn"})]
