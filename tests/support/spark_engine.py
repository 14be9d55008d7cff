"""The least that Spark needs to run the metric definitions: its primitives, over frames."""

import itertools
from functools import partial

import pyarrow.parquet as pq
import sqlglot
from sqlglot import exp

from checkmill.engines.protocol import Aggregate
from checkmill.engines.relation import Relation
from checkmill.errors import DataError
from checkmill.syntax.sql import call, cast, identifier, sql
from checkmill.syntax.types import STRING, Column, ColumnType

_NUMBERS = itertools.count()


class SparkPrimitives:
    def text(self, value, column_type):
        return cast(value, STRING)

    def matches(self, text, regex, *, whole):
        return call("rlike", text, rf"\A(?:{regex.text})\z" if whole else regex.text)

    def make_date(self, year, month, day):
        return call("make_date", year, month, day)

    def make_timestamp(self, day, microseconds, offset_seconds):
        wall = sql("cast($days as bigint) * 86400000000 + $time", days=call("unix_date", day), time=microseconds)
        local = call("to_utc_timestamp", call("timestamp_micros", wall), call("current_timezone"))
        if offset_seconds is None:
            return local
        in_utc = sql("$wall - cast($offset as bigint) * 1000000", wall=wall, offset=offset_seconds)
        return call("coalesce", call("timestamp_micros", in_utc), local)

    def epoch_microseconds(self, moment):
        return call("unix_micros", call("timestamp", moment))

    def sum(self, number, column_type):
        exact = cast(number, ColumnType("decimal", 38, column_type.scale))
        return Aggregate(partial(call, "sum"), exact if column_type.is_exact else number)

    def quantile(self, number, share):
        return call("percentile", number, cast(repr(share), ColumnType("double")))

    def least(self, number, limit):
        return None

    def fingerprint(self, value):
        return call("xxhash64", value)

    def position(self):
        return call("monotonically_increasing_id")

    def condition(self, condition, relation):
        return exp.Paren(this=condition.tree)


class SparkEngine:
    primitives = SparkPrimitives()

    def __init__(self, spark, folder, zone):
        self._spark, self._folder = spark, folder
        spark.conf.set("spark.sql.session.timeZone", zone)

    def open_frame(self, source, frame):
        name = f"frame{next(_NUMBERS)}"
        pq.write_table(frame, self._folder / name)
        rows = self._spark.read.parquet(str(self._folder / name))
        rows.createOrReplaceTempView(name)
        return Relation(_column_type(rows.schema).children, exp.Table(this=identifier(name)), case_sensitive=False)

    def load(self, relation, wanted):
        pass

    def fetch(self, query):
        from pyspark.errors import PySparkException

        try:
            return self._spark.sql(query.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE)).collect()
        except PySparkException as error:
            raise DataError(str(error)[:1000]) from error

    def close(self):
        self._spark.conf.set("spark.sql.session.timeZone", "UTC")


def _column_type(native):
    kind = native.typeName().removesuffix("_ntz")
    if kind == "decimal":
        return ColumnType(kind, native.precision, native.scale)
    parts = {
        "struct": lambda: [(field.name, field.dataType) for field in native.fields],
        "array": lambda: [("element", native.elementType)],
        "map": lambda: [("key", native.keyType), ("value", native.valueType)],
    }.get(kind, list)()
    return ColumnType(kind, children=tuple(Column(name, _column_type(part)) for name, part in parts))
