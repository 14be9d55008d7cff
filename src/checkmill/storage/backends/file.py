"""The file store, in a folder of a disk, S3 or HDFS."""

from functools import cached_property

from checkmill.errors import ConfigError
from checkmill.filesystems import FolderError, open_folder
from checkmill.filesystems.hadoop import store_folder
from checkmill.settings import Settings
from checkmill.spark import runs_on_spark
from checkmill.storage.files.layout import STATE, Layout
from checkmill.storage.files.store import FileStore
from checkmill.storage.protocol import Store
from checkmill.storage.tables import TABLES


def open_store(settings: Settings) -> Store:
    assert settings.storage
    try:
        open_folder(settings.storage.url)
    except FolderError as error:
        raise ConfigError(f"appConfig.storage.url: {error}") from None
    return FileStore(_FolderSite(settings))


class _FolderSite:
    made_by_script = False

    def __init__(self, settings: Settings) -> None:
        assert settings.storage
        self.label = settings.storage.label
        self._url, self._settings = settings.storage.url, settings

    @cached_property
    def layout(self) -> Layout:
        folder = store_folder(self._url, self._settings) if runs_on_spark(self._settings) else open_folder(self._url)
        return Layout(folder, STATE, {table.name: table.name for table in TABLES})

    def create_tables(self) -> None:
        """A table's folder appears with its first file."""

    def announce(self, job_id: str) -> None:
        """Readers find new files by themselves."""
