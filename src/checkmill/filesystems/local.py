"""A folder on a local or mounted disk."""

import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from checkmill.filesystems.folder import FileInfo, FolderError, Keeps, Tagged, copy_into

_LOCK_SECONDS = 120


class LocalFolder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def read(self, name: str) -> bytes | None:
        with self._trying("read", name) as path, suppress(FileNotFoundError):
            return path.read_bytes()
        return None

    def exists(self, name: str) -> bool:
        with self._trying("read", name) as path:
            return path.exists()

    def put(self, name: str, data: bytes | Path) -> None:
        with self._trying("write", name) as path:
            _replace(path, data, path.with_name(f".{uuid.uuid4().hex}.tmp"))

    def write(self, name: str, data: bytes) -> None:
        with self._trying("write", name) as path:
            _write(path, data)
            _sync(path.parent)

    def move(self, source: str, target: str) -> bool:
        with self._trying("write", target) as path:
            _make_folder(path.parent)
            try:
                (self._root / source).replace(path)
            except FileNotFoundError:
                return False
            _sync(path.parent)
            return True

    def rename(self, source: str, target: str) -> bool:
        return self.move(source, target)

    def delete(self, name: str) -> None:
        with self._trying("delete", name) as path:
            path.unlink(missing_ok=True)

    def remove_if_empty(self) -> None:
        with self._trying("delete", "") as path:
            if path.is_dir() and not any(path.iterdir()):
                path.rmdir()

    def files(self, folder: str = "") -> list[str]:
        with self._trying("list", folder) as path:
            walk = os.walk(path, onerror=_raise_unless_missing)
            return sorted(
                Path(parent, name).relative_to(path).as_posix() for parent, _, names in walk for name in names
            )

    def folders(self, folder: str = "") -> list[str]:
        with self._trying("list", folder) as path, suppress(FileNotFoundError):
            return sorted(child.name for child in path.iterdir() if child.is_dir())
        return []

    def info(self, name: str) -> FileInfo | None:
        with self._trying("read", name) as path, suppress(FileNotFoundError, NotADirectoryError):
            status = path.stat()
            return None if stat.S_ISDIR(status.st_mode) else _info(name, status)
        return None

    def walk(self, keeps: Keeps, prefix: str = "") -> list[FileInfo]:
        return list(self._walk("", keeps, ())) if self._root.is_dir() else []

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._trying("read", file.name) as path, path.open("rb") as content:
            content.seek(start)
            return content.read(end - start)

    def read_tagged(self, name: str) -> Tagged | None:
        data = self.read(name)
        return None if data is None else Tagged(data, hashlib.sha256(data).hexdigest())

    def swap(self, name: str, data: bytes, tag: str | None) -> bool:
        from filelock import FileLock

        with self._trying("write", name) as path:
            _make_folder(path.parent)
            # The kernel ends its own locks with their process, so a kill leaves nothing to repair.
            lock = path.with_name(f".{path.name}.lock")
            with FileLock(lock, _LOCK_SECONDS, poll_interval=0.005, preserve_lock_file=True, fallback_to_soft=False):
                current = self.read_tagged(name)
                if (current.tag if current else None) != tag:
                    return False
                _replace(path, data, path.with_name(f".{path.name}.tmp"))
                return True

    def _walk(self, folder: str, keeps: Keeps, above: tuple[os.stat_result, ...]) -> Iterator[FileInfo]:
        """fsspec does not follow a link to a folder, and `os.walk` goes round a loop of them."""
        with self._trying("list", folder) as path, os.scandir(path) as listed:
            own = path.stat()
            if any(os.path.samestat(own, other) for other in above):
                raise OSError("it is a link to a folder that it lies in")
            entries = [(folder + entry.name, entry.is_dir()) for entry in listed]
        for name, is_folder in entries:
            if not keeps(name, is_folder):
                continue
            if is_folder:
                yield from self._walk(f"{name}/", keeps, (*above, own))
            else:
                with self._trying("read", name) as path:
                    yield _info(name, path.stat())

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[Path]:
        path = self._root / name
        try:
            yield path
        except (OSError, ValueError) as error:
            raise FolderError(f"Cannot {verb} {path}: {getattr(error, 'strerror', None) or error}") from error


def _info(name: str, status: os.stat_result) -> FileInfo:
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is a pipe or a device; save its content to a file first")
    return FileInfo(name, status.st_size, status.st_mtime)


def _write(path: Path, data: bytes | Path) -> None:
    _make_folder(path.parent)
    with path.open("wb") as file:
        copy_into(file, data)
        file.flush()
        os.fsync(file.fileno())


def _replace(path: Path, data: bytes | Path, temporary: Path) -> None:
    try:
        _write(temporary, data)
        temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    _sync(path.parent)


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


def _sync(folder: Path) -> None:
    """A new name survives a power cut only once its folder is flushed."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
