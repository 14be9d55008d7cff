"""Adopt a table of SQLite, within the migration's one transaction."""

from collections.abc import Sequence
from itertools import pairwise

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

from checkmill.storage.sql.migrations.adoption.changes import DEFAULTED, Adopter, Changes, own_name
from checkmill.storage.sql.shifted_dates import definitions

_DEPTHS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_Part = Sequence[tuple[Token, int]]
"""The tokens of a column or a constraint, each with the number of brackets that it stands in."""


class SQLite(Adopter):
    def apply(self, changes: Changes) -> None:
        table = self.name_of(changes.table)
        for key in (key for key in changes.narrow_keys if key.kind == "unique index"):
            self.run(f"DROP INDEX {self.names([str(key.name)])}")
        if changes.made_optional or changes.lacks_default or changes.narrow_keys:
            self._redefine(changes)
        self.add_columns(changes)
        if changes.lacks_key:
            self.run(f"CREATE UNIQUE INDEX {own_name(changes.table, 'key')} ON {table} ({self.names(changes.key)})")
        self.add_run_index(changes)

    def _redefine(self, changes: Changes) -> None:
        """SQLite cannot alter a constraint. So the table's own statement is edited, and run to make a copy."""
        name, table, copy = changes.table.name, self.name_of(changes.table), own_name(changes.table, "new")
        (text,) = definitions(self.connection, name, "table").values()
        attached = [each for kind in ("index", "trigger") for each in definitions(self.connection, name, kind).values()]
        parts, options = _parts(text)
        kept = ", ".join(_edited(text, part, changes) for part in parts if not _is_narrow_key(part, changes))
        columns = self.names(name for name, column in changes.found.items() if "computed" not in column)
        self.run(f"CREATE TABLE {copy} ({kept}){options}")
        self.run(f"INSERT INTO {copy} ({columns}) SELECT {columns} FROM {table}")
        self.run(f"DROP TABLE {table}")
        self.run(f"ALTER TABLE {copy} RENAME TO {table}")
        for statement in attached:
            self.run(statement)


def _parts(text: str) -> tuple[list[_Part], str]:
    """Of a CREATE TABLE, and what follows its brackets."""
    parts: list[list[tuple[Token, int]]] = []
    depth = 0
    for token in sqlglot.tokenize(text, "sqlite"):
        before, depth = depth, depth + _DEPTHS.get(token.token_type, 0)
        if before and not depth:
            break
        if depth == 1 and (not before or token.token_type == TokenType.COMMA):
            parts.append([])
        elif depth:
            parts[-1].append((token, depth - 1))
    return list(parts), text[token.end + 1 :]


def _is_narrow_key(part: _Part, changes: Changes) -> bool:
    kind = part[2 if part[0][0].token_type == TokenType.CONSTRAINT else 0][0].token_type
    names = {token.text.lower() for token, depth in part if depth} - {"(", ",", "asc", "desc"}
    return kind in (TokenType.UNIQUE, TokenType.PRIMARY_KEY) and names < set(changes.key)


def _edited(text: str, part: _Part, changes: Changes) -> str:
    name, start, end = part[0][0].text, part[0][0].start, part[-1][0].end + 1
    if name == DEFAULTED and changes.lacks_default:
        return f"{text[start:end]} DEFAULT 0"
    for (first, depth), (second, _) in pairwise(part) if name in changes.made_optional else ():
        if not depth and (first.token_type, second.token_type) == (TokenType.NOT, TokenType.NULL):
            return text[start : first.start] + text[second.end + 1 : end]
    return text[start:end]
