"""Iceberg catalogs and tables as a job file describes them."""

from typing import Annotated

from pydantic import Field

from checkmill.model import Text, one_of, refers_to
from checkmill.sources.entries import Connection, Source


class IcebergConnection(Connection):
    catalog_name: Text
    catalog_type: Annotated[str, one_of("hadoop", "hive", "rest", "glue", "nessie", "sql")]
    warehouse: Text | None = None
    catalog_uri: Text | None = Field(None, repr=False)


class IcebergSource(Source):
    connection: Annotated[str, refers_to("connection", "iceberg")]
    table: Text
    database: Text = "default"
