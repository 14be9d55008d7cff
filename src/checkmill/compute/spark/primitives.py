"""Spark's spelling of the primitives. All are native expressions."""

import re
from collections.abc import Callable

from sqlglot import exp

from checkmill.compute.dates import DateReader
from checkmill.compute.nested_texts import as_json
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import Aggregate
from checkmill.compute.relation import Relation
from checkmill.compute.spark.comparisons import as_written, rewritten
from checkmill.compute.spark.dialect import verbatim
from checkmill.compute.spark.kinds import Guesses
from checkmill.compute.spark.session import Session
from checkmill.compute.spark.sums import exact_sum
from checkmill.errors import DataError
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.sql import Expr, call, cast, column, select, sql
from checkmill.syntax.types import STRING, ColumnType

_OPEN_QUOTE = re.compile(r"(?:\\Q.*?\\E|\\[^Q]|[^\\])*+\\Q.*", re.DOTALL)


class SparkPrimitives(Primitives):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._conditions: dict[tuple[str, Expr], str] = {}

    def text(self, value: Expr, column_type: ColumnType) -> Expr:
        return cast(value, STRING)

    def nested_text(self, value: Expr, column_type: ColumnType) -> Expr:
        return as_json(self, value, column_type)

    def matches(self, text: Expr, regex: JavaRegex, *, whole: bool) -> Expr:
        if not whole:
            return call("rlike", text, regex.text)
        # The regex may end inside \Q, or inside a comment, either of which would swallow the bracket.
        ending = (r"\E" if _OPEN_QUOTE.fullmatch(regex.text) else "") + ("(?x)\n" if "#" in regex.text else "")
        return call("rlike", text, rf"\A(?:{regex.text}{ending})\z")

    def date_reader(self, text: Expr, pattern: DatePattern, share: Callable[[Expr], Expr]) -> DateReader:
        return DateReader(text, pattern, self, share)

    def make_date(self, year: Expr, month: Expr, day: Expr) -> Expr:
        return call("make_date", year, month, day)

    def make_timestamp(self, day: Expr, microseconds: Expr, offset_seconds: Expr | None) -> Expr:
        wall = sql("cast($days as bigint) * 86400000000 + $time", days=call("unix_date", day), time=microseconds)
        local = call("to_utc_timestamp", call("timestamp_micros", wall), call("current_timezone"))
        if offset_seconds is None:
            return local
        in_utc = sql("$wall - cast($offset as bigint) * 1000000", wall=wall, offset=offset_seconds)
        return call("coalesce", call("timestamp_micros", in_utc), local)

    def epoch_microseconds(self, moment: Expr) -> Expr:
        return call("unix_micros", call("timestamp", moment))

    def sum(self, number: Expr, column_type: ColumnType) -> Aggregate:
        return exact_sum(number, column_type)

    def fingerprint(self, value: Expr) -> Expr:
        return call("xxhash64", value)

    def condition(self, condition: Condition, relation: Relation) -> Expr:
        """Spark judges it now, so that a faulty one does not spoil a shared scan, and in the user's own words."""
        key = (condition.text, relation.rows)
        if key not in self._conditions:
            query = select([verbatim(as_written(condition))], relation.rows)
            (kind,) = self._session.run(lambda: [kind for _, kind in self._session.frame(query).dtypes])
            if kind not in ("boolean", "void"):
                raise DataError(f"a condition must be true or false, but this one gives {kind}")
            self._conditions[key] = rewritten(condition, Guesses([relation], [condition.tree]), self)
        names = {relation.fold(each.name) for each in condition.tree.find_all(exp.Identifier)}
        used = [column(each.sql_name) for each in relation.columns if relation.fold(each.name) in names]
        return call("boolean", verbatim(self._conditions[key], used))
