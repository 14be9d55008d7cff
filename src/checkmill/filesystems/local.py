"""A folder on a local or mounted disk."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from checkmill.filesystems.folder import FolderError, Tagged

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

    def put(self, name: str, data: bytes) -> None:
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

    def delete(self, name: str) -> None:
        with self._trying("delete", name) as path:
            path.unlink(missing_ok=True)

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

    def read_tagged(self, name: str) -> Tagged | None:
        data = self.read(name)
        return None if data is None else Tagged(data, hashlib.sha256(data).hexdigest())

    def swap(self, name: str, data: bytes, tag: str | None) -> bool:
        with self._trying("write", name) as path, _locked(path.with_name(f".{path.name}.lock")):
            current = self.read_tagged(name)
            if (current.tag if current else None) != tag:
                return False
            _replace(path, data, path.with_name(f".{path.name}.tmp"))
            return True

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[Path]:
        path = self._root / name
        try:
            yield path
        except (OSError, ValueError) as error:
            raise FolderError(f"Cannot {verb} {path}: {getattr(error, 'strerror', None) or error}") from error


def _write(path: Path, data: bytes) -> None:
    _make_folder(path.parent)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _replace(path: Path, data: bytes, temporary: Path) -> None:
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


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The kernel ends the lock with its process, so a kill leaves nothing to repair."""
    if os.name != "posix":
        raise OSError("this system has no POSIX file locks")
    import fcntl

    _make_folder(path.parent)
    deadline = time.monotonic() + _LOCK_SECONDS
    with path.open("ab") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process has held its lock for {_LOCK_SECONDS} s") from None
                time.sleep(0.005)
        yield
