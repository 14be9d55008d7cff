"""The file store, with its folders taken from Hive's catalog and its partitions registered there."""

from checkmill.settings import Settings
from checkmill.storage.files.store import FileStore
from checkmill.storage.hive.site import HiveSite
from checkmill.storage.protocol import Store


def open_store(settings: Settings) -> Store:
    return FileStore(HiveSite(settings))
