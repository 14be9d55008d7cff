"""A folder on HDFS, through PyArrow's binding of libhdfs.

That binding has no exclusive create, so a conditional write rests on rename. What `swap` writes is a folder:
content under a random name, and an empty file `at.<that name>`. Of all who rename that file, one succeeds.
"""

import posixpath
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pyarrow import fs

from checkmill.filesystems.folder import FileInfo, FolderError, Keeps, Tagged, copy_into

_POINTER = "at."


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
            return bool(self._fs.get_file_info(path).type != fs.FileType.NotFound)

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

    def delete(self, name: str) -> None:
        with self._trying("delete", name) as path:
            try:
                self._fs.delete_file(path)
            except OSError:
                if self.exists(name):
                    raise

    def files(self, folder: str = "") -> list[str]:
        return self._list(folder, fs.FileType.File, recursive=True)

    def folders(self, folder: str = "") -> list[str]:
        return self._list(folder, fs.FileType.Directory)

    def info(self, name: str) -> FileInfo | None:
        with self._trying("read", name) as path:
            entry = self._fs.get_file_info(path)
            return _info(name, entry) if entry.is_file else None

    def walk(self, keeps: Keeps, prefix: str = "") -> list[FileInfo]:
        files, folders = [], [""]
        for folder in folders:
            with self._trying("list", folder) as path:
                if not folder and self._fs.get_file_info(path).type != fs.FileType.Directory:
                    break
                for entry in self._fs.get_file_info(fs.FileSelector(path)):
                    name = folder + entry.base_name
                    if entry.is_file and keeps(name, False):
                        files.append(_info(name, entry))
                    elif not entry.is_file and keeps(name, True):
                        folders.append(f"{name}/")
        return files

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._trying("read", file.name) as path, self._fs.open_input_file(path) as content:
            return bytes(content.read_at(end - start, start))

    def read_tagged(self, name: str) -> Tagged | None:
        for _ in range(200):
            for entry in self._list(name, fs.FileType.File):
                tag = entry.removeprefix(_POINTER)
                if tag != entry and (data := self.read(f"{name}/{tag}")) is not None:
                    return Tagged(data, tag)
            if not self.exists(name):
                return None
            time.sleep(0.01)
        raise FolderError(f"Cannot read {self._server}{self._path(name)}: it points to no content")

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

    def _list(self, folder: str, kind: Any, recursive: bool = False) -> list[str]:
        with self._trying("list", folder) as path:
            found = self._fs.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
            return sorted(posixpath.relpath(entry.path, path) for entry in found if entry.type == kind)

    def _path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._root, name))

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[str]:
        try:
            yield self._path(name)
        except (OSError, ValueError) as error:
            raise FolderError(f"Cannot {verb} {self._server}{self._path(name)}: {error}") from error


def _info(name: str, entry: Any) -> FileInfo:
    return FileInfo(name, entry.size, entry.mtime_ns / 1e9)


def _beside(name: str) -> str:
    return posixpath.join(posixpath.dirname(name), f".{uuid.uuid4().hex}.tmp")
