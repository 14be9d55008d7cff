"""Results in Hive: the file store, with its folders taken from the catalog and its partitions registered there."""

from checkmill.settings import Settings
from checkmill.storage.protocol import Store


def open_hive_store(settings: Settings) -> Store:
    from checkmill.storage.files.store import FileStore
    from checkmill.storage.hive.site import HiveSite

    return FileStore(HiveSite(settings))
