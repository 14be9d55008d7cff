"""Read, merge and resolve HOCON. No other module knows the parser."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import hocon

from checkmill.config.limits import screened
from checkmill.config.tree import LARGEST, TOO_DEEP, TOO_LARGE, Bare, KeyPath, normalised, show_path
from checkmill.errors import ConfigError
from checkmill.secrets import SECRET_NAME
from checkmill.wording import did_you_mean

_log = logging.getLogger(__name__)

Given = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]

UNSET = "\0unset\0"
"""Stands for a variable with no value, so that the other faults can still be found."""

_SUBSTITUTION = re.compile(r"\$\{\??\s*([^{}\s]{1,200})\s*\}")
_MOST_UNSET = 50
_HARMLESS_SUBSTITUTIONS = 10


@dataclass(frozen=True)
class Posted:
    """HOCON that came over the network. It can include nothing."""

    content: bytes


class Document:
    """The job or the settings, from files, from a mapping or from a request."""

    def __init__(self, given: Given | Posted, root: str) -> None:
        self.root = root
        self.unset: dict[str, str] = {}
        """After `resolve`: the fault of each variable that has no value."""
        self._variables: dict[str, str] = {}
        self._texts: dict[str, str] = {}
        self._absent: list[str] = []
        self._room = LARGEST
        self._resolved = hocon.empty()
        self._files: list[tuple[str, hocon.Config]] = []
        self._mapping = given if isinstance(given, Mapping) else None
        self.name = f"the {root} mapping"
        self._is_posted = isinstance(given, Posted)
        if isinstance(given, Posted):
            self.name = "the body"
            self._files.append((self.name, self._parse(self.name, self._decoded(self.name, given.content))))
        elif not isinstance(given, Mapping):
            names = [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
            self.name = ", ".join(names)
            self._parse_all(names)

    def resolve(self, variables: Mapping[str, str]) -> Any:
        """The section under the root key. A variable's value is data: it is never parsed."""
        if self._mapping is not None:
            return normalised(self._mapping.get(self.root, self._mapping), self.name)
        # The parser holds this dict, and looks in it for whatever is not a key of the files.
        self._variables.clear()
        self._variables.update(variables)
        self.unset = {}
        # With no substitution anywhere, the parser skips resolving and leaves objects in lists unfinished.
        merged = hocon.parse('"" = ${?"no such key"}', env=self._variables, resolve_substitutions=False)
        for _, config in self._files:
            merged = config.with_fallback(merged)
        resolved = self._resolved = self._substituted(merged)
        section = resolved.get_value(self.root)
        if section is None:
            found = f"it has {', '.join(resolved.keys())}" if resolved.keys() else "it is empty"
            raise ConfigError(f"{self.name}: there is no {self.root} section; {found}")
        return normalised(section, self.name, _unwrap)

    def warn_of_hidden(self, given: Mapping[str, str]) -> None:
        """Name each of these variables that a key of the files keeps from being substituted."""
        for name in dict.fromkeys(name for text in self._texts.values() for name in _SUBSTITUTION.findall(text)):
            if name in given and (key := self._resolved.get_value(name)) and _unwrap(key) != given[name]:
                _log.warning("%s: the key '%s' hides the variable of the same name", self._file_of((name,)), name)

    def warn_of_strays(self, sections: Sequence[str]) -> None:
        """Top-level keys are free to be variables. An unused one that is named like a section is a slip."""
        used = {name.partition(".")[0] for text in self._texts.values() for name in _SUBSTITUTION.findall(text)}
        for key in self._resolved:
            is_misspelt_root = key not in ("appConfig", "jobConfig") and did_you_mean(key, [self.root])
            if key not in used and (key in sections or is_misspelt_root):
                _log.warning("%s: '%s' stands outside %s, so it is ignored", self._file_of((key,)), key, self.root)

    def fault(self, path: KeyPath, message: str) -> str:
        return f"{self._file_of((self.root, *path))}: {show_path((self.root, *path))}: {message}"

    def _file_of(self, path: KeyPath) -> str:
        """The last file that sets the most of this path. Lists do not merge, so the path ends at the first."""
        keys = [str(key) for key in path[: next((n for n, key in enumerate(path) if isinstance(key, int)), None)]]
        for length in range(len(keys), 0, -1):
            for name, config in reversed(self._files):
                if config.has(".".join(keys[:length])):
                    return name
        return self.name

    def _parse_all(self, names: Sequence[str]) -> None:
        faults = [] if names else [f"no file is given for {self.root}"]
        for name in names:
            try:
                self._files.append((name, self._parse(name, self._read(name))))
            except FileNotFoundError:
                faults.append(f"{name}: there is no such file")
            except ConfigError as error:
                faults += error.faults
        if faults:
            raise ConfigError(*faults)
        found = {Path(name).with_suffix("") for name in self._texts}
        for stem in dict.fromkeys(Path(name).with_suffix("") for name in self._absent):
            if stem not in found:
                _log.warning("%s: the included file %s does not exist, and is left out", self.name, stem)

    def _parse(self, name: str, text: str) -> hocon.Config:
        try:
            return hocon.parse(
                text,
                base_dir=str(Path(name).absolute().parent),
                env=self._variables,
                read_file=_refuse_include if self._is_posted else self._read,
                package_resolver=_refuse_include if self._is_posted else None,
                resolve_substitutions=False,
            )
        except hocon.ParseError as error:
            raise ConfigError(self._syntax_fault(name, error)) from None
        except (hocon.ResolveError, hocon.ConfigError) as error:
            raise ConfigError(f"{name}: {error}") from None

    def _read(self, name: str) -> str:
        try:
            with Path(name).open("rb") as file:
                content = file.read(self._room + 1)
        except FileNotFoundError:
            self._absent.append(name)
            raise
        except (OSError, ValueError) as error:
            raise ConfigError(f"{name}: it cannot be read: {getattr(error, 'strerror', error)}") from None
        return self._decoded(name, content)

    def _decoded(self, name: str, content: bytes) -> str:
        self._room -= len(content)
        if self._room < 0:
            raise ConfigError(f"{name}: {TOO_LARGE}")
        try:
            # HOCON ends lines only at LF, so a file with bare CRs would be one long comment.
            text = (content if b"\n" in content else content.replace(b"\r", b"\n")).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{name}, line {line}: the file is not UTF-8; save it in that encoding") from None
        self._texts[name] = screened(text, name)
        return self._texts[name]

    def _syntax_fault(self, name: str, error: hocon.ParseError) -> str:
        if "nested too deeply" in str(error):
            return f"{name}: {TOO_DEEP}"
        # The parser does not say whether the fault is in this file or in one that it includes.
        for candidate, text in reversed(self._texts.items()) if len(self._texts) > 1 else ():
            try:
                hocon.parse(text, read_file=lambda _: "", resolve_substitutions=False)
            except hocon.ParseError as own:
                if (str(own), own.line) == (str(error), error.line):
                    name = candidate
                    break
            except (hocon.ResolveError, hocon.ConfigError):
                continue
        line = "".join(self._texts[name].split("\n")[error.line - 1 : error.line])
        if SECRET_NAME.search(line) or "://" in line:  # the parser's message may quote the value
            return f"{name}, line {error.line}: bad syntax; put a value that has special characters in double quotes"
        return f"{name}, line {error.line}, column {error.col}: {error}"

    def _substituted(self, merged: hocon.Config) -> hocon.Config:
        substitutions = sum(text.count("${") for text in self._texts.values())
        while True:
            try:
                with _expansion_limit(self.name, substitutions, LARGEST - self._room):
                    return merged.resolve()
            except RecursionError:
                raise ConfigError(f"{self.name}: {TOO_DEEP}") from None
            except hocon.ResolveError as error:
                where = f"{self._file_with(error.path)}, line {error.line}"
                if not str(error).startswith("could not resolve") or error.path in self._variables:
                    raise ConfigError(*self.unset.values(), f"{where}: {error}") from None
                remedy = f"; pass -e {error.path}=VALUE, or set it in the environment"
                hint = did_you_mean(error.path, self._variables) or (
                    "; name it in extra-vars" if self._is_posted else remedy
                )
                self.unset[error.path] = f"{where}: ${{{error.path}}} has no value{hint}"
                self._variables[error.path] = UNSET
                if len(self.unset) > _MOST_UNSET:
                    raise ConfigError(*self.unset.values()) from None

    def _file_with(self, variable: str) -> str:
        return next((name for name, text in self._texts.items() if variable in _SUBSTITUTION.findall(text)), self.name)


def _refuse_include(*_: object) -> NoReturn:
    raise ConfigError("the body: an include cannot be followed here; put the included text in its place")


def _unwrap(value: object) -> object:
    if isinstance(value, hocon.HoconObject):
        return {key: item for key, item in value.fields.items() if not hocon.is_null(item)}
    if isinstance(value, hocon.HoconArray):
        return value.items
    assert isinstance(value, hocon.HoconScalar)
    if value.value_type == "null":
        return None
    return value.raw if value.value_type == "string" else Bare(value.raw)


@contextmanager
def _expansion_limit(name: str, substitutions: int, characters: int) -> Iterator[None]:
    """Stop substitutions that double a value again and again, before they fill the memory.

    The parser has no such limit and no hook for one, so its calls are watched as a profiler would.
    """
    steps = 1_000_000 + 20 * characters

    def watch(frame: FrameType, event: str, returned: Any) -> None:
        nonlocal steps
        steps -= 1
        size = 0
        if isinstance(returned, hocon.HoconScalar):
            size = len(returned.raw)
        elif isinstance(returned, hocon.HoconArray):
            size = 2 * len(returned.items)
        if steps < 0 or size > LARGEST:
            raise ConfigError(f"{name}: with its substitutions, {TOO_LARGE}")

    if substitutions < _HARMLESS_SUBSTITUTIONS or sys.getprofile():
        yield
        return
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)
