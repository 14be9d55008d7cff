"""How a table that is there differs from what Checkmill needs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from checkmill.databases.base import Database, quoted
from checkmill.databases.connector import DatabaseError
from checkmill.databases.types import Timestamp

DEFAULTED = "is_critical"
"""Checkita before 1.7 does not write it. It is then false."""
OPTIONAL = "version_info"
"""Checkita before 1.3 does not write it."""
_BY_RUN = ("job_id", "reference_date")


@dataclass(frozen=True)
class Key:
    name: str | None
    kind: Literal["primary", "unique", "unique index", "index"]
    columns: Sequence[str]


@dataclass(frozen=True)
class Changes:
    table: sa.Table
    """As Checkmill would create it."""
    found: Mapping[str, Mapping[str, Any]]
    """The columns that are there, in order."""
    keys: Sequence[Key]

    @property
    def key(self) -> list[str]:
        return self.table.primary_key.columns.keys()

    @property
    def is_checkmills(self) -> bool:
        """Whether it was Checkmill that created the table. Checkita's have their columns in another order."""
        has_key = any(key.kind == "primary" and list(key.columns) == self.key for key in self.keys)
        return has_key and list(self.found)[: len(self.table.c)] == self.table.c.keys()

    @property
    def added(self) -> list[sa.Column[Any]]:
        return [self.lenient(column) for column in self.table.columns if column.name not in self.found]

    @property
    def widened(self) -> list[sa.Column[Any]]:
        there = (column for column in self.table.columns if column.name in self.found)
        return [column for column in there if _is_narrower(self.found[column.name]["type"], column.type)]

    @property
    def made_optional(self) -> list[str]:
        """The required columns for which Checkmill, or some version of Checkita, may have no value."""

        def may_lack(name: str, column: Mapping[str, Any]) -> bool:
            if name in self.table.c and self.table.c[name].nullable:
                return True
            is_filled = column.get("default") is not None or column.get("autoincrement") is True
            is_filled |= "identity" in column or "computed" in column or name in primary
            return not is_filled and (name == OPTIONAL or name not in self.table.c)

        primary = [name for key in self.keys if key.kind == "primary" for name in key.columns]
        return [name for name, column in self.found.items() if not column["nullable"] and may_lack(name, column)]

    @property
    def lacks_default(self) -> bool:
        column = self.found.get(DEFAULTED)
        return bool(column and not column["nullable"] and column.get("default") is None)

    @property
    def narrow_keys(self) -> list[Key]:
        """Before 1.5, Checkita's key had no room for the ranks of a `topN`."""
        return [key for key in self.keys if key.kind != "index" and set(key.columns) < set(self.key)]

    @property
    def lacks_key(self) -> bool:
        return not any(key.kind != "index" and set(key.columns) == set(self.key) for key in self.keys)

    @property
    def run_index(self) -> tuple[str, Sequence[str]] | None:
        """The name and columns of an index by which a save finds its own rows, if no key will serve."""
        kept = (key for key in self.keys if key not in self.narrow_keys)
        if self.lacks_key or any(tuple(key.columns[:2]) == _BY_RUN for key in kept):
            return None
        # Until it has statistics, PostgreSQL would prefer one on job and date alone to the index for trends.
        return own_name(self.table, "runs"), self.key

    @staticmethod
    def lenient(column: sa.Column[Any]) -> sa.Column[Any]:
        """A new column for rows that have no value for it."""
        default = sa.false() if column.name == DEFAULTED else None
        return sa.Column(column.name, column.type, nullable=default is None, server_default=default, quote=True)


class Adopter:
    """Each step goes only by what it finds, so it can be repeated after a kill."""

    def __init__(self, connection: sa.Connection, database: Database) -> None:
        self.connection, self.database = connection, database
        self._preparer = connection.dialect.identifier_preparer

    def finds(self, table: sa.Table) -> bool:
        return self.database.has_table(self.connection, table.name)

    def check(self, changes: Changes) -> None:
        """Raises if `apply` would fail or lose something. All tables are checked before any is changed."""
        key = changes.table.c[tuple(changes.key)]
        repeated = sa.select(*key).group_by(*key).having(sa.func.count() > 1).limit(1)
        if changes.lacks_key and self.connection.execute(repeated).first():
            raise refusal(changes, f"has several rows for one {', '.join(changes.key)}; delete all but one of them")

    def apply(self, changes: Changes) -> None:
        raise NotImplementedError

    def loosen(self, changes: Changes) -> None:
        """Let every version of Checkita write to a table that already suits Checkmill."""
        self.apply(changes)

    def add_columns(self, changes: Changes) -> None:
        for column in changes.added:
            self.run(f"ALTER TABLE {self.name_of(changes.table)} ADD COLUMN {self.definition(column)}")

    def add_run_index(self, changes: Changes) -> None:
        if index := changes.run_index:
            name, columns = index
            self.run(f"CREATE INDEX {self.names([name])} ON {self.name_of(changes.table)} ({self.names(columns)})")

    def run(self, statement: str) -> None:
        self.connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def name_of(self, table: sa.Table, name: str | None = None) -> str:
        """Of the table, or of something else in its schema, for `run`."""
        schema = [self._as_sent(self._preparer.quote_schema(table.schema))] if table.schema else []
        return ".".join([*schema, self.names([name or table.name])])

    def place(self, table: sa.Table) -> dict[str, str | None]:
        """Parameters for a query of the database's catalog."""
        dialect, schema = self.connection.dialect, table.schema or self.connection.dialect.default_schema_name
        schema = dialect.denormalize_name(schema) if schema and dialect.requires_name_normalize else schema
        return {"qualified": self.name_of(table), "schema": schema and str(schema), "name": str(table.name)}

    def names(self, names: Iterable[str]) -> str:
        return self._as_sent(", ".join(map(self._preparer.quote_identifier, names)))

    def definition(self, column: sa.Column[Any]) -> str:
        sa.Table("unused", sa.MetaData(), column)
        return self._as_sent(str(sa.schema.CreateColumn(column).compile(self.connection)))

    def _as_sent(self, text: str) -> str:
        """SQLAlchemy doubles each `%` for a driver that would take it for a parameter."""
        return text.replace("%%", "%") if self.connection.dialect.paramstyle.endswith("format") else text


def changes_for(connection: sa.Connection, table: sa.Table) -> Changes:
    inspector, place = sa.inspect(connection), (quoted(table.name), table.schema)
    primary = inspector.get_pk_constraint(*place)
    keys = [Key(primary["name"], "primary", primary["constrained_columns"])] * bool(primary["constrained_columns"])
    if connection.dialect.name not in ("mssql", "sqlite"):  # there SQLAlchemy misses some, and their indexes tell
        keys += (Key(each["name"], "unique", each["column_names"]) for each in inspector.get_unique_constraints(*place))
    for index in inspector.get_indexes(*place, include_auto_indexes=True):
        name, columns = str(index["name"]), [str(each) for each in index["column_names"]]
        is_partial = any(key.endswith("_where") for key in index.get("dialect_options", ()))
        if name.startswith("sqlite_autoindex_"):
            keys += [Key(None, "unique", columns)] * (columns != primary["constrained_columns"])
        elif name not in [key.name for key in keys]:
            keys.append(Key(name, "unique index" if index["unique"] and not is_partial else "index", columns))
    changes = Changes(table, {column["name"]: column for column in inspector.get_columns(*place)}, keys)
    if missing := [name for name in (*changes.key, "execution_date") if name not in changes.found]:
        cause = f"is not Checkita's, as it has no column {missing[0]}; rename that table, or keep the results elsewhere"
        raise refusal(changes, cause)
    return changes


def refusal(changes: Changes, cause: str) -> DatabaseError:
    return DatabaseError(f"its table {changes.table.name} {cause}")


def own_name(table: sa.Table, purpose: str) -> str:
    """Within Oracle's 30 bytes, for a purpose of up to four letters."""
    return f"checkmill_{purpose}_{table.name.removeprefix('results_')}"


def _is_narrower(found: sa.types.TypeEngine[Any], wanted: sa.types.TypeEngine[Any]) -> bool:
    if isinstance(wanted, Timestamp):
        return getattr(found, "precision", None) in (0, 1, 2)
    if isinstance(wanted, sa.Double):
        return not isinstance(found, sa.Double)
    if isinstance(wanted, sa.String) and isinstance(found, sa.String) and found.length:
        return wanted.length is None or found.length < wanted.length
    return isinstance(found, sa.CLOB)  # H2 can neither compare nor index one
