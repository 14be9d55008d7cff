"""The SQL of MySQL and MariaDB, written to mean the same in any `sql_mode`.

Text is converted to UTF-8, in a collation that compares code points and does not pad.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from functools import cache
from typing import Any, ClassVar

from checkmill.compute.database.columns import StoredColumn
from checkmill.compute.database.dialect import MOST_SORT_KEYS, SHARED_SPELLINGS, Dialect, Run
from checkmill.compute.database.regexes import respelt
from checkmill.compute.database.terms import DOUBLE, LONG, Guard, Term, converted
from checkmill.compute.questions import DeclinedError
from checkmill.syntax.numbers import PADDING
from checkmill.syntax.types import STRING, ColumnType

_MARIADB_COLLATION, _MYSQL_COLLATION = "utf8mb4_nopad_bin", "utf8mb4_0900_bin"
# They change what functions do with null and with the empty text.
_FOREIGN_MODES = ("ORACLE", "EMPTY_STRING_IS_NULL")
_WHOLE = ("tinyint", "smallint", "mediumint", "int", "bigint")
_PLAIN_TEXT = re.compile(r"[ -&(-\[\]-~]+")
_PAST_A_DOUBLE = rf"\A{PADDING}[+-]?(Infinity|[0-9.]+[eE][+]?[0-9]{{3}}|[0-9]{{200}})"
_REGEX_FAILED, _MOST_WARNINGS = 1139, 64
_SORTED_BYTES, _SORTED_CHARACTERS = 8192, 2000
_SORT_BUFFER_BYTES = 16 * MOST_SORT_KEYS * _SORTED_BYTES  # MariaDB fails unless it holds 15 rows of the longest keys
_EPOCH = "CAST('1970-01-01' AS DATETIME(6))"
_IS_REAL_DATE = (
    "COALESCE(YEAR({0}) > 0 AND MONTH({0}) > 0 AND DAYOFMONTH({0}) > 0 "
    "AND (DAYOFMONTH({0}) <= 28 OR DAYOFMONTH({0}) <= DAYOFMONTH(LAST_DAY({0}))), FALSE)"
)


class MySQLDialect(Dialect):
    name = "MySQL"
    sqlglot = "mysql"
    has_booleans = True
    session_statements = (
        f"SET SESSION max_sort_length = {_SORTED_BYTES}, max_error_count = {_MOST_WARNINGS}, "
        f"sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, {_SORT_BUFFER_BYTES}) AS UNSIGNED)",
    )
    spellings: ClassVar[Mapping[str, str | None]] = {
        **SHARED_SPELLINGS,
        "sum_of_wholes": "SUM({0})",
        "variance": "VAR_POP({0})",
        "first_value": "FIRST_VALUE({0})",  # for MIN over a window, MariaDB reads the whole window again for each row
        "is_nan": "FALSE",
        "nearest": "ROUND({0})",
        "floating_key": "({0} + 0e0)",
        "floating_stand_in": "CONCAT({0})",
        "not_finite": "'{0}'",
        "hex": "HEX({0})",
        "fingerprint": "CRC32({0})",
        "join_key": "CRC32({0})",  # MariaDB cannot index long text in a subquery, and would compare all pairs of rows
        "matches": "({0} REGEXP {1})",
        "length": "CHAR_LENGTH({0})",
        "concat": "CONCAT({0}, {1})",
        "trim": "TRIM(BOTH {1} FROM {0})",
        "trim_end": "TRIM(TRAILING {1} FROM {0})",
        "date": "DATE '{0}'",
        "timestamp": "TIMESTAMP '{0}'",
        "instant": "TIMESTAMP '{0}'",
        "days_between": "DATEDIFF({0}, {1})",
        "day_of": "CAST({0} AS DATE)",
        "make_date": "CAST(CONCAT(LPAD({0}, 4, '0'), '-', {1}, '-', {2}) AS DATE)",
        "add_microseconds": "TIMESTAMPADD(MICROSECOND, {1}, CAST({0} AS DATETIME(6)))",
    }
    types: ClassVar[Mapping[str, str]] = {"long": "SIGNED", "integer": "SIGNED"}

    def __init__(self, zone: tzinfo, is_required: bool) -> None:
        super().__init__(zone, is_required)
        self._collation, self._pads_chars = _MARIADB_COLLATION, False

    def prepare(self, run: Run) -> None:
        known = f"SHOW COLLATION WHERE Collation IN ('{_MARIADB_COLLATION}', '{_MYSQL_COLLATION}')"
        collations = [converted(row[0], STRING) for row in run(known)]
        modes, version = (converted(each, STRING) or "" for each in run("SELECT @@sql_mode, VERSION()")[0])
        if not collations:
            raise DeclinedError("the server is older than MySQL 8.0.17 and MariaDB 10.2")
        if foreign := [each for each in _FOREIGN_MODES if each in modes.split(",")]:
            raise DeclinedError(f"the sql_mode {foreign[0]} changes how the server treats text")
        self._collation, self._pads_chars = max(collations), "PAD_CHAR_TO_FULL_LENGTH" in modes
        note = f"{self.string('… [cut from ')}, CHAR_LENGTH({{0}}), ' characters; MD5 ', MD5({{0}}), ']'"
        cut = f"CONCAT(LEFT({{0}}, {{1}}), {note})"
        has_md5 = self._is_mariadb or [int(each) for each in re.findall("[0-9]+", version)[:2]] < [9, 6]
        self.learn(
            {
                "cut": f"CASE WHEN CHAR_LENGTH({{0}}) > {{1}} THEN {cut} ELSE {{0}} END" if has_md5 else None,
                "max_of_string": self._text("MAX(CAST({0} AS BINARY))"),  # in groups, MySQL 9 would convert it twice
                "text_of_whole": self._text("{0} + 0"),  # with no ZEROFILL
                "text_of_decimal": self._text("ROUND({0}, {1})"),
                "text_of_boolean": self._text("ELT({0} + 1, 'false', 'true')"),
                "text_of_date": self._text("DATE_FORMAT({0}, '%Y-%m-%d')"),
                "text_of_timestamp": self._text(
                    "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT({0}, '%Y-%m-%d %H:%i:%s.%f')))"
                ),
            }
        )

    def fetch(self, run: Run, statement: str) -> Sequence[Sequence[Any]]:
        """Where a regex passes its limits, MariaDB only warns, and takes that for no match."""
        rows = run(statement)
        if self._is_mariadb and "REGEXP" in statement:
            codes = [converted(warning[1], LONG) for warning in run("SHOW WARNINGS")]
            if _REGEX_FAILED in codes or len(codes) >= _MOST_WARNINGS:
                raise DeclinedError("MariaDB may have given up on a regex")
        return rows

    def has(self, operation: str) -> bool:
        if operation == "wall_clock" and not super().has(operation):
            self.learn({operation: _wall_clock(self.zone)})
        return super().has(operation)

    def column(self, stored: StoredColumn) -> Term:
        bare, kind, declared = self.quoted(stored.name), stored.column.type, stored.declared
        if stored.is_retyped and not (declared in ("decimal", *_WHOLE) and kind.kind in ("double", "decimal")):
            raise self.retyped(stored)
        if kind == STRING:
            is_indexed = declared == "varchar" or (declared == "char" and not self._pads_chars)
            text = self._text(bare)
            return Term(f"RTRIM({text})" if stored.is_padded else text, kind, indexed=bare if is_indexed else "")
        value = f"({stored.fetch.format(bare)})"
        if kind.is_floating:  # which also lifts a limit on the places that are compared and printed
            return Term(self.cast(value, DOUBLE), kind)
        if kind.kind == "binary":
            return Term(f"CAST({bare} AS BINARY)", kind)
        if declared in ("date", "datetime", "timestamp"):
            return self._date(stored, bare)
        if stored.is_repaired:
            return self.fitted_decimal(stored, value)
        # Beside a YEAR, 5 would be 2005.
        return Term(f"({bare} + 0)" if declared == "year" else value, kind)

    def _date(self, stored: StoredColumn, bare: str) -> Term:
        is_real, value = _IS_REAL_DATE.format(bare), bare
        if stored.is_instant:  # in UTC, whatever the session's zone
            is_real = f"COALESCE(UNIX_TIMESTAMP({bare}) > 0, FALSE)"
            value = f"TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({bare}) * 1000000, {_EPOCH})"
        outcome = f"of the column '{stored.name}' had to be read as null, being no real date, such as 0000-00-00"
        guard = Guard(f"((NOT {is_real}) AND CONCAT({bare}) IS NOT NULL)", outcome, is_notice=True)
        value = f"CASE WHEN {is_real} THEN {value} END"
        return Term(value, stored.column.type, is_instant=stored.is_instant, indexed=bare, guards=(guard,))

    def cast(self, value: str, to: ColumnType) -> str:
        return f"({value} * 1e0)" if to == DOUBLE else super().cast(value, to)

    def constant(self, value: Any, of: ColumnType) -> str:
        return self.string(value) if isinstance(value, str) and "\0" in value else super().constant(value, of)

    def string(self, text: str) -> str:
        """In hexadecimal, it means the same with and without NO_BACKSLASH_ESCAPES."""
        return (
            f"_utf8mb4'{text}'" if _PLAIN_TEXT.fullmatch(text) else f"_utf8mb4 X'{text.encode(errors='replace').hex()}'"
        )

    def double(self, number: float) -> str:
        return f"({number!r})" if "e" in repr(number) else f"({number!r}e0)"

    def decimal(self, number: Decimal, of: ColumnType) -> str:
        return f"({number:f})"

    def regex(self, pattern: str) -> str:
        return self._pattern(respelt(pattern, r"\x{{{:x}}}".format, r"\z"))

    def extract(self, text: str, pattern: str, group: int) -> str:
        whole, reference = rf"(?s)\A(?:.*?(?:{pattern}))?.*\z", f"\\{group}" if self._is_mariadb else f"${group}"
        return self._text(f"REGEXP_REPLACE({text}, {self._pattern(whole)}, {self.string(reference)})")

    def sorting_guards(self, value: Term) -> tuple[Guard, ...]:
        if value.type.kind not in ("string", "binary"):
            return ()
        is_long = f"(CHAR_LENGTH({value.sql}) > {_SORTED_CHARACTERS})"
        guards = [Guard(is_long, f"MySQL sorts texts of more than {_SORTED_CHARACTERS:,} characters by their start")]
        if value.type == STRING:
            ends_in_nul = f"(RIGHT({value.sql}, 1) = _utf8mb4 X'00')"
            guards.append(Guard(ends_in_nul, "MySQL sorts a text that ends in a NUL as if it did not"))
        return tuple(guards)

    def overflow_guards(self, number: Term) -> tuple[Guard, ...]:
        reason = "it has numbers past 1e150, whose sums may overflow in MySQL without an error"
        return (Guard(f"(ABS({number.sql}) > 1e150)", reason),) if number.type.is_floating else ()

    def from_text(self, text: Term, to: ColumnType) -> Term:
        bare = f"REGEXP_SUBSTR({text.sql}, '[-+.0-9eE]+')"  # a cast skips only some of the spaces
        if to != DOUBLE:
            return Term(self.cast(bare, to), to)
        is_past = self.spell("matches", text.sql, self._pattern(_PAST_A_DOUBLE))
        guard = Guard(is_past, "it has text that may stand for an infinity, which MySQL lacks")
        return Term(f"CASE WHEN NOT {is_past} THEN CAST({bare} AS DOUBLE) END", to, guards=(guard,))

    @property
    def _is_mariadb(self) -> bool:
        return self._collation == _MARIADB_COLLATION

    def _text(self, value: str) -> str:
        return f"(CONVERT({value} USING utf8mb4) COLLATE {self._collation})"

    def _pattern(self, pattern: str) -> str:
        return self.string(f"(?-imsx){pattern}")  # whatever `default_regex_flags` is


@cache
def _wall_clock(zone: tzinfo) -> str:
    """A server may have no zone tables, so the SQL lists the zone's changes over the years of a TIMESTAMP."""

    def offset(second: int) -> int:
        return (datetime.fromtimestamp(second, zone).utcoffset() or timedelta()) // timedelta(seconds=1)

    changes, day = [0], 86_400
    for start in range(0, 0 if zone.utcoffset(None) is not None else 2**32, day):
        if (after := offset(start + day)) != offset(changes[-1]):
            changes.append(start + bisect_left(range(start, start + day), True, key=lambda each: offset(each) == after))
    place = f"INTERVAL(TIMESTAMPDIFF(SECOND, {_EPOCH}, {{0}}), {', '.join(map(str, changes))})"
    offsets = ", ".join(str(offset(each)) for each in changes)
    return f"TIMESTAMPADD(SECOND, {f'CAST(ELT({place}, {offsets}) AS SIGNED)' if changes[1:] else offsets}, {{0}})"


DIALECT = MySQLDialect
