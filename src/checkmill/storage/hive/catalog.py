"""Ask and change Hive's catalog, through Spark."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from checkmill.errors import StorageError
from checkmill.settings import Settings
from checkmill.spark import SparkError, hive_session, spark_cause
from checkmill.storage.files.layout import job_of_partition
from checkmill.storage.hive.ddl import literal, quoted


@dataclass(frozen=True)
class Description:
    location: str
    columns: Collection[str]
    partitioned_by: Sequence[str]
    is_parquet: bool


class Catalog:
    def __init__(self, settings: Settings, schema: str) -> None:
        self._settings, self._schema = settings, schema

    def run(self, statement: str) -> list[Any]:
        with self._reporting() as spark:
            return list(spark.sql(statement).collect())

    def change(self, statement: str) -> None:
        """Spark runs a command at once. Fetching its empty answer would be another query."""
        with self._reporting() as spark:
            spark.sql(statement)

    def has_schema(self) -> bool:
        return any(row[0].strip("`").lower() == self._schema.lower() for row in self.run("SHOW SCHEMAS"))

    def schema_location(self) -> str:
        return str(dict(self.run(f"DESCRIBE SCHEMA {quoted(self._schema)}"))["Location"])

    def tables(self) -> set[str]:
        if not self.has_schema():
            return set()
        return {row.tableName for row in self.run(f"SHOW TABLES IN {quoted(self._schema)}") if not row.isTemporary}

    def describe(self, table: str) -> Description:
        rows = self.run(f"DESCRIBE TABLE EXTENDED {quoted(self._schema, table)}")
        names, facts = [row[0] for row in rows], {row[0]: row[1] for row in rows}

        def section(start: int) -> list[str]:
            return [name.lower() for name in takewhile(lambda name: name and name[0] != "#", names[start:])]

        return Description(
            location=facts.get("Location", ""),
            columns=section(0),
            partitioned_by=section(names.index("# col_name") + 1) if "# Partition Information" in names else [],
            is_parquet=any("parquet" in facts.get(fact, "").lower() for fact in ("Provider", "InputFormat")),
        )

    def partitions(self, table: str) -> dict[str, str]:
        """Locations by job id. It takes a query for each."""
        name = quoted(self._schema, table)
        jobs = [job_of_partition(row[0]) or "" for row in self.run(f"SHOW PARTITIONS {name}")]
        described = {job: self.run(f"DESCRIBE EXTENDED {name} PARTITION (`job_id` = {literal(job)})") for job in jobs}
        return {job: next(row[1] for row in rows if row[0] == "Location") for job, rows in described.items()}

    @contextmanager
    def _reporting(self) -> Iterator[Any]:
        spark = self._spark
        try:
            yield spark
        except Exception as error:  # Py4J, Spark Connect and PySpark share no base class
            cause = spark_cause(error, self._settings)
            raise StorageError(f"The storage {self._schema} (hive) cannot be used. {cause}") from None

    @cached_property
    def _spark(self) -> Any:
        try:
            return hive_session(self._settings)
        except SparkError as error:
            raise StorageError(str(error)) from None
