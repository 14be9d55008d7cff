"""Which names below a folder a glob matches. The syntax is Hadoop's, with `**` for any number of folders."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

from checkmill.errors import DataError
from checkmill.filesystems import place_of

SPECIAL = re.compile(r"[*?\[{]")

_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_ALTERNATIVES = 10_000
_ANY_DEPTH = "**"

_Remainders = frozenset[tuple[str, ...]]
"""For each way to match a name so far, the parts of the pattern that are still to come."""


class Glob:
    """A folder that matches stands for the files in it, so the empty glob matches all that are not hidden."""

    def __init__(self, pattern: str) -> None:
        patterns = (text.replace("[^", "[!").split("/") for text in alternatives(pattern))
        self._folders = {"": _with_skips({(*filter(None, parts), _ANY_DEPTH) for parts in patterns})}

    def keeps(self, name: str, is_folder: bool) -> bool:
        return bool(self._in_folder(name)) if is_folder else () in self._after(name)

    def _in_folder(self, name: str) -> _Remainders:
        if name not in self._folders:
            self._folders[name] = self._after(name)
        return self._folders[name]

    def _after(self, name: str) -> _Remainders:
        folder, _, last = name.rpartition("/")
        matching = (parts for parts in self._in_folder(folder) if parts and _matches(last, parts[0]))
        return _with_skips({parts if parts[0] == _ANY_DEPTH else parts[1:] for parts in matching})


def names_file(path: str, file: str) -> bool:
    """Whether a source's path, be it a file, a folder or a glob, stands for this file too. Neither need exist."""
    place, special = place_of(file), SPECIAL.search(path)
    readings = [(path, "")]
    if special:
        cut = path.rfind("/", 0, special.start()) + 1
        readings.append((path[:cut], path[cut:].lower()))
    for folder, pattern in readings:
        start = place_of(folder).rstrip("/") + "/"
        with suppress(DataError):  # such a glob reads nothing
            if place.startswith(start) and Glob(pattern).keeps(place.removeprefix(start), False):
                return True
    return place == place_of(path)


def alternatives(pattern: str) -> list[str]:
    """The patterns that one with braces stands for."""
    found = list(islice(_expanded(pattern), _MOST_ALTERNATIVES + 1))
    if len(found) > _MOST_ALTERNATIVES:
        raise DataError(f"the braces of the glob stand for more than {_MOST_ALTERNATIVES:,} paths")
    return found


def _expanded(pattern: str) -> Iterator[str]:
    if not (braces := _INNERMOST_BRACES.search(pattern)):
        yield pattern
        return
    for choice in braces[1].split(","):
        yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])


def _with_skips(remainders: set[tuple[str, ...]]) -> _Remainders:
    """`**` may stand for no folder at all."""
    for parts in list(remainders):
        while parts and parts[0] == _ANY_DEPTH:
            remainders.add(parts := parts[1:])
    return frozenset(remainders)


def _matches(name: str, part: str) -> bool:
    return (not _is_hidden(name) or part.startswith(("_", "."))) and fnmatchcase(name, part)


def _is_hidden(name: str) -> bool:
    """As in Spark, `_day=1` is a partition. The endings mark an unfinished copy to HDFS, and a folder on S3."""
    return name[:1] == "." or (name[:1] == "_" and "=" not in name) or name.endswith(("._COPYING_", "_$folder$"))
