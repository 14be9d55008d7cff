"""A private folder with the state and the spool. Replacing one file moves offsets and records on together."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from checkmill.errors import CheckmillError
from checkmill.scratch import ScratchFolder
from checkmill.streaming.state import State

_STATE = TypeAdapter(State)
_START_AFRESH = "Restore it, or delete the folder to start afresh"


class Checkpoint:
    def __init__(self, folder: Path, fresh: State, *, is_kept: bool) -> None:
        """`folder` is locked and private. Whatever a kill left there and the state does not name is removed."""
        self.folder, self.is_kept = folder, is_kept
        self.spool, self.scratch, self._file = folder / "spool", folder / "scratch", folder / "state.json"
        with _explained(self.folder):
            self._written = self._file.read_bytes() if self._file.exists() else None
            self.state = fresh if self._written is None else self._parsed(self._written)
            shutil.rmtree(self.scratch, ignore_errors=True)
            for inner in (self.spool, self.scratch):
                inner.mkdir(0o700, exist_ok=True)
            self._spooled = {path.name for path in self.spool.iterdir()}
            if lost := sorted(self.state.files() - self._spooled):
                raise CheckmillError(f"The checkpoint {folder} has lost its file spool/{lost[0]}. {_START_AFRESH}.")
            self._remove_unnamed()

    def new_file(self) -> Path:
        """In the spool. It lasts only if the next commit names it."""
        self._spooled.add(name := f"{uuid4().hex}.parquet")
        return self._private(self.spool / name)

    def scratch_file(self, name: str) -> Path:
        return self._private(self.scratch / name)

    def commit(self) -> None:
        with _explained(self.folder):
            if self.is_kept and (content := _STATE.dump_json(self.state, by_alias=True)) != self._written:
                if fresh := self.state.files() - self._durable:
                    for name in fresh:
                        _flush(self.spool / name)
                    _flush(self.spool)
                draft = self._private(self._file.with_suffix(".draft"))
                draft.write_bytes(content)
                _flush(draft)
                draft.replace(self._file)
                _flush(self.folder)
                self._written = content
            self._remove_unnamed()

    def _private(self, file: Path) -> Path:
        with _explained(self.folder):
            file.touch(0o600)
        return file

    def _remove_unnamed(self) -> None:
        self._durable = self.state.files()
        for name in self._spooled - self._durable:
            (self.spool / name).unlink(missing_ok=True)
        self._spooled = set(self._durable)

    def _parsed(self, content: bytes) -> State:
        try:
            return _STATE.validate_json(content)
        except ValidationError:
            raise CheckmillError(f"{self._file} is damaged, or is from a later release. {_START_AFRESH}.") from None


@contextmanager
def open_checkpoint(root: Path | None, temporary: str | None, job_id: str, fresh: State) -> Iterator[Checkpoint]:
    """One settings file serves many jobs, so each has a folder in `root`. With no root, nothing is kept."""
    with ExitStack() as stack:
        parent = root or Path(temporary or tempfile.gettempdir())
        with _explained(parent):
            for each in (*reversed(parent.parents), parent):
                each.mkdir(0o700, exist_ok=True)
            if root:
                folder = root / f"job-{job_id}"
                folder.mkdir(0o700, exist_ok=True)
                folder.chmod(0o700)
                _flush(root)
                try:  # The kernel ends the lock with its process, so a kill leaves nothing to repair.
                    stack.enter_context(FileLock(folder / "lock", timeout=0, mode=0o600, fallback_to_soft=False))
                except Timeout:
                    raise CheckmillError(
                        f"Another process is streaming this job with the checkpoint {folder}."
                    ) from None
            else:
                folder = stack.enter_context(closing(ScratchFolder(str(parent)))).path
        yield Checkpoint(folder.absolute(), fresh, is_kept=bool(root))


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CheckmillError(f"The stream's progress cannot be kept in {folder}: {error.strerror or error}.") from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
