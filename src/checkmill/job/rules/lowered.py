"""The job that rules are lowered to, as it grows. It remembers where each of its parts was written."""

import glob
import os
import re
from collections.abc import Mapping
from typing import Any

from checkmill.filesystems import scheme_of
from checkmill.frozen import frozen
from checkmill.job.rules.nodes import Node
from checkmill.job.rules.variables import Substitution
from checkmill.job.tree import KeyPath, scalar_text, show_path


@frozen
class From:
    """A value of an entry that was written elsewhere than under the same key."""

    value: Any
    path: KeyPath


class Lowered:
    def __init__(self, root: Node, substitution: Substitution, folder: str) -> None:
        self._root, self._substitution, self._folder = root, substitution, folder
        self.tree: dict[str, Any] = {}
        self.entries: dict[tuple[str, str], KeyPath] = {}
        """By family and id, where in the rules each comes from."""
        self.faults: list[tuple[KeyPath, str]] = []
        self._places: dict[KeyPath, KeyPath] = {}

    def add(self, family: str, section: str, entry: Mapping[str, Any], origin: KeyPath) -> None:
        """`section` is like `sources.file`. Keys that are None are left out."""
        *outer, last = section.split(".")
        parent = self.tree
        for key in outer:
            parent = parent.setdefault(key, {})
        entries = parent.setdefault(last, [])
        entries.append(self._placed(entry, (*outer, last, len(entries)), origin))
        self.entries.setdefault((family, entries[-1]["id"]), origin)

    def set(self, keys: Mapping[str, Any]) -> None:
        """Keys at the top of the job."""
        self.tree |= self._placed(keys, (), ())

    def written_at(self, path: KeyPath) -> KeyPath:
        """The place in the rules of this place in the job."""
        known = next(length for length in range(len(path), -1, -1) if not length or path[:length] in self._places)
        start = self._places.get(path[:known], ())
        whole = (*start, *path[known:])
        is_in_a_rule = start[2:3] in (("rules",), ("key",))  # whose entries have keys that the user never sees
        return whole[: max(len(start), len(self._root.along(whole)) - 1)] if is_in_a_rule else whole

    def place_of(self, path: KeyPath) -> str:
        """Such as `on line 12`."""
        line = self._root.along(path)[-1].line
        return f"on line {line}" if line else f"at {show_path(path)}"

    def plain(self, path: KeyPath) -> Any:
        """What stands at this place in the rules, or None."""
        nodes = self._root.along(path)
        return nodes[-1].plain() if len(nodes) > len(path) else None

    def written(self, path: KeyPath) -> str | None:
        """The text at this place in the rules, with its variables unsubstituted."""
        nodes = self._root.along(path)
        text = nodes[-1].value
        return nodes[-1].written or text if len(nodes) > len(path) and isinstance(text, str) else None

    def sql(self, path: KeyPath, *, is_spark: bool = True) -> From:
        """The SQL at this place in the rules, if there is any."""
        try:
            text = self.written(path)
            return From(text and self._substitution.in_sql(text, is_spark=is_spark), path)
        except ValueError as error:
            self.faults.append((path, str(error)))
            return From(None, path)

    def url(self, path: KeyPath) -> str:
        return self._substitution.in_url(self.written(path) or "")

    def path(self, given: Any, *, may_be_glob: bool = False) -> Any:
        """One that is relative to the rules file, as seen from the working folder."""
        if not isinstance(given, str) or not given or scheme_of(given):
            return given
        folder = glob.escape(self._folder) if may_be_glob and re.search("[*?]", given) else self._folder
        return os.path.join(folder, os.path.expanduser(given))  # noqa: PTH111, PTH118  # a last / must stay

    def _placed(self, value: Any, place: KeyPath, origin: KeyPath | None = None) -> Any:
        if isinstance(value, From):
            value, origin = value.value, value.path
        if origin is not None:
            self._places[place] = origin
        if isinstance(value, Mapping):
            items = ((key, self._placed(each, (*place, key))) for key, each in value.items())
            return {key: each for key, each in items if each is not None}
        if isinstance(value, list | tuple):
            return [self._placed(each, (*place, index)) for index, each in enumerate(value)]
        return scalar_text(value)
