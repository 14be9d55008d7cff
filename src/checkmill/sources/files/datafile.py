"""One file of a source."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataFile:
    name: str
    """Its path or URL, for messages."""
    path: Path
    """A local file with its content, unpacked if it was compressed."""
