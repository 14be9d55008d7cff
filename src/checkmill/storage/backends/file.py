"""The file store, in a folder of a disk, S3 or HDFS."""

from functools import cached_property

from checkmill.filesystems import open_folder
from checkmill.settings import Settings, StorageSettings
from checkmill.storage.files.layout import STATE, Layout
from checkmill.storage.files.store import FileStore
from checkmill.storage.protocol import Store
from checkmill.storage.tables import TABLES


def open_store(settings: Settings) -> Store:
    assert settings.storage
    return FileStore(_FolderSite(settings.storage))


class _FolderSite:
    made_by_script = False

    def __init__(self, settings: StorageSettings) -> None:
        self.label = settings.label
        self._url = settings.url

    @cached_property
    def layout(self) -> Layout:
        return Layout(open_folder(self._url), STATE, {table.name: table.name for table in TABLES})

    def create_tables(self) -> None:
        """A table's folder appears with its first file."""

    def announce(self, job_id: str) -> None:
        """Readers find new files by themselves."""
