"""Find the files that a source names: one file, a folder or a glob, on any file system."""

import os
from dataclasses import field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from checkmill.errors import DataError
from checkmill.filesystems import FileInfo, Folder, FolderError, is_remote, local_path, open_folder
from checkmill.filesystems.local import LocalFolder
from checkmill.filesystems.partitions import Partition, masked_folders, partition_of
from checkmill.frozen import frozen
from checkmill.model import as_mapping
from checkmill.sources.files.entry import FileSource
from checkmill.sources.files.globs import SPECIAL, Glob, alternatives
from checkmill.wording import did_you_mean

_BASE_PATH, _NAME_FILTER = "basepath", "pathglobfilter"


@frozen
class FoundFile:
    name: str
    """Its path, or its URL if it is remote."""
    partition: Partition
    is_remote: bool
    info: FileInfo
    folder: Folder = field(compare=False, repr=False)
    """What `info` is relative to."""
    masked_name: str = ""
    """In place of a name that holds a value of a sensitive column. No two files have the same."""

    @property
    def shown(self) -> str:
        return self.masked_name or self.name


def find_files(source: FileSource) -> list[FoundFile]:
    """In the order of their names, and at least one."""
    if files := list_files(source):
        return files
    path = _plain(source.path)
    if _options(source).get(_NAME_FILTER) and _matching(path):
        raise DataError(f"the option pathGlobFilter leaves out every file of {path}")
    raise DataError(_missing(path))


def list_files(source: FileSource) -> list[FoundFile]:
    """As `find_files`, but there may be none. No file is opened."""
    options = _options(source)
    try:
        open_folder(source.path)  # refuses a URL that holds a secret, before any message shows it
        files = sorted(_matching(_plain(source.path)), key=lambda file: file.name)
    except FolderError as error:
        raise DataError(masked_folders(str(error), source.sensitive_columns)) from None
    if source.sensitive_columns:
        files = [_masked(file, number, source) for number, file in enumerate(files, 1)]
    if pattern := options.get(_NAME_FILTER):
        choices = alternatives(pattern)
        files = [file for file in files if any(fnmatchcase(file.name.rpartition("/")[2], each) for each in choices)]
    if base := options.get(_BASE_PATH):
        files = [replace(file, partition=partition_of(_below(_plain(base), file))) for file in files]
    return files


def other_options(source: FileSource) -> tuple[str, ...]:
    """Those that are not about finding files."""
    return tuple(each for each in source.options if each.partition("=")[0].strip().lower() not in _options(source))


def _options(source: FileSource) -> dict[str, str]:
    given = {key.lower(): value.strip() for key, value in as_mapping(source.options).items()}
    return {key: given[key] for key in (_BASE_PATH, _NAME_FILTER) if key in given}


def _masked(file: FoundFile, number: int, source: FileSource) -> FoundFile:
    name = masked_folders(file.name, source.sensitive_columns)
    return file if name == file.name else replace(file, masked_name=f"{name} (file {number})")


def _plain(path: str) -> str:
    return path if is_remote(path) else local_path(path).as_posix()


def _matching(path: str) -> list[FoundFile]:
    """A file or folder of exactly this name comes before a glob."""
    remote, folder = is_remote(path), _open(path)
    itself = None if path.endswith("/") else folder.info("")
    alone = [FoundFile(path, (), remote, itself, folder)] if itself else []
    if itself and itself.size:  # on S3, an empty object may stand for a folder
        return alone
    if files := _inside(path.rstrip("/") + "/", folder, "", remote) or alone:
        return files
    if not (special := SPECIAL.search(path)):
        return []
    base = path[: path.rfind("/", 0, special.start()) + 1]
    return _inside(base, _open(base), path.removeprefix(base), remote)


def _open(path: str) -> Folder:
    return open_folder(path) if is_remote(path) else LocalFolder(Path(path))


def _inside(base: str, folder: Folder, pattern: str, remote: bool) -> list[FoundFile]:
    files = folder.walk(Glob(pattern).keeps, SPECIAL.split(pattern)[0])
    return [FoundFile(base + info.name, partition_of(info.name), remote, info, folder) for info in files]


def _below(base: str, file: FoundFile) -> str:
    base, name = (text if is_remote(text) else Path(text).absolute().as_posix() for text in (base, file.name))
    if not name.startswith(start := base.rstrip("/") + "/"):
        raise DataError(f"{file.shown} does not lie in the folder that the option basePath names")
    return name.removeprefix(start)


def _missing(text: str) -> str:
    path = Path(text)
    where = "" if is_remote(text) or path.is_absolute() else f" in {Path.cwd()}"
    if not is_remote(text) and path.is_dir():
        return f"the folder {text}{where} holds no file, other than any whose names start with _ or ."
    if SPECIAL.search(text):
        return f"no file matches {text}{where}; correct its path"
    if is_remote(text):
        return f"there is no file {text}, and no folder of that name that holds data; correct its path"
    can_list = path.parent.is_dir() and os.access(path.parent, os.R_OK)
    neighbours = [neighbour.name for neighbour in path.parent.iterdir()] if can_list else []
    return f"there is no file {text}{where}{did_you_mean(path.name, neighbours) or '; correct its path'}"
