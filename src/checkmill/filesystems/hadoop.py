"""Folders that a job writes to, found as Hadoop finds them when the job runs on Spark."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from checkmill.filesystems import open_folder, scheme_of
from checkmill.filesystems.folder import Folder, FolderError
from checkmill.secrets import masked_text
from checkmill.settings import Settings
from checkmill.spark import SparkError, has_jvm, runs_on_spark, spark_cause, spark_session

_OWN = ("file", "s3", "s3a")
"""Hadoop offers neither a disk's locks nor S3's conditional writes."""
_RENAMING = ("hdfs", "viewfs")
"""Others may copy and delete."""


def check_output(url: str, settings: Settings) -> None:
    """Raises `FolderError` for what `output_folder` is sure to refuse. It starts nothing."""
    if not runs_on_spark(settings) or scheme_of(url) in _OWN:
        open_folder(url)
    elif masked_text(url) != url:
        raise FolderError("A URL of Hadoop's must hold no secret; put it in a spark.hadoop option")


def output_folder(url: str, settings: Settings) -> Folder:
    return _in_spark(url, settings, is_store=False) if runs_on_spark(settings) else open_folder(url)


def store_folder(url: str, settings: Settings) -> Folder:
    return _in_spark(url, settings, is_store=True)


def _in_spark(url: str, settings: Settings, *, is_store: bool) -> Folder:
    """Over Spark Connect there is no Hadoop at hand, so a path with no scheme is the client's."""
    if scheme_of(url) in _OWN:
        return open_folder(url)
    try:
        session = spark_session(settings)
    except SparkError as error:
        raise FolderError(f"Cannot find {masked_text(url)}: {error}") from None
    if not has_jvm(session):
        return open_folder(url)
    from checkmill.filesystems.hdfs import HdfsFolder

    options = session._jsparkSession.sessionState().newHadoopConf()
    if not scheme_of(url) and options.get("fs.defaultFS").startswith("file:"):
        return open_folder(url)
    try:
        with _as_os_errors(settings):
            path = session._jvm.org.apache.hadoop.fs.Path(url)
            system = path.getFileSystem(options)
            whole = system.makeQualified(path).toUri()
            server, root = f"{whole.getScheme()}://{whole.getAuthority() or ''}", whole.getPath()
    except OSError as error:
        raise FolderError(f"Hadoop cannot open {masked_text(url)}: {error}") from None
    if scheme_of(server + root) in _OWN:
        return open_folder(server + root)
    if is_store and scheme_of(server + root) not in _RENAMING:
        raise FolderError(f"A store cannot commit atomically on {server}; use a disk, S3, HDFS or a database")
    return HdfsFolder(server, root, _JavaFileSystem(session._jvm.org.apache, system, server, settings))


class _JavaFileSystem:
    """Those methods of a PyArrow file system that a store and a target use."""

    def __init__(self, apache: Any, system: Any, server: str, settings: Settings) -> None:
        self._new_path, self._bytes_of = apache.hadoop.fs.Path, apache.commons.io.IOUtils.toByteArray
        self._system, self._server, self._settings = system, server, settings

    def get_file_info(self, wanted: Any) -> Any:
        from pyarrow import fs

        if not isinstance(wanted, str):
            with _as_os_errors(self._settings):
                return [_info(each) for each in self._system.listStatus(self._path(wanted.base_dir))]
        try:
            with _as_os_errors(self._settings):
                return _info(self._system.getFileStatus(self._path(wanted)))
        except FileNotFoundError:
            return fs.FileInfo(wanted, fs.FileType.NotFound)

    def open_input_stream(self, path: str, compression: None) -> io.BytesIO:
        with _as_os_errors(self._settings), closing(self._system.open(self._path(path))) as stream:
            return io.BytesIO(self._bytes_of(stream))

    @contextmanager
    def open_output_stream(self, path: str, compression: None) -> Iterator[Any]:
        with _as_os_errors(self._settings), closing(self._system.create(self._path(path))) as stream:
            yield stream

    def create_dir(self, path: str) -> None:
        self._require("mkdirs", path)

    def move(self, source: str, target: str) -> None:
        try:
            self._require("rename", source, target)
        except OSError:  # HDFS renames nothing onto a file
            if not (self.get_file_info(source).is_file and self.get_file_info(target).is_file):
                raise
            self.delete_file(target)
            self._require("rename", source, target)

    def delete_file(self, path: str) -> None:
        self._require("delete", path, False)

    def delete_dir(self, path: str) -> None:
        self._require("delete", path, True)

    def _require(self, method: str, *arguments: str | bool) -> None:
        """Hadoop tells of some failures only by answering false."""
        with _as_os_errors(self._settings):
            given = [self._path(each) if isinstance(each, str) else each for each in arguments]
            is_done = getattr(self._system, method)(*given)
        if not is_done:
            raise OSError(f"the file system refused {method}")

    def _path(self, path: str) -> Any:
        return self._new_path(self._server + path)


def _info(status: Any) -> Any:
    from pyarrow import fs

    kind = fs.FileType.File if status.isFile() else fs.FileType.Directory
    modified = status.getModificationTime() * 1_000_000
    return fs.FileInfo(status.getPath().toUri().getPath(), kind, size=status.getLen(), mtime_ns=modified)


@contextmanager
def _as_os_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Py4J and PySpark share no base class
        is_missing = re.search(r"^: java\.io\.FileNotFoundException", str(error), re.MULTILINE)
        raise (FileNotFoundError if is_missing else OSError)(spark_cause(error, settings)) from None
