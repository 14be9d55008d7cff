"""Database connections and table sources as a job file describes them."""

from typing import Annotated, ClassVar

from pydantic import Field, SecretStr

from checkmill.model import Text, refers_to
from checkmill.sources.entries import Connection, Source


class DatabaseConnection(Connection):
    db_type: ClassVar[str]
    url: Text = Field(repr=False)
    username: str | None = None
    password: SecretStr | None = None
    schema_name: Text | None = Field(None, alias="schema")


class JdbcConnection(DatabaseConnection):
    db_type = "jdbc"
    needs_spark = True
    driver: Text | None = None


DATABASE_CONNECTIONS: dict[str, type[DatabaseConnection]] = {"jdbc": JdbcConnection}


class TableSource(Source):
    connection: Annotated[str, refers_to("connection")]
    table: Text | None = None
    query: Text | None = None
    where: Text | None = None


class GreenplumSource(TableSource):
    pass
