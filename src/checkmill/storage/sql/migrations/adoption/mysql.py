"""Adopt a table of MySQL or MariaDB in one ALTER, which is first tried on an empty copy."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from checkmill.databases.types import ID_LENGTH, Timestamp
from checkmill.storage.sql.migrations.adoption.changes import DEFAULTED, Adopter, Changes, own_name, refusal

_CASE_MATTERS = ("job_id", "metric_id", "check_id")
_EXACT, _ANY_CASE = "utf8mb4_bin", "utf8mb4_general_ci"
_HERE = "TABLE_SCHEMA = :schema AND {}TABLE_NAME = :name"
_COLLATIONS = f"SELECT COLUMN_NAME, COLLATION_NAME FROM information_schema.COLUMNS WHERE {_HERE.format('')}"
_REFERRERS = (
    "SELECT CONSTRAINT_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE "
    f"WHERE REFERENCED_{_HERE.format('REFERENCED_')} UNION ALL SELECT CONSTRAINT_NAME, COLUMN_NAME "
    f"FROM information_schema.KEY_COLUMN_USAGE WHERE {_HERE.format('')} AND REFERENCED_COLUMN_NAME IS NOT NULL"
)
_INDEXES = (
    "SELECT INDEX_NAME, COLUMN_NAME, SUB_PART, COLLATION = 'D' FROM information_schema.STATISTICS "
    f"WHERE {_HERE.format('')} AND NON_UNIQUE AND INDEX_TYPE = 'BTREE' ORDER BY INDEX_NAME, SEQ_IN_INDEX"
)
_INDEXED_CHARACTERS = 750  # of four bytes each, with room for dates and numbers in InnoDB's 3,072


class MySQL(Adopter):
    def check(self, changes: Changes) -> None:
        super().check(changes)
        table, retyped = changes.table, self._new_types(changes)
        for name in (name for name in changes.key if isinstance(retyped.get(name), sa.String)):
            too_long = sa.select(table.c[name]).where(sa.func.char_length(table.c[name]) > ID_LENGTH).limit(1)
            if self.connection.scalar(too_long):
                raise refusal(changes, f"has a {name} of more than {ID_LENGTH} characters; shorten or delete it")
        for key, column in self._about(_REFERRERS, table):
            if column in retyped:
                raise refusal(changes, f"needs a wider {column}, which the foreign key {key} holds; drop that first")
        trial = self.name_of(table, own_name(table, "try"))
        self.run(f"DROP TABLE IF EXISTS {trial}")
        self.run(f"CREATE TABLE {trial} LIKE {self.name_of(table)}")
        try:
            self._alter(trial, changes)
        except sa.exc.DBAPIError as error:
            raise refusal(changes, f"cannot be adopted: {error.orig.args[-1] if error.orig else error}") from None
        finally:
            self.run(f"DROP TABLE {trial}")

    def apply(self, changes: Changes) -> None:
        self._alter(self.name_of(changes.table), changes)

    def _alter(self, name: str, changes: Changes) -> None:
        if steps := list(self._steps(changes)):
            self.run(f"ALTER TABLE {name} {', '.join(steps)}, ENGINE = InnoDB, ROW_FORMAT = DYNAMIC")

    def _steps(self, changes: Changes) -> Iterator[str]:
        retyped, optional = self._new_types(changes), changes.made_optional
        for name, found in changes.found.items():
            if name in retyped or name in optional:
                kind, default = retyped.get(name, found["type"]), found["default"]
                if isinstance(kind, mysql.DATETIME):  # a TIMESTAMP may set itself to the present
                    default = None
                elif default and isinstance(kind, mysql.LONGTEXT):
                    default = f"({default})"
                nullable, default = found["nullable"] or name in optional, default and sa.literal_column(default)
                column = sa.Column(name, kind, nullable=nullable, server_default=default, comment=found["comment"])
                yield f"MODIFY {self.definition(column)}"
        yield from self._fitted_indexes(changes, retyped)
        if changes.lacks_default:
            yield f"ALTER {DEFAULTED} SET DEFAULT 0"
        for column in changes.added:
            if isinstance(column.type, sa.String):
                column.type = _text(column.type.length, _ANY_CASE)
            yield f"ADD {self.definition(column)}"
        for key in changes.narrow_keys:
            yield "DROP PRIMARY KEY" if key.kind == "primary" else f"DROP INDEX {self.names([str(key.name)])}"
        if changes.lacks_key:
            yield f"ADD UNIQUE ({self.names(changes.key)})"
        if index := changes.run_index:
            yield f"ADD INDEX {index[0]} ({self.names(index[1])})"

    def _fitted_indexes(self, changes: Changes, retyped: Mapping[str, sa.types.TypeEngine[Any]]) -> Iterator[str]:
        """An index of the user's that would outgrow the limit is made again, on the beginnings of its texts."""
        for index, own in groupby(self._about(_INDEXES, changes.table), itemgetter(0)):
            parts = [part[1:] for part in own]
            if not any(name in retyped for name, *_ in parts) or not all(name for name, *_ in parts):
                continue
            types = ((name, start, retyped.get(name, changes.found[name]["type"])) for name, start, _ in parts)
            lengths = {
                name: start or kind.length or math.inf for name, start, kind in types if isinstance(kind, sa.String)
            }
            if sum(lengths.values()) > _INDEXED_CHARACTERS:
                share = _INDEXED_CHARACTERS // len(lengths)
                starts = {name: f"({min(length, share)})" for name, length in lengths.items()}
                columns = (self.names([name]) + starts.get(name, "") + " DESC" * bool(down) for name, _, down in parts)
                yield f"DROP INDEX {self.names([index])}, ADD INDEX {self.names([index])} ({', '.join(columns)})"

    def _new_types(self, changes: Changes) -> dict[str, sa.types.TypeEngine[Any]]:
        """All text becomes Unicode, but only ids come to tell case, so that dashboards' conditions still match."""
        collations, types = dict(self._about(_COLLATIONS, changes.table)), {}
        for column in (each for each in changes.table.columns if each.name in changes.found):
            found, wanted = changes.found[column.name]["type"], column.type
            if isinstance(wanted, sa.String):
                had = collations[column.name] or _ANY_CASE
                length, collation = getattr(found, "length", None), _collation(column.name, had, changes)
                if wanted.length and column.name not in changes.key:
                    wanted = sa.String(max(wanted.length, length or 0))
                is_kept = isinstance(found, mysql.VARCHAR | mysql.LONGTEXT) and length == wanted.length
                if not (is_kept and collation == had):
                    types[column.name] = _text(wanted.length, collation)
            elif isinstance(wanted, Timestamp):
                if not (isinstance(found, mysql.DATETIME) and (found.fsp or 0) >= 3):
                    types[column.name] = wanted.stored
            elif not isinstance(found, sa.Integer if isinstance(wanted, sa.Boolean) else mysql.DOUBLE):
                types[column.name] = wanted
        return types

    def _about(self, query: str, table: sa.Table) -> list[Any]:
        return list(self.connection.execute(sa.text(query), self.place(table)))


def _collation(name: str, had: str, changes: Changes) -> str:
    if name in _CASE_MATTERS and name in changes.key:
        return _EXACT
    if changes.is_checkmills and had == _EXACT:  # it stands among Checkita's tables, and should compare as they do
        return _ANY_CASE
    if re.match("utf8(mb[34])?_", had):
        return f"utf8mb4_{had.partition('_')[2]}"
    return _ANY_CASE if had.endswith("_ci") else _EXACT


def _text(length: int | None, collation: str) -> sa.types.TypeEngine[Any]:
    options: dict[str, Any] = {"charset": "utf8mb4", "collation": collation}
    return mysql.VARCHAR(length, **options) if length else mysql.LONGTEXT(**options)
