"""Folders on a local disk, S3 or HDFS. Each kind loads its libraries only when chosen."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from checkmill.filesystems.folder import FileInfo, Folder, FolderError, Tagged, UnknownOutcomeError
from checkmill.filesystems.local import LocalFolder

__all__ = [
    "FileInfo",
    "Folder",
    "FolderError",
    "Tagged",
    "UnknownOutcomeError",
    "is_remote",
    "local_path",
    "open_folder",
    "place_of",
    "scheme_of",
]

_URL = re.compile(r"([a-z][a-z0-9+.-]+):(?://([^/]*)|(?=/))(.*)", re.IGNORECASE | re.DOTALL)
_THIS_HOST = ("", "localhost")


def local_path(text: str) -> Path:
    """A `file:` URL is decoded. Any other text is a path as it stands."""
    found = _URL.fullmatch(text)
    if found and found[1].lower() == "file" and (found[2] or "").lower() in _THIS_HOST:
        return Path(unquote(found[3] or "/"))
    return Path(text)


def scheme_of(text: str) -> str:
    """In lower case, or empty for a plain path."""
    found = _URL.fullmatch(text)
    return found[1].lower() if found else ""


def is_remote(text: str) -> bool:
    return scheme_of(text) not in ("", "file")


def place_of(text: str) -> str:
    """Equal for two spellings of one path. Some disks ignore letter case."""
    return (text.partition(":")[2] if is_remote(text) else os.path.realpath(local_path(text))).lower()


def open_folder(url: str) -> Folder:
    """It connects to nothing yet, and the folder need not exist."""
    found = _URL.fullmatch(url)
    if not found:
        return LocalFolder(Path(url))
    scheme, host, path = found[1].lower(), found[2] or "", found[3]
    if scheme == "file":
        if host.lower() not in _THIS_HOST:
            raise FolderError("A file URL names no host; write file:///absolute/path, or just the path")
        return LocalFolder(local_path(url))
    if scheme in ("s3", "s3a"):
        if not re.fullmatch(r"[\w.-]+", host):
            raise FolderError(f"An S3 URL is {scheme}://bucket/folder; keys and the endpoint go in AWS_* variables")
        from checkmill.filesystems.s3 import S3Folder

        return S3Folder(host, path)
    if scheme in ("hdfs", "viewfs"):
        if not re.fullmatch(r"([\w.-]+@)?[\w.-]*(:[0-9]+)?", host):
            raise FolderError(f"An HDFS URL is {scheme}://[user@]host[:port]/folder")
        from checkmill.filesystems.hdfs import HdfsFolder

        return HdfsFolder(f"{scheme}://{host}", path)
    raise FolderError(f"{scheme}:// is not a known file system (available: a local path, file://, s3://, hdfs://)")
