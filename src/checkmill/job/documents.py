"""Read the job or the settings, and say in which file a fault stands."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from checkmill.errors import ConfigError
from checkmill.job.resolving import Resolver
from checkmill.job.statements import Parser, Statement
from checkmill.job.tree import LARGEST, TOO_LARGE, KeyPath, lookup, normalised, show_path, with_default
from checkmill.wording import did_you_mean

Given = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]

_MOST_UNSET = 50


@dataclass(frozen=True)
class Posted:
    """HOCON that came over the network. It can include nothing, and does not see the environment."""

    content: bytes


class File(NamedTuple):
    """One that was given, with all that it includes."""

    name: str
    statements: Sequence[Statement]
    end: int
    """How many statements it and the files before it have."""


class Document:
    """The job or the settings, from files, from a mapping or from a request."""

    def __init__(self, given: Given | Posted, root: str) -> None:
        self.root, self.name = root, f"the {root} mapping"
        self.files: list[File] = []
        self.unset: dict[str, str] = {}
        """After `resolve`: the fault of each variable that has no value."""
        self._room = LARGEST
        self._mapping = given if isinstance(given, Mapping) else None
        self._is_posted = isinstance(given, Posted)
        self._environment = {} if self._is_posted else dict(os.environ)
        self._variables: Mapping[str, str] = {}
        self._set_by_variables: list[KeyPath] = []
        self._overruled: list[str] = []
        self.parser = Parser(None if self._is_posted else self._read)
        if isinstance(given, Posted):
            self.name = "the body"
            self._add(self.name, self._decoded(self.name, given.content))
        elif not isinstance(given, Mapping):
            names = file_names(given)
            self.name = ", ".join(names)
            self._add_all(names)
        self.statements = [each for file in self.files for each in file.statements]

    @property
    def substituted(self) -> set[str]:
        """The names that stand in `${}`."""
        return {".".join(path) for path in self.parser.substituted}

    def resolve(self, variables: Mapping[str, str]) -> Any:
        """The section under the root key. A variable that is named for a key of it sets that key, if nothing does."""
        self._variables = variables
        if self._mapping is not None:
            return self._completed(self._mapping.get(self.root, self._mapping))
        resolver = self.resolver()
        whole = resolver.value(())
        unset = islice(resolver.unset.items(), _MOST_UNSET)
        self.unset = {name: f"{where}: ${{{name}}} has no value{self._advice(name)}" for name, where in unset}
        if self.root not in whole:
            found = f"it has {', '.join(whole)}" if whole else "it is empty"
            raise ConfigError(f"{self.name}: there is no {self.root} section; {found}")
        return self._completed(whole[self.root])

    def resolver(self, statements: Sequence[Statement] | None = None) -> Resolver:
        """With the variables of the last `resolve`."""
        return Resolver(self.statements if statements is None else statements, self._variables, self._environment)

    def hidden_variables(self) -> list[str]:
        """Those that are substituted or would set a key, and to which the files give another value. After `resolve`."""
        keys = sorted(path for path in self.parser.substituted if path in self._last_files)
        given = {path: self._variables[name] for path in keys if (name := ".".join(path)) in self._variables}
        hidden = [".".join(path) for path, value in given.items() if self.resolver().value(path) != value]
        return list(dict.fromkeys([*hidden, *self._overruled]))

    def is_from_variables(self, path: KeyPath) -> bool:
        """Whether only variables set this key of the section, after `resolve`."""
        return any(path[: len(each)] == each for each in self._set_by_variables)

    def is_variable(self, name: str) -> bool:
        """Whether `${name}` has a value, after `resolve`. A mapping is data, and may well hold the text `${HOME}`."""
        is_in_environment = bool(self.files) and name in self._environment
        return name in self._variables or is_in_environment or tuple(name.split(".")) in self._last_files

    def fault(self, path: KeyPath, message: str) -> str:
        origin = "the variables" if self.is_from_variables(path) else self.file_of((self.root, *path))
        return f"{origin}: {show_path((self.root, *path))}: {message}"

    def file_of(self, path: KeyPath) -> str:
        """The last file that sets the most of this path. Lists do not merge, so the path ends at the first."""
        keys = tuple(takewhile(lambda key: isinstance(key, str), path))
        found = (self._last_files.get(keys[:length]) for length in range(len(keys), 0, -1))
        return next(filter(None, found), self.name)

    @cached_property
    def _last_files(self) -> dict[KeyPath, str]:
        paths = ((each.path, file.name) for file in self.files for each in file.statements)
        return {path[: length + 1]: name for path, name in paths for length in range(len(path))}

    def _completed(self, section: Any) -> Any:
        paths = {name: name.split(".")[1:] for name in self._variables if name.startswith(f"{self.root}.")}
        self._set_by_variables = []
        for name, keys in paths.items():
            section, known = with_default(section, keys, self._variables[name])
            if known < len(keys):
                self._set_by_variables.append(tuple(keys[: known + 1]))
        section = normalised(section, self.name)
        self._overruled = [name for name, keys in paths.items() if lookup(section, *keys) != self._variables[name]]
        return section

    def _advice(self, name: str) -> str:
        remedy = "name it in extra-vars" if self._is_posted else f"pass -e {name}=VALUE, or set it in the environment"
        return did_you_mean(name, [*self._variables, *self._environment]) or f"; {remedy}"

    def _add_all(self, names: Sequence[str]) -> None:
        faults = [] if names else [f"no file is given for {self.root}"]
        for name in names:
            try:
                if (text := self._read(name)) is None:
                    raise ConfigError(f"{name}: there is no such file")
                self._add(name, text)
            except ConfigError as error:
                faults += error.faults
        if faults:
            raise ConfigError(*faults)

    def _add(self, name: str, text: str) -> None:
        statements = self.parser.parse(name, text)
        self.files.append(File(name, statements, len(statements) + (self.files[-1].end if self.files else 0)))

    def _read(self, name: str) -> str | None:
        content = _content(name)
        return None if content is None else self._decoded(name, content)

    def _decoded(self, name: str, content: bytes) -> str:
        self._room -= len(content)
        if self._room < 0:
            raise ConfigError(f"{name}: {TOO_LARGE}")
        return _text(name, content)


def file_names(given: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def read_text(name: str) -> str:
    """Of a file that includes no other."""
    content = _content(name)
    if content is None or len(content) > LARGEST:
        raise ConfigError(f"{name}: {TOO_LARGE if content else 'there is no such file'}")
    return _text(name, content)


def _content(name: str) -> bytes | None:
    """None if there is no such file. It stops just past the limit."""
    try:
        with Path(name).open("rb") as file:
            return file.read(LARGEST + 1)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{name}: it cannot be read: {getattr(error, 'strerror', error)}") from None


def _text(name: str, content: bytes) -> str:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}, line {line}: the file is not UTF-8; save it in that encoding") from None
    # HOCON ends lines only at LF, so a file with bare CRs would be one long comment.
    return text if "\n" in text else text.replace("\r", "\n")
