"""A folder on HDFS, through PyArrow's binding of libhdfs.

That binding has no exclusive create, so a conditional write rests on rename. What `swap` writes is a folder:
content under a random name, and an empty file `at.<that name>`. Of all who rename that file, one succeeds.

The binding also says "not found" of any path that it fails to look up, as in an outage. Only a listing tells the two
apart, by its error, so nothing is taken to be missing until a listing says so.
"""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pyarrow import fs
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from checkmill.filesystems.folder import FileInfo, FolderError, Keeps, Tagged, copy_into

_POINTER = "at."
_JAVA_ERROR = 255
"""The errno of libhdfs for any exception that it does not know, such as a refused connection."""


class _SwapError(FolderError):
    """Another writer may be in the midst of a swap."""


def connect(server: str) -> Any:
    return fs.HadoopFileSystem("default", 0) if server.endswith("://") else fs.HadoopFileSystem.from_uri(server)


class HdfsFolder:
    def __init__(self, server: str, root: str, system: Any = None) -> None:
        """`system` stands in for PyArrow's file system."""
        self._server, self._root, self._system = server, root or "/", system

    def read(self, name: str) -> bytes | None:
        with self._trying("read", name) as path:
            try:
                with self._fs.open_input_stream(path, compression=None) as file:
                    return bytes(file.read())
            except OSError:
                if self.exists(name):
                    raise
                return None

    def exists(self, name: str) -> bool:
        with self._trying("read", name) as path:
            return self._entry(path) is not None

    def put(self, name: str, data: bytes | Path) -> None:
        temporary = _beside(name)
        try:
            self.write(temporary, data)
            self.move(temporary, name)
        except BaseException:
            with suppress(FolderError):
                self.delete(temporary)
            raise

    def write(self, name: str, data: bytes | Path) -> None:
        with self._trying("write", name) as path:
            self._fs.create_dir(posixpath.dirname(path))
            with self._fs.open_output_stream(path, compression=None) as file:
                copy_into(file, data)

    def move(self, source: str, target: str) -> bool:
        with self._trying("write", target) as path:
            self._fs.create_dir(posixpath.dirname(path))
            try:
                self._fs.move(self._path(source), path)
            except OSError:
                if self.exists(source):
                    raise
                return False
            return True

    def rename(self, source: str, target: str) -> bool:
        return self.move(source, target)

    def delete(self, name: str) -> None:
        with self._trying("delete", name) as path:
            try:
                self._fs.delete_file(path)
            except OSError:
                if self.exists(name):
                    raise

    def remove_if_empty(self) -> None:
        with self._trying("delete", "") as path:
            if self._children(path) == []:
                self._fs.delete_dir(path)

    def files(self, folder: str = "") -> list[str]:
        return sorted(file.name for file in self._walk(folder, lambda name, is_folder: True))

    def folders(self, folder: str = "") -> list[str]:
        return self._list(folder, fs.FileType.Directory)

    def info(self, name: str) -> FileInfo | None:
        with self._trying("read", name) as path:
            entry = self._entry(path)
            return _info(name, entry) if entry and entry.is_file else None

    def walk(self, keeps: Keeps, prefix: str = "") -> list[FileInfo]:
        return [] if self.info("") else self._walk("", keeps)

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._trying("read", file.name) as path, self._fs.open_input_file(path) as content:
            return bytes(content.read_at(end - start, start))

    @retry(retry=retry_if_exception_type(_SwapError), wait=wait_fixed(0.01), stop=stop_after_attempt(200), reraise=True)
    def read_tagged(self, name: str) -> Tagged | None:
        for entry in self._list(name, fs.FileType.File):
            tag = entry.removeprefix(_POINTER)
            if tag != entry and (data := self.read(f"{name}/{tag}")) is not None:
                return Tagged(data, tag)
        if self.exists(name):
            raise _SwapError(f"Cannot read {self._server}{self._path(name)}: it points to no content")
        return None

    def swap(self, name: str, data: bytes, tag: str | None) -> bool:
        new = uuid.uuid4().hex
        if tag is None:
            return self._create(name, data, new)
        # Whatever is here now was written for this tag or an older one, so it is useless once the pointer moves.
        earlier = self._list(name, fs.FileType.File)
        if _POINTER + tag not in earlier:
            return False
        self.write(f"{name}/{new}", data)
        won = self.move(f"{name}/{_POINTER}{tag}", f"{name}/{_POINTER}{new}")
        won = won or self.exists(f"{name}/{_POINTER}{new}")  # the rename may have lost only its answer
        with suppress(FolderError):
            for entry in earlier if won else [new]:
                self.delete(f"{name}/{entry}")
        return won

    def _create(self, name: str, data: bytes, tag: str) -> bool:
        draft = _beside(name)
        self.write(f"{draft}/{tag}", data)
        self.write(f"{draft}/{_POINTER}{tag}", b"")
        with self._trying("write", name) as path:
            try:
                self._fs.move(self._path(draft), path)
            except OSError:
                if not self.exists(name):
                    raise
            # Asked to rename onto a folder that exists, HDFS moves the draft inside it instead of failing.
            for leftover in (draft, f"{name}/{posixpath.basename(draft)}"):
                if self.exists(leftover):
                    self._fs.delete_dir(self._path(leftover))
                    return False
        return True

    @cached_property
    def _fs(self) -> Any:
        try:
            return self._system or connect(self._server)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0][:200]  # then comes each place where a library was sought
            raise FolderError(
                f"Cannot connect to {self._server}: {cause}. "
                "HDFS needs Java, libhdfs, HADOOP_HOME, and CLASSPATH set to the output of: hadoop classpath --glob"
            ) from error

    @retry(retry=retry_if_exception_type(OSError), stop=stop_after_attempt(3), reraise=True)
    def _entry(self, path: str) -> Any:
        """None only if HDFS says that there is nothing. The listing fails in an outage, or if a file has just come."""
        entry = self._fs.get_file_info(path)
        if entry.type != fs.FileType.NotFound:
            return entry
        if self._children(path) is not None:
            raise OSError("it is listed, but cannot be looked up")
        return None

    def _children(self, path: str) -> list[Any] | None:
        """None if there is no such folder."""
        try:
            return list(self._fs.get_file_info(fs.FileSelector(path)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _list(self, folder: str, kind: Any) -> list[str]:
        with self._trying("list", folder) as path:
            return sorted(entry.base_name for entry in self._children(path) or () if entry.type == kind)

    def _walk(self, top: str, keeps: Keeps) -> list[FileInfo]:
        files, folders = [], [""]
        for folder in folders:
            with self._trying("list", posixpath.join(top, folder)) as path:
                for entry in self._children(path) or ():
                    name = folder + entry.base_name
                    if entry.is_file and keeps(name, False):
                        files.append(_info(name, entry))
                    elif entry.type == fs.FileType.Directory and keeps(name, True):
                        folders.append(f"{name}/")
        return files

    def _path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._root, name))

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[str]:
        try:
            yield self._path(name)
        except (OSError, ValueError) as error:
            is_unnamed = getattr(error, "errno", None) == _JAVA_ERROR
            cause = "HDFS is down or refuses this client; Hadoop's own error is on stderr" if is_unnamed else error
            raise FolderError(f"Cannot {verb} {self._server}{self._path(name)}: {cause}") from error


def _info(name: str, entry: Any) -> FileInfo:
    return FileInfo(name, entry.size, entry.mtime_ns / 1e9)


def _beside(name: str) -> str:
    return posixpath.join(posixpath.dirname(name), f".{uuid.uuid4().hex}.tmp")
