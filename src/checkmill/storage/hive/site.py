"""Find, create and keep up the Hive tables of a store."""

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from checkmill.errors import StorageError
from checkmill.filesystems import open_folder
from checkmill.filesystems.hadoop import store_folder
from checkmill.settings import Settings
from checkmill.storage.files.layout import STATE, Layout, job_of_partition, partition_name
from checkmill.storage.files.migration import is_claimed
from checkmill.storage.hive import ddl
from checkmill.storage.hive.catalog import Catalog, Description
from checkmill.storage.protocol import NotCreatedError, NotMigratedError
from checkmill.storage.tables import CHECKITA_TABLES, GROUP_TABLES, REGULAR_METRICS, TABLES, Column, Table

_ANCHOR = REGULAR_METRICS.name
"""Every version of Checkita has this table, so the state lies beside it."""
_SERVER = re.compile(r"[a-zA-Z][\w+.-]+:(//[^/]*)?")


class HiveSite:
    made_by_script = True

    def __init__(self, settings: Settings) -> None:
        assert settings.storage and settings.storage.schema_name
        self.label = settings.storage.label
        self._schema = settings.storage.schema_name
        self._url = settings.storage.url
        self._settings, self._catalog = settings, Catalog(settings, self._schema)
        self._registered: set[str] = set()
        """Jobs whose partitions are known to be in the catalog. A backfill or a stream saves many runs of one."""

    @cached_property
    def layout(self) -> Layout:
        return self._layout_of(self._locations)

    def create_tables(self) -> None:
        found = self._describe()
        locations = {name: description.location for name, description in found.items()}
        # This refuses a store from a newer release before its tables are touched.
        if not (_ANCHOR in found and is_claimed(self._layout_of(locations), self.label)):
            self._require_usual_partitions(locations)
        if not self._catalog.has_schema():
            self._change(ddl.create_schema(self._schema), self._catalog.has_schema)
        for table in TABLES:
            if table.name not in found:
                self._create(table, locations.get(_ANCHOR))
            elif missing := _missing_columns(table, found[table.name]):
                self._change(ddl.add_columns(self._schema, table, missing), self._is_current(table))

    def announce(self, job_id: str) -> None:
        if job_id not in self._registered:
            self._add_partitions(job_id)
            self._registered.add(job_id)
        # A session remembers the sizes of the files it has seen.
        for table in self._locations:
            self._catalog.change(f"REFRESH TABLE {ddl.quoted(self._schema, table)}")

    def _add_partitions(self, job_id: str) -> None:
        partition = partition_name(job_id)
        is_shortened = job_of_partition(partition) != job_id
        for table, location in self._locations.items():
            where = f"{location}/{partition}" if is_shortened else None
            statement = ddl.add_partition(self._schema, table, job_id, where)
            try:
                self._catalog.change(statement)
            except StorageError:  # IF NOT EXISTS does not cover two runs that add it at once
                self._catalog.change(statement)

    @cached_property
    def _locations(self) -> dict[str, str]:
        found = self._describe()
        if not found:
            raise NotCreatedError(f"The storage {self.label} has no result tables; to create them")
        lacks_columns = any(_missing_columns(table, found[table.name]) for table in TABLES if table.name in found)
        if lacks_columns or any(table.name not in found for table in CHECKITA_TABLES):
            raise NotMigratedError(f"The storage {self.label} lacks tables or columns; to add them")
        # Those of groups are yet to be made if the others are from Checkita's script, or from an older release.
        planned = {table.name: _beside(found[_ANCHOR].location, table) for table in GROUP_TABLES}
        return planned | {name: description.location for name, description in found.items()}

    def _describe(self) -> dict[str, Description]:
        names = self._catalog.tables()
        found = {table.name: self._catalog.describe(table.name) for table in TABLES if table.name in names}
        for name, description in found.items():
            if not description.is_parquet or description.partitioned_by != ["job_id"]:
                raise StorageError(f"{self._schema}.{name} must be a Parquet table that is partitioned by job_id")
        return found

    def _create(self, table: Table, anchor: str | None) -> None:
        if anchor:
            location = _beside(anchor, table)
        else:
            parent = _as_hadoop_location(self._url) if self._url else self._catalog.schema_location()
            location = f"{parent.rstrip('/')}/{table.name}"
        self._change(ddl.create_table(self._schema, table, location), self._is_current(table))

    def _is_current(self, table: Table) -> Callable[[], bool]:
        catalog = self._catalog
        return lambda: table.name in catalog.tables() and not _missing_columns(table, catalog.describe(table.name))

    def _change(self, statement: str, is_done: Callable[[], bool]) -> None:
        """Another migration may have got there first."""
        try:
            self._catalog.change(statement)
        except StorageError:
            if not is_done():
                raise

    def _require_usual_partitions(self, locations: Mapping[str, str]) -> None:
        for table, location in locations.items():
            for job_id, actual in self._catalog.partitions(table).items():
                if actual != (usual := f"{location}/{partition_name(job_id)}"):
                    raise StorageError(f"A partition of {self._schema}.{table} is at {actual}; move it to {usual}")

    def _layout_of(self, locations: Mapping[str, str]) -> Layout:
        servers = {found[0] if (found := _SERVER.match(location)) else "" for location in locations.values()}
        if len(servers) > 1:
            raise StorageError(f"The tables of the storage {self.label} must all be on one file system or bucket")
        server = servers.pop()
        paths = {table: location.removeprefix(server) for table, location in locations.items()}
        parent, name = posixpath.split(paths[_ANCHOR])
        # Two stores can share a parent only if their folders have other names than their tables.
        state = posixpath.join(parent, STATE if name == _ANCHOR else f"{STATE}_{name}")
        root = posixpath.commonpath([state, *paths.values()])
        folder = open_folder(root) if server.startswith("file:") else store_folder(server + root, self._settings)
        tables = {table: posixpath.relpath(path, root) for table, path in paths.items()}
        return Layout(folder, posixpath.relpath(state, root), tables)


def _beside(anchor: str, table: Table) -> str:
    """Two stores can share a parent only if their folders have other names than their tables."""
    parent, name = posixpath.split(anchor)
    own = table.name if name == _ANCHOR or table not in GROUP_TABLES else f"{table.name}_{name}"
    return f"{parent.rstrip('/')}/{own}"


def _missing_columns(table: Table, found: Description) -> list[Column]:
    return [column for column in table.file_columns if column.name not in found.columns]


def _as_hadoop_location(url: str) -> str:
    """Hadoop would look for a bare path on its default file system, and does not decode a URL."""
    if not _SERVER.match(url):
        return f"file:{Path(url).absolute()}"
    open_folder(url)  # refuses a URL that the store could not use
    return unquote(url) if url.startswith("file:") else url
