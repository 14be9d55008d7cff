"""Which names below a folder a glob matches. The syntax is Hadoop's, with `**` for any number of folders."""

import re
from collections.abc import Iterable
from contextlib import suppress

from checkmill.errors import DataError
from checkmill.filesystems import place_of

SPECIAL = re.compile(r"[*?\[{]")

_MOST_ALTERNATIVES = 10_000
# As in Spark, `_day=1` is a partition. The endings mark an unfinished copy to HDFS, and a folder on S3.
_HIDDEN = re.compile(r"(?<![^/])(?=\.|_[^/=]*(?![^/])|[^/]*(?:\._COPYING_|_\$folder\$)(?![^/]))")


class Glob:
    """A folder that matches stands for the files in it, so the empty glob matches all that are not hidden."""

    def __init__(self, pattern: str) -> None:
        self._files = self._folders = re.compile(r"(?s)(?!(.*/)?\.)")
        if pattern:
            paths = [[*map(_part, filter(None, text.split("/"))), "**"] for text in alternatives(pattern)]
            self._files = _compiled(paths)
            self._folders = _compiled(parts[: n + 1] for parts in paths for n in range(len(parts)))

    def keeps(self, name: str, is_folder: bool) -> bool:
        """No wildcard matches a leading dot, so every hidden name is given one."""
        return bool((self._folders if is_folder else self._files).match(_HIDDEN.sub(".", name) + "/"))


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
    import bracex

    # Unlike a shell, Hadoop takes `{a}` for `a`, and `$` for itself.
    escaped = re.sub(r"[\\$]", r"\\\g<0>", re.sub(r"\{([^{},]*)\}", r"\1", pattern.replace("[^", "[!")))
    try:
        return [each[1:] for each in bracex.expand(f"/{escaped}", limit=_MOST_ALTERNATIVES)]
    except bracex.ExpansionLimitException:
        raise DataError(f"the braces of the glob stand for more than {_MOST_ALTERNATIVES:,} paths") from None


def _part(text: str) -> str:
    """One that starts as hidden names do may match them."""
    return {".": ".", "_": "{.,}"}.get(text[0], "") + re.sub(r"[\\{}]", r"\\\g<0>", text)


def _compiled(paths: Iterable[list[str]]) -> re.Pattern[str]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.FORCEUNIX
    return re.compile("|".join(glob.translate(list(map("/".join, paths)), flags=flags, limit=0)[0]))
