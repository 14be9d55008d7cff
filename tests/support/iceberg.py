"""Iceberg tables in a SQL catalog on SQLite."""

from contextlib import closing, contextmanager


@contextmanager
def iceberg_catalog(folder, warehouse=None, **properties):
    """PyIceberg's catalog, which has the namespace `default`, and a job's `connections`, in which it is `db`."""
    from pyiceberg.catalog.sql import SqlCatalog

    uri, warehouse = f"sqlite:///{folder}/catalog.db", warehouse or f"file://{folder}/warehouse"
    with closing(SqlCatalog("lake", uri=uri, warehouse=warehouse, **properties)) as catalog:
        catalog.create_namespace("default")
        yield catalog, {"iceberg": [{"id": "db", "catalogName": "lake", "catalogType": "sql", "catalogUri": uri}]}
