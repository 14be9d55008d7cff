"""Lower tables to sources. One is declared when a rule first needs it, so the others cost no read."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from checkmill.entries.sources import FILE_KINDS
from checkmill.job.rules.ids import derived_id
from checkmill.job.rules.kinds import RULES
from checkmill.job.rules.lowered import From, Lowered
from checkmill.job.rules.model import Table
from checkmill.job.sections import FILE_SOURCES, section_at
from checkmill.model import as_mapping, choose, refusal
from checkmill.wording import did_you_mean, listing

KINDS = tuple(dict.fromkeys([*FILE_KINDS, *FILE_SOURCES, "hive", "custom"]))

_EXTENSION = re.compile(r"\.(\w+?)(?:\.(?:gz|gzip|zst|zstd|bz2|xz))?/?\Z", re.IGNORECASE)
_OWN_KEYS = ("rules", "key", "owner", "where", "kind")
"""Any table takes these. Its other keys are those of its source."""
_PATHS = ("path", "rejects", "accepted")
_OF_THE_CHECKED_ROWS = ("keyFields", "allowEmpty", "rejects", "accepted", "description", "metadata")
_NOT_OF_THE_WHOLE = ("slice", "keyFields", "rejects", "accepted")


class Tables:
    def __init__(
        self, tables: Mapping[str, Table], connections: Mapping[str, str | None], frames: Collection[str], job: Lowered
    ) -> None:
        """`connections` has the kind of each, or None for one with a fault."""
        self._tables, self._connections, self._frames, self._job = tables, connections, frames, job
        self._entries = {name: self._entry(name) for name in tables}
        for name in frames:
            if name not in tables:
                job.faults.append((("tables",), f"a frame is given for '{name}', but {self.lack(name)}"))

    def __contains__(self, name: str) -> bool:
        return name in self._tables

    def lack(self, name: str) -> str:
        hint = did_you_mean(name, self._tables) or f"; the tables of this file are {listing(self._tables)}"
        return f"there is no table '{name}'{hint}"

    def connection_of(self, name: str) -> str | None:
        """If its rows are in a database."""
        entry = self._entries[name]
        return self._tables[name].connection if entry and entry[0] == "table" and name not in self._frames else None

    def source(self, name: str, *, whole: bool = False) -> str:
        """The id of the source with the rows that its rules are about; or with the `whole` of them, on all dates."""
        if not (found := self._entries[name]):
            return name
        section, entry = found
        at = ("tables", name)
        whole = whole and entry.get("slice") is not None
        if whole:
            entry = {key: value for key, value in entry.items() if key not in _NOT_OF_THE_WHOLE}
        is_filtered = section != "table" and self._tables[name].where is not None
        own = inner = derived_id(name, "whole") if whole else name
        moved: tuple[str, ...] = _OF_THE_CHECKED_ROWS
        if name in self._frames and (is_filtered or (self._tables[name].slice and self._is_parent(name))):
            # The frame takes the place of the source with the table's name, so that one must hold all rows.
            own, inner, moved = own if whole else derived_id(name, "checked"), name, (*moved, "slice")
        elif is_filtered:
            inner = derived_id(own, "unfiltered")
        if inner == own:
            self._declare(f"sources.{section}", own, entry, name)
            return own
        self._declare(f"sources.{section}", inner, {key: entry[key] for key in entry if key not in moved}, name)
        where = self._job.sql((*at, "where")) if is_filtered else "true"
        rest = {key: entry[key] for key in entry if key in moved}
        self._declare(
            "virtualSources", own, {"kind": "filter", "parentSources": [inner], "expr": [where], **rest}, name
        )
        return own

    def parent_in(self, column: str) -> tuple[str, str] | None:
        """The two parts of `table.column`. Either may hold dots."""
        names = [name for name in self._tables if column.startswith(f"{name}.") and column != f"{name}."]
        return (name := max(names, key=len), column[len(name) + 1 :]) if names else None

    def _is_parent(self, name: str) -> bool:
        rules = (rule for table in self._tables.values() for rule in table.rules)
        parents = (self.parent_in(each) for rule in rules for each in getattr(rule, "references", {}).values())
        return any(each and each[0] == name for each in parents)

    def _declare(self, section: str, source_id: str, entry: Mapping[str, Any], name: str) -> None:
        at = ("tables", name)
        if self._job.entries.get(("source", source_id)) != at:
            self._job.add("source", section, {"id": From(source_id, at), **entry}, at)

    def _entry(self, name: str) -> tuple[str, dict[str, Any]] | None:
        """Its section under `sources`, and its keys. None if it has a fault."""
        table, at, job = self._tables[name], ("tables", name), self._job
        given = {Table.key_of(field): getattr(table, field) for field in Table.model_fields} | (table.model_extra or {})
        given = {key: value for key, value in given.items() if value is not None}
        try:
            section, kind = self._section(table)
        except _TableError as error:
            job.faults.append(((*at, error.key), str(error)))
            return None
        if section is None:
            return None
        model = FILE_SOURCES[FILE_KINDS.get(kind, kind)] if section == "file" else section_at("sources", section).model
        known = list(dict.fromkeys([*_OWN_KEYS, "path", "connection", *model.known_keys()]))
        known.remove("id")
        for key in (key for key in given if key not in known):
            job.faults.append(((*at, key), _refusal(key, known, section)))
        entry = {key: value for key, value in given.items() if key in known and key not in _OWN_KEYS}
        entry |= {key: job.path(entry[key], may_be_glob=key == "path") for key in _PATHS if key in entry}
        entry.setdefault("keyFields", From(table.key, (*at, "key")))
        if section == "file":
            entry = {"kind": FILE_KINDS.get(kind, kind), **entry, **self._file_defaults(table, kind, entry)}
        if section in ("table", "iceberg", "hive") and not table.query:
            entry.setdefault("table", From(name, at))
        if section == "table":
            sql_keys = ["where", "query", *(["table"] if (table.table or "").lstrip().startswith("(") else [])]
            entry |= {key: job.sql((*at, key), is_spark=False) for key in sql_keys}
        return section, entry

    def _section(self, table: Table) -> tuple[str | None, str]:
        """With the kind or the extension of its files."""
        if table.connection is not None:
            if table.path or table.kind:
                raise _TableError("path" if table.path else "kind", "it is for files, and the table has a connection")
            if table.connection not in self._connections:
                hint = did_you_mean(table.connection, self._connections) or "; give its URL a name under connections"
                named = "" if "://" in table.connection else f" '{table.connection}'"  # a URL may hold a password
                raise _TableError("connection", f"there is no connection{named}{hint}")
            kind = self._connections[table.connection]
            return (kind if kind in (None, "kafka", "iceberg") else "table"), ""
        if table.kind:
            try:
                kind = choose(table.kind, KINDS)
            except ValueError as error:
                raise _TableError("kind", str(error)) from None
            return (kind if kind in ("hive", "custom") else "file"), kind
        if table.path is None:
            return "frame", ""
        if not (found := _EXTENSION.search(table.path)) or found[1].lower() not in FILE_KINDS:
            raise _TableError(
                "path", f"its extension does not tell the format; add kind: one of {', '.join(FILE_KINDS)}"
            )
        return "file", found[1].lower()

    def _file_defaults(self, table: Table, kind: str, entry: Mapping[str, Any]) -> dict[str, Any]:
        options = as_mapping(table.options or ())
        added: dict[str, Any] = {}
        if FILE_KINDS.get(kind, kind) == "delimited" and "header" not in entry:
            added["header"] = True
        if kind == "tsv" and {"delimiter", "sep"}.isdisjoint(map(str.lower, [*entry, *options])):
            added["delimiter"] = "\t"
        if base := next((key for key in options if key.lower() == "basepath"), None):
            moved = f"{base}={self._job.path(options[base].strip())}"
            added["options"] = [moved if each.partition("=")[0].strip() == base else each for each in entry["options"]]
        return added


class _TableError(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _refusal(key: str, known: list[str], section: str) -> str:
    if key in RULES:
        return f"{key} is a rule; put it in the list under rules, as in - {key}: ..."
    if key == "url":
        return "a database's URL gets a name under connections, and the table gives that name as its connection"
    if key in ("table", "query", "compute"):
        return f"{key} is for a table in a database; {'add' if section == 'frame' else 'replace path by'} connection"
    return refusal(key, known)
