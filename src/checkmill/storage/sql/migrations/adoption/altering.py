"""Adopt a table with standard ALTER statements, which keep its indexes, triggers and grants."""

import sqlalchemy as sa

from checkmill.storage.sql.migrations.adoption.changes import DEFAULTED, Adopter, Changes, refusal

_REFERRERS = """
SELECT CONSTRAINT_NAME FROM INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS
WHERE UNIQUE_CONSTRAINT_NAME = :name AND UNIQUE_CONSTRAINT_SCHEMA = COALESCE(:schema, CURRENT_SCHEMA)
"""
# The views that rest on some columns, directly or through each other, with the innermost first.
_VIEWS = """
WITH RECURSIVE used (relation, number, depth) AS (
    SELECT attrelid, attnum, 0 FROM pg_attribute WHERE attrelid = CAST(:name AS regclass) AND attname = ANY(:columns)
    UNION
    SELECT ev_class, NULL, depth + 1 FROM used
    JOIN pg_depend ON refobjid = relation AND refobjsubid = coalesce(number, refobjsubid)
    JOIN pg_rewrite rule ON classid = CAST('pg_rewrite' AS regclass) AND rule.oid = objid
    WHERE rulename = '_RETURN' AND ev_class <> relation
)
SELECT CAST(CAST(relation AS regclass) AS text), CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END
FROM used JOIN pg_class ON pg_class.oid = relation WHERE depth > 0 GROUP BY 1, 2 ORDER BY max(depth), 1
"""
# The statements that make one again, with all that hangs on it.
_VIEW = """
WITH v AS (SELECT oid AS id, CAST(oid AS regclass) AS name, CAST(:kind AS text) AS kind, pg_class.*
           FROM pg_class WHERE oid = CAST(:name AS regclass)),
parts AS (SELECT NULL AS part, 0 AS number, relacl AS acl FROM v
          UNION ALL SELECT attname, attnum, attacl FROM pg_attribute, v WHERE attrelid = id AND attnum > 0)
SELECT 1, format('CREATE %s %s %s AS %s%s', kind, name, 'WITH (' || array_to_string(reloptions, ', ') || ')',
    rtrim(pg_get_viewdef(id), ';'), CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END) FROM v
UNION ALL SELECT 2, pg_get_indexdef(indexrelid) FROM pg_index, v WHERE indrelid = id
UNION ALL SELECT 2, pg_get_triggerdef(t.oid) FROM pg_trigger t, v WHERE tgrelid = id
UNION ALL SELECT 2, pg_get_ruledef(r.oid) FROM pg_rewrite r, v WHERE ev_class = id AND rulename <> '_RETURN'
UNION ALL SELECT 2, format('COMMENT ON %s %s%s IS %L', CASE number WHEN 0 THEN kind ELSE 'COLUMN' END, name,
    '.' || quote_ident(part), col_description(id, number)) FROM v, parts WHERE col_description(id, number) IS NOT NULL
UNION ALL SELECT 3, format('ALTER %s %s OWNER TO %s', kind, name, CAST(relowner AS regrole)) FROM v
UNION ALL SELECT 4, format('GRANT %s %s ON %s TO %s%s', privilege_type, '(' || quote_ident(part) || ')', name,
    coalesce(CAST(CAST(nullif(grantee, 0) AS regrole) AS text), 'PUBLIC'),
    CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) FROM v, parts, aclexplode(acl)
ORDER BY 1
"""
_TRIGGERS = """
SELECT DISTINCT tgname, pg_get_triggerdef(t.oid) FROM pg_trigger t
JOIN pg_depend ON classid = CAST('pg_trigger' AS regclass) AND objid = t.oid
JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
WHERE tgrelid = CAST(:name AS regclass) AND attname = ANY(:columns) AND tgenabled = 'O'
"""


class Altering(Adopter):
    def check(self, changes: Changes) -> None:
        super().check(changes)
        for key in changes.narrow_keys:
            place = self.place(changes.table) | {"name": key.name}
            if name := self.connection.scalar(sa.text(_REFERRERS), place):
                raise refusal(changes, f"needs a wider key, but the foreign key {name} refers to it; drop that first")

    def apply(self, changes: Changes) -> None:
        table = self.name_of(changes.table)
        self.add_columns(changes)
        if changes.widened:
            self._widen(changes)
        for name in changes.made_optional:
            self.run(f"ALTER TABLE {table} ALTER COLUMN {self.names([name])} DROP NOT NULL")
        if changes.lacks_default:
            self.run(f"ALTER TABLE {table} ALTER COLUMN {self.names([DEFAULTED])} SET DEFAULT FALSE")
        for key in changes.narrow_keys:
            if key.kind == "unique index":
                self.run(f"DROP INDEX {self.name_of(changes.table, key.name)}")
            else:
                self.run(f"ALTER TABLE {table} DROP CONSTRAINT {self.names([str(key.name)])}")
        if changes.lacks_key:
            self.run(f"ALTER TABLE {table} ADD {self._kind_of_key(changes)} ({self.names(changes.key)})")
        self.add_run_index(changes)

    def _widen(self, changes: Changes) -> None:
        for column in changes.widened:
            name, wider = self.names([column.name]), column.type.compile(self.connection.dialect)
            self.run(f"ALTER TABLE {self.name_of(changes.table)} ALTER COLUMN {name} SET DATA TYPE {wider}")

    def _kind_of_key(self, changes: Changes) -> str:
        return "UNIQUE"


class Postgres(Altering):
    """All of it is one transaction, so whatever fails leaves nothing changed."""

    def _widen(self, changes: Changes) -> None:
        """A view or a trigger that names a column holds its type fast, so it is dropped and made again."""
        table = self.name_of(changes.table)
        place = {"name": table, "columns": [str(column.name) for column in changes.widened]}
        views = self.connection.execute(sa.text(_VIEWS), place).all()
        triggers = self.connection.execute(sa.text(_TRIGGERS), place).all()
        again = [definition for _, definition in triggers]
        for name, kind in views:
            again += (each for _, each in self.connection.execute(sa.text(_VIEW), {"name": name, "kind": kind}))
        for name, kind in reversed(views):
            self.run(f"DROP {kind} {name}")
        for name, _ in triggers:
            self.run(f"DROP TRIGGER {self.names([name])} ON {table}")
        super()._widen(changes)
        for statement in again:
            self.run(statement)
        # A new type costs a column its statistics, and autovacuum would wait for many new rows.
        self.run(f"ANALYZE {table}")

    def _kind_of_key(self, changes: Changes) -> str:
        """Logical replication needs a primary key."""
        return "PRIMARY KEY" if any(key.kind == "primary" for key in changes.narrow_keys) else "UNIQUE"
