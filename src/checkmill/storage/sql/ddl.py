"""The script with which a DBA builds a store."""

import sqlalchemy as sa

from checkmill.databases import database_for
from checkmill.storage.sql.schema import REVISIONS, Schema


def sql_ddl(db_type: str, schema: str | None) -> str:
    """Needs neither a driver nor a connection. Each statement ends with `;` and a blank line."""
    database = database_for(db_type, schema)
    tables = Schema(database)
    statements: list[sa.ClauseElement | None] = [database.schema_creation()]
    for table in tables.metadata.tables.values():
        statements.append(sa.schema.CreateTable(table))
        statements.extend(map(sa.schema.CreateIndex, sorted(table.indexes, key=lambda index: str(index.name))))
    # Last, so that a script which stopped early does not pass for a store.
    statements.append(sa.insert(tables.version).values(version_num=REVISIONS[-1]))
    statements.extend(map(sa.text, database.after_script))

    # With the drivers' own parameter styles, a % in a name would be doubled.
    dialect = sa.URL.create(database.connector.driver).get_dialect()(paramstyle="named")  # type: ignore[call-arg]
    compiled = (
        each.compile(dialect=dialect, compile_kwargs={"literal_binds": True}) for each in statements if each is not None
    )
    return "".join(str(each).strip().replace(", \n", ",\n").expandtabs(4) + ";\n\n" for each in compiled)
