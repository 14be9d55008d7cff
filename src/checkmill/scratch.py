"""Temporary folders, which hold clear copies of the data. Each is private, and locked for as long as its run lives.

DuckDB spills without notice, so every run locks one from its start, and importing `filelock` would cost each 10 ms.
"""

import logging
import os
import shutil
import stat
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_log = logging.getLogger(__name__)

_PREFIX, _LOCK = "checkmill-run-", "checkmill.lock"


class ScratchFolder:
    """It goes on `close`, or else when the process ends. After a kill, the next run removes it."""

    def __init__(self, parent: str | None = None) -> None:
        """In `parent`, or in the system's temporary folder. Raises `OSError`."""
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        remove_abandoned(parent)
        root = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
        self.path = root / "data"
        self._release = weakref.finalize(self, _release, root, _locked(root), os.getpid())
        self.path.mkdir(0o700)

    def close(self) -> None:
        self._release()


def remove_abandoned(parent: str | None) -> None:
    """Remove the folders of this user's dead runs. What cannot be shown to be one is left alone."""
    if sys.platform == "win32":
        return
    with suppress(OSError):
        for folder in Path(parent or tempfile.gettempdir()).glob(f"{_PREFIX}????????"):
            with suppress(OSError):
                status = folder.lstat()
                if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                    with (folder / _LOCK).open("r+b") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while its run lives
                    _log.info("Removing %s, which a dead run left", folder)
                    _remove(folder)


def _locked(root: Path) -> int | None:
    """The kernel ends the lock with its process. The file gets its name last, so none sees it unlocked before then."""
    if sys.platform == "win32":
        return None
    descriptor, draft = tempfile.mkstemp(dir=root)
    with suppress(OSError):  # a file system without locks: the folder is then never taken for a dead run's
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        Path(draft).rename(root / _LOCK)
    return descriptor


def _release(root: Path, lock: int | None, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        _remove(root)
    if lock is not None:
        os.close(lock)


def _remove(root: Path) -> None:
    """The lock goes last, so that the next run can finish what a kill cuts short."""
    shutil.rmtree(root / "data", ignore_errors=True)
    if not (root / "data").exists():
        shutil.rmtree(root, ignore_errors=True)
