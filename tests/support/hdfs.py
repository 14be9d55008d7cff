"""A stand-in for HDFS: PyArrow's local file system, with HDFS's rules of rename and its binding's way with errors."""

import errno
from pathlib import Path

from pyarrow import fs

_JAVA_ERROR = 255


class HdfsStandIn:
    """While `fails(method, path)` is true, a call fails as it does when the name node cannot be reached."""

    def __init__(self, server, fails=lambda method, path: False):
        self._local, self._fails = fs.LocalFileSystem(), fails

    def __getattr__(self, name):
        def call(path, *arguments, **options):
            self._reach(name, path)
            return getattr(self._local, name)(path, *arguments, **options)

        return call

    def get_file_info(self, wanted):
        """Whatever goes wrong with one path reads as "not found", and so does a listing that allows for that."""
        if isinstance(wanted, str):
            try:
                self._reach("stat", wanted)
                return self._local.get_file_info(wanted)
            except OSError:
                return fs.FileInfo(wanted, fs.FileType.NotFound)
        kind = self.get_file_info(wanted.base_dir).type
        if kind == fs.FileType.File:
            raise OSError(
                f"GetFileInfo expects base_dir of selector to be a directory, but '{wanted.base_dir}' is a file"
            )
        try:
            self._reach("list", wanted.base_dir)
            if not Path(wanted.base_dir).exists():
                raise FileNotFoundError(errno.ENOENT, "HDFS list directory failed")
            if Path(wanted.base_dir).is_file():  # Hadoop lists a file as itself
                return [self._local.get_file_info(wanted.base_dir)]
            return self._local.get_file_info(wanted)
        except OSError:
            if wanted.allow_not_found and kind == fs.FileType.NotFound:
                return []
            raise

    def move(self, source, target):
        self._reach("move", target)
        if Path(target).is_dir():
            target = f"{target}/{Path(source).name}"
        elif Path(target).exists() and Path(source).exists():  # HDFS refuses, so PyArrow deletes and tries again
            Path(target).unlink(missing_ok=True)
        self._local.move(source, target)
        self._reach("answer to move", target)

    def _reach(self, method, path):
        if self._fails(method, path):
            raise OSError(_JAVA_ERROR, f"HDFS {method} failed. Detail: [errno 255] Unknown error 255")
