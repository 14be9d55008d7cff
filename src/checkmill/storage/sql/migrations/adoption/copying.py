"""Adopt a table of SQL Server or Oracle by copying it, since neither can change the type of a key in place."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from checkmill.databases.base import quoted
from checkmill.storage.sql.migrations.adoption.changes import DEFAULTED, OPTIONAL, Adopter, Changes, own_name, refusal
from checkmill.storage.sql.migrations.adoption.grants import grants_on
from checkmill.storage.sql.runs import same_run
from checkmill.wording import counted

ATTACHED = {
    "mssql": """
        SELECT name FROM sys.triggers WHERE parent_id = OBJECT_ID(:qualified)
        UNION ALL SELECT name FROM sys.check_constraints WHERE parent_object_id = OBJECT_ID(:qualified)
        UNION ALL SELECT name FROM sys.foreign_keys
        WHERE OBJECT_ID(:qualified) IN (parent_object_id, referenced_object_id)
    """,
    "oracle": """
        SELECT trigger_name FROM all_triggers WHERE table_owner = :schema AND table_name = :name
        UNION ALL SELECT own.constraint_name FROM all_constraints own
        JOIN all_constraints other ON other.owner = own.r_owner AND other.constraint_name = own.r_constraint_name
        WHERE (own.owner = :schema AND own.table_name = :name) OR (other.owner = :schema AND other.table_name = :name)
    """,
}
"""By dialect: the names of a table's triggers and constraints, which a copy would lack."""

FAIL_AT_1_7 = ("oracle",)
_SET_ASIDE = quoted("results_check_backup")
# For a required column in which an old table has NULL.
_FILLERS = {"source_id": "'[]'", "config": "'{}'", "row_data": "'{}'"}


class Copying(Adopter):
    def finds(self, table: sa.Table) -> bool:
        """A copy whose original is gone is whole."""
        copy = own_name(table, "new")
        if not super().finds(table) and self.database.has_table(self.connection, copy):
            self.database.rename_table(self.connection, copy, table.name)
        return super().finds(table)

    def check(self, changes: Changes) -> None:
        super().check(changes)
        own = [key.name for key in changes.keys if not _is_replaced(key.kind, set(key.columns), changes)]
        own = [name for name in own if not str(name).startswith("checkmill_")]
        own += self.connection.scalars(sa.text(ATTACHED[self.connection.dialect.name]), self.place(changes.table))
        if own:
            remedy = "drop them, migrate, and create them again"
            raise refusal(changes, f"must be copied, which would lose {', '.join(map(str, own))}; {remedy}")

    def apply(self, changes: Changes) -> None:
        wanted, name = changes.table, own_name(changes.table, "new")
        columns = [self._column(changes, each) for each in dict.fromkeys([*changes.found, *wanted.c.keys()])]
        key = sa.PrimaryKeyConstraint(*changes.key)
        copy = sa.Table(name, sa.MetaData(wanted.schema), *columns, key, quote=True)
        self.database.tune(copy)
        old = sa.table(quoted(wanted.name), *map(sa.column, map(quoted, changes.found)), schema=wanted.schema)
        values = (
            _value(old.c[each], copy.c[each], changes).label(f"value_{n}") for n, each in enumerate(changes.found)
        )
        # While the old table is there, it alone counts: a copy is what an interrupted attempt left.
        if self.database.has_table(self.connection, name):
            self.connection.execute(sa.schema.DropTable(copy))
        self.connection.execute(sa.schema.CreateTable(copy))
        self.connection.execute(sa.insert(copy).from_select(list(changes.found), sa.select(*values).select_from(old)))
        for grant in grants_on(self, wanted):
            self.run(grant.statement(self.name_of(copy)))
        self.connection.execute(sa.schema.DropTable(wanted))
        self.database.rename_table(self.connection, name, wanted.name)

    def loosen(self, changes: Changes) -> None:
        table, schema = changes.table, self.database.schema_for_alembic
        for name in (name for name in changes.made_optional if name in table.c):
            op.alter_column(table.name, quoted(name), existing_type=table.c[name].type, nullable=True, schema=schema)
        if changes.lacks_default:
            op.alter_column(table.name, quoted(DEFAULTED), server_default=sa.false(), schema=schema)

    def _column(self, changes: Changes, name: str) -> sa.Column[Any]:
        if name not in changes.table.c:
            found = changes.found[name]
            kind = self.database.text_type if isinstance(found["type"], sa.types.NullType) else found["type"]
            return sa.Column(name, kind, server_default=found["default"] and sa.text(found["default"]), quote=True)
        wanted = changes.table.c[name]
        if name not in changes.found or name in (DEFAULTED, OPTIONAL):
            return changes.lenient(wanted)
        return sa.Column(name, wanted.type, nullable=wanted.nullable, quote=True)


def restore_checks(adopter: Adopter, checks: sa.Table, runs: sa.Table) -> list[str]:
    """Before Oracle 23, Checkita's script for 1.7 fails once it has set the checks aside. The answer is a note."""
    connection = adopter.connection
    if connection.dialect.name not in FAIL_AT_1_7 or not adopter.database.has_table(connection, _SET_ASIDE):
        return []
    found = {each["name"]: each["type"] for each in sa.inspect(connection).get_columns(_SET_ASIDE, checks.schema)}
    names = [name for name in checks.c.keys() if name in found]  # noqa: SIM118
    old = sa.table(_SET_ASIDE, *(sa.column(quoted(name)) for name in names), schema=checks.schema)
    values = (_as_flag(old.c[name], found[name]) if name == DEFAULTED else old.c[name] for name in names)
    # A run that has been pruned, or run again, stays as it is.
    lacking = sa.select(*values).where(
        sa.exists().where(same_run(runs, old)), ~sa.exists().where(same_run(checks, old))
    )
    count = connection.scalar(sa.select(sa.func.count()).select_from(lacking.subquery()))
    connection.execute(sa.insert(checks).from_select(names, lacking))
    return [f"Restored {counted(count, 'row')} from {_SET_ASIDE}, which can now be dropped."] if count else []


def _is_replaced(kind: str, columns: set[str], changes: Changes) -> bool:
    return kind != "index" and columns <= set(changes.key)


def _value(old: sa.ColumnElement[Any], new: sa.Column[Any], changes: Changes) -> sa.ColumnElement[Any]:
    found = changes.found[new.name]
    if new.name == DEFAULTED:
        return _as_flag(old, found["type"])
    if found["nullable"] and not new.nullable and new.name != "result" and not new.name.endswith("_date"):
        return sa.func.coalesce(old, sa.literal_column(_FILLERS.get(new.name, "''")))
    return old


def _as_flag(old: sa.ColumnElement[Any], kind: sa.types.TypeEngine[Any]) -> sa.ColumnElement[Any]:
    """On Oracle 23, Checkita's script leaves the text `FALSE` in `is_critical`."""
    if not isinstance(kind, sa.String):
        return sa.func.coalesce(old, sa.false())
    is_true = sa.func.upper(sa.func.trim(old)).in_([sa.literal_column(each) for each in ("'TRUE'", "'1'")])
    return sa.case((is_true, sa.true()), else_=sa.false())
