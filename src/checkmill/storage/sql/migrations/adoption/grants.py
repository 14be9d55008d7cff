"""What other users may do with a table."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from checkmill.storage.sql.migrations.adoption.changes import Adopter

# Each gives the grantee as a statement names it, the right, and whether it may be passed on. SQLite has no users.
_GRANTS = {
    "postgresql": """
        SELECT coalesce(CAST(CAST(nullif(grantee, 0) AS regrole) AS text), 'PUBLIC'), privilege_type, is_grantable
        FROM pg_class, aclexplode(relacl) WHERE oid = CAST(:qualified AS regclass) AND grantee <> relowner
    """,
    # Other users' grants show only to those who may read the server's own tables.
    "mysql": """
        SELECT GRANTEE, PRIVILEGE_TYPE, IS_GRANTABLE = 'YES' FROM information_schema.TABLE_PRIVILEGES
        WHERE TABLE_SCHEMA = :schema AND TABLE_NAME = :name
    """,
    "h2": """
        SELECT QUOTE_IDENT(GRANTEE), PRIVILEGE_TYPE, FALSE FROM INFORMATION_SCHEMA.TABLE_PRIVILEGES
        WHERE TABLE_SCHEMA = COALESCE(:schema, CURRENT_SCHEMA) AND TABLE_NAME = :name
    """,
    "mssql": """
        SELECT QUOTENAME(USER_NAME(grantee_principal_id)), permission_name, CASE state WHEN 'W' THEN 1 ELSE 0 END
        FROM sys.database_permissions
        WHERE class = 1 AND major_id = OBJECT_ID(:qualified) AND minor_id = 0 AND state IN ('G', 'W')
    """,
    "oracle": """
        SELECT CASE grantee WHEN 'PUBLIC' THEN grantee ELSE '"' || grantee || '"' END, privilege,
            CASE grantable WHEN 'YES' THEN 1 ELSE 0 END
        FROM all_tab_privs WHERE table_schema = :schema AND table_name = :name
    """,
}
_USED = ("SELECT", "INSERT", "UPDATE", "DELETE")


class Grant(NamedTuple):
    grantee: str
    rights: str
    may_pass_on: bool = False

    def statement(self, table: str) -> str:
        return f"GRANT {self.rights} ON {table} TO {self.grantee}" + " WITH GRANT OPTION" * self.may_pass_on


def grants_on(adopter: Adopter, table: sa.Table) -> list[Grant]:
    query = _GRANTS.get(adopter.connection.dialect.name)
    rows = adopter.connection.execute(sa.text(query), adopter.place(table)) if query else ()
    return [Grant(grantee, right, bool(may_pass_on)) for grantee, right, may_pass_on in rows]


def grants_needed(adopter: Adopter, adopted: Sequence[sa.Table], new: Sequence[sa.Table]) -> list[str]:
    """The statements that let each user of the adopted tables do the same with the new ones."""
    had = {(grant.grantee, grant.rights) for table in adopted for grant in grants_on(adopter, table)}
    statements = []
    for table in new if had else ():
        lacking = had - {(grant.grantee, grant.rights) for grant in grants_on(adopter, table)}
        for grantee in sorted({grantee for grantee, _ in lacking}):
            if rights := ", ".join(right for right in _USED if (grantee, right) in lacking):
                statements.append(f"{Grant(grantee, rights).statement(adopter.name_of(table))};")
    return statements
