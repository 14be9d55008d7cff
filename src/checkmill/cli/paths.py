"""Which jobs the paths of a command line stand for."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from checkmill.errors import ConfigError
from checkmill.frozen import frozen
from checkmill.job.statements import Parser
from checkmill.job.tree import LARGEST
from checkmill.wording import did_you_mean

_RULES, _HOCON, _JSON = (".yml", ".yaml"), (".conf", ".hocon"), ".json"
_JOB_KEYS = ("jobConfig", "tables")
_JOB_KEY = re.compile(rf'"({"|".join(_JOB_KEYS)})"\s*:')
_INNER_KEY = re.compile(r'"(rules|key|jobId)"\s*:')
_COMMENTS_FIRST = re.compile(r"\A(?:\s|#.*|//.*)*")


@frozen
class _Outline:
    """Of a HOCON file. Other files are named by their real paths."""

    sections: set[str]
    includes: set[str]
    id_file: str | None
    """The one that sets its job's id."""

    @property
    def is_settings(self) -> bool:
        return "appConfig" in self.sections and "jobConfig" not in self.sections


def job_files_in(paths: Sequence[str], settings_files: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The files, each once and in order, and by folder the fault of each that gives none or cannot be listed.

    A file that could be a broken job is taken for one, so that no slip can make its checks vanish.
    """
    faults: dict[str, str] = {}
    listed = {path: list(_candidates(path, faults, set())) for path in paths if os.path.isdir(path)}  # noqa: PTH112
    settings = {os.path.realpath(name) for name in settings_files}
    others = _no_jobs([*(name for own in listed.values() for name in own), *settings_files]) if listed else set()
    found: dict[str, str] = {}
    for path in paths:
        if path in listed:
            own = [name for name in listed[path] if os.path.realpath(name) not in others]
            if not own:
                faults.setdefault(path, f"{path}: the folder has no rules file (.yml) and no job file (.conf)")
        else:  # as in `run *.conf -a application.conf`
            own = [] if paths[1:] and os.path.realpath(path) in settings and _outline(path).is_settings else [path]
        for name in own:
            found.setdefault(os.path.realpath(name), name)
    return list(found.values()), faults


def _candidates(folder: str, faults: dict[str, str], visited: set[str]) -> Iterator[str]:
    visited.add(os.path.realpath(folder))
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        faults[folder] = f"{folder}: the folder cannot be read: {error.strerror}"
        return
    for entry in (each for each in entries if not each.name.startswith(".")):
        name, path = entry.name.lower(), str(Path(entry.path))
        if os.path.isdir(path):  # noqa: PTH112 (this one never raises)
            if os.path.realpath(path) not in visited:
                yield from _candidates(path, faults, visited)
        elif name.endswith((*_RULES, *_HOCON)) or (name.endswith(_JSON) and _may_be_a_job(path)):
            yield path


def _may_be_a_job(json_file: str) -> bool:
    """Most JSON files are data, which may have a record on each line."""
    if (text := _text_of(json_file)) is None:
        return True
    text = _COMMENTS_FIRST.sub("", text.replace("\0", "").lstrip("\ufffd"))  # as UTF-16 reads
    if not text.startswith("{") or not (_JOB_KEY.search(text) or _INNER_KEY.search(text)):
        return False
    try:
        first, _ = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return bool(_JOB_KEY.search(text))
    return any(_may_be_a_section(key, value) for key, value in first.items())


def _may_be_a_section(key: str, value: object) -> bool:
    """A misspelt key or a list in place of an object is a slip only if it holds what a job's section would."""
    if key in _JOB_KEYS and isinstance(value, dict):
        return True
    return bool(did_you_mean(key, _JOB_KEYS) and _INNER_KEY.search(json.dumps(value)))


def _no_jobs(names: Sequence[str]) -> set[str]:
    """The real paths of settings, and of files that others include, unless such a file has a job id to itself."""
    outlines = {os.path.realpath(name): _outline(name) for name in names if not name.lower().endswith(_RULES)}
    found = {path for path, outline in outlines.items() if outline.is_settings}
    for outline in outlines.values():
        for path in outline.includes & outlines.keys():
            if outlines[path].id_file in (None, outline.id_file):
                found.add(path)
    return found


def _outline(name: str) -> _Outline:
    includes: set[str] = set()

    def include(path: str) -> str | None:
        includes.add(os.path.realpath(path))
        return _text_of(path)

    statements = []
    with suppress(ConfigError, ValueError):  # which loading it tells
        statements = Parser(include).parse(name, _text_of(name) or "")
    id_files = [os.path.realpath(each.file) for each in statements if each.path == ("jobConfig", "jobId")]
    includes.discard(os.path.realpath(name))
    return _Outline(
        {each.path[0] for each in statements}, includes if statements else set(), next(reversed(id_files), None)
    )


def _text_of(name: str) -> str | None:
    try:
        with Path(name).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(LARGEST)
    except OSError:
        return None
