"""Find the file that a source names."""

import os
from pathlib import Path

from checkmill.errors import DataError, not_built
from checkmill.filesystems import local_path
from checkmill.wording import did_you_mean


def readable_file(text: str) -> Path:
    path = local_path(text)
    try:
        if path.is_dir():
            raise DataError(f"{path} is a folder, and {not_built('reading a folder')}; name one file")
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is a pipe or a device; save its content to a file first")
        path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError):
        raise DataError(_missing(path)) from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
    return path


def _missing(path: Path) -> str:
    if any(character in str(path) for character in "*?[{"):
        return f"there is no file {path}, and {not_built('a glob')}; name one file"
    where = "" if path.is_absolute() else f" in {Path.cwd()}"
    can_list = path.parent.is_dir() and os.access(path.parent, os.R_OK)
    neighbours = [neighbour.name for neighbour in path.parent.iterdir()] if can_list else []
    return f"there is no file {path}{where}{did_you_mean(path.name, neighbours) or '; correct its path'}"
