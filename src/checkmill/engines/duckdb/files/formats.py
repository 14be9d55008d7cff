"""What each kind of file supplies, so that folders, partitions and remote files work for all."""

from collections.abc import Sequence
from typing import Protocol

from checkmill.sources.files.datafile import DataFile
from checkmill.syntax.sql import Expr
from checkmill.syntax.types import Column


class Format(Protocol):
    """It is created with all the files of a source, and matches their columns by name."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    def read(self, files: Sequence[DataFile], wanted: Sequence[Column]) -> Expr:
        """As `Reader.read`, for the files of one partition. A column that a file lacks is null there."""
