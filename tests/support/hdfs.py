"""A stand-in for HDFS: PyArrow's local file system, with the two rules of rename in which HDFS differs."""

from pathlib import Path

from pyarrow import fs


class HdfsStandIn:
    def __init__(self, server):
        self._local = fs.LocalFileSystem()

    def __getattr__(self, name):
        return getattr(self._local, name)

    def move(self, source, target):
        if Path(target).is_dir():
            target = f"{target}/{Path(source).name}"
        elif Path(target).exists() and Path(source).exists():  # HDFS refuses, so PyArrow deletes and tries again
            Path(target).unlink(missing_ok=True)
        self._local.move(source, target)
