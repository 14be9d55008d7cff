"""SQL Server's SQL. A condition is no value, and `COUNT` ends at 2^31."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from sqlglot import exp

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.terms import Term
from checkmill.compute.questions import DeclinedError
from checkmill.databases.portable import PortableDialect
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import STRING

_MOMENT = "CAST('{0}' AS datetime2)"


class MSSQLDialect(PortableDialect):
    name = "SQL Server"
    sqlglot = "tsql"
    spellings: ClassVar[Mapping[str, str | None]] = {
        "count": "COUNT_BIG({0})",
        "count_if": "COUNT_BIG(CASE WHEN {0} THEN 1 END)",
        "remainder": "({0} % {1})",
        "is_nan": "(1 = 0)",
        "date": "CAST('{0}' AS date)",
        "timestamp": _MOMENT,
        "instant": _MOMENT,  # as the reader gives it, in UTC
        "day_of": "CAST({0} AS date)",
        "days_between": "DATEDIFF(day, {1}, {0})",
    }
    types: ClassVar[Mapping[str, str]] = {"double": "float", "decimal": "decimal({precision}, {scale})"}
    text_types = ("char", "varchar", "nchar", "nvarchar", "text", "ntext", "uniqueidentifier")
    text_spellings: ClassVar[Mapping[str, str]] = {
        # LEN leaves out the spaces at the end, and counts code points only in such a collation.
        "length": "(LEN((CAST({0} AS nvarchar(max)) + N'x') COLLATE Latin1_General_100_CI_AS_SC) - 1)",
        "rtrim": "RTRIM({0})",
        "text_of_whole": "CAST({0} AS nvarchar(20))",
    }
    shifted = "DATEADD(second, {seconds}, {0})"

    def column(self, stored: StoredColumn) -> Term:
        if stored.declared == "image":
            raise DeclinedError(f"SQL Server cannot sort the image column '{stored.name}'")
        value = super().column(stored)
        if value.type == STRING:  # so that letter case and accents count
            return replace(value, sql=f"({value.sql} COLLATE Latin1_General_100_BIN2)")
        return replace(value, sql=f"CAST({value.sql} AS int)") if stored.declared in ("bit", "tinyint") else value

    def written(self, node: Expr, *, pretty: bool = False) -> str:
        """Each subquery is written alone, or SQLGlot would add an alias to outputs that have one in their text."""

        def as_text(each: Expr) -> Expr:
            if isinstance(each, exp.Subquery) and isinstance(each.this, exp.Select | exp.Union):
                return exp.Subquery(this=exp.var(self.written(each.this, pretty=pretty)), alias=each.args["alias"])
            return each

        return super().written(node.transform(as_text), pretty=pretty)

    def string(self, text: str) -> str:
        """A backslash is dropped together with the line break after it."""
        return "N'" + re.sub(r"\\(\r?\n)", r"\\\\\1\1", text.replace("'", "''")) + "'"


DIALECT = MSSQLDialect
