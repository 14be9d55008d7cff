"""Temporary folders, which hold clear copies of the data. Each is private, and locked for as long as its run lives.

DuckDB spills without notice, so every run locks one from its start, and importing `filelock` would cost each 10 ms.
"""

import logging
import os
import re
import shutil
import stat
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_log = logging.getLogger(__name__)

_PREFIX, _LOCK = "checkmill-run-", "checkmill.lock"
_NAME = re.compile(rf"{_PREFIX}\w{{8}}")
# The first release's folders have no lock. They are known by their names and by what they hold.
_UNLOCKED_NAME = re.compile(r"checkmill-[a-z0-9_]{8}")
_UNLOCKED_ENTRY = re.compile(
    r"[0-9a-f]{32}(/\d+.*)?|spill(/duckdb_temp.*)?|spool(/[0-9a-f]{32}\.parquet)?|scratch(/(checkmill-|-?\d).*)?"
)
_UNLOCKED_IDLE_SECONDS = 24 * 3600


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
        for folder in Path(parent or tempfile.gettempdir()).glob("checkmill-*"):
            with suppress(OSError):
                status = folder.lstat()
                if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and _is_abandoned(folder, status):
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


def _is_abandoned(folder: Path, status: os.stat_result) -> bool:
    if _NAME.fullmatch(folder.name):
        with (folder / _LOCK).open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while its run lives
        return True
    if not _UNLOCKED_NAME.fullmatch(folder.name) or stat.S_IMODE(status.st_mode) != 0o700:
        return False
    changed = [status.st_mtime]
    for entry in folder.rglob("*"):
        if not _UNLOCKED_ENTRY.fullmatch(entry.relative_to(folder).as_posix()):
            return False
        changed.append(entry.lstat().st_mtime)
    idle = time.time() - max(changed)
    return len(changed) > 1 and idle > _UNLOCKED_IDLE_SECONDS and not _has_engine_older_than(idle)


def _has_engine_older_than(seconds: float) -> bool:
    """Whether Linux lists such a process with DuckDB in it, since an idle stream may write nothing for days."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            started = int((process / "stat").read_bytes().rpartition(b")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
            uptime = float(Path("/proc/uptime").read_text().split()[0])
            if uptime - started > seconds and b"duckdb" in (process / "maps").read_bytes():
                return True
    return False
