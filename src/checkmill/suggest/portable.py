"""Describe a source so that its rules file can be shared and moved: with no secret, and no absolute path."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from checkmill.databases.connection import DatabaseConnection
from checkmill.entries.sources import FILE_KINDS
from checkmill.filesystems import is_remote, local_path
from checkmill.secrets import SECRET_NAME
from checkmill.suggest.hocon import Verbatim
from checkmill.suggest.probe import Tree
from checkmill.suggest.subjects import with_full_scheme
from checkmill.syntax.addresses import parse_sqlalchemy_url


class Portable:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        """`folder` is the one that the rules files will be in."""
        self._folder = folder
        self._environment = {name: with_full_scheme(value) for name, value in environment.items()}
        self.to_set: dict[str, str] = {}
        """The variables that the user has to set, each with its value or words for that."""

    def file(self, entry: Tree) -> Tree:
        """Without the keys that a rules file implies."""
        written = {"path": None} | entry | {"path": self._path(entry["path"])} | self.options(entry)
        extension = Path(entry["path"]).suffix[1:]
        if extension != "tsv" and FILE_KINDS.get(extension) == entry["kind"]:
            del written["kind"]
        return {key: value for key, value in written.items() if (key, value) != ("header", True)}

    def options(self, entry: Tree) -> Tree:
        return {"options": self._pairs(entry["options"], "", "the option")} if entry.get("options") else {}

    def url(self, connection: DatabaseConnection) -> Verbatim:
        """For one that was given as a URL alone."""
        if file := _file_of(connection):
            url = f"sqlite:///{file}"
            return self._variable(f"{connection.id}_url", url, url)
        return self._variable(f"{connection.id}_url", connection.url, "the URL that you gave")

    def connection(self, connection: DatabaseConnection) -> Tree | Verbatim:
        """For one of a job file. Its `schema` is left to the names of the tables."""
        if _file_of(connection):
            return self.url(connection)
        owner = f"of the connection '{connection.id}'"
        password = connection.password and connection.password.get_secret_value()
        login = {"url": connection.url, "username": connection.username, "password": password}
        written: Tree = {"kind": connection.db_type}
        for key, value in login.items():
            written |= {key: self._variable(f"{connection.id}_{key}", value, f"the {key} {owner}")} if value else {}
        if connection.parameters:
            written["parameters"] = self._pairs(connection.parameters, connection.id, "the parameter")
        return written | connection.model_dump(include={"compute", "driver"}, exclude_defaults=True)

    def _path(self, given: str) -> str:
        if is_remote(given):
            return given
        relative = Path(os.path.relpath(local_path(given).absolute(), self._folder.resolve())).as_posix()
        return f"./{relative}" if relative.startswith("~") else relative

    def _pairs(self, pairs: Sequence[str], prefix: str, noun: str) -> list[str | Verbatim]:
        written: list[str | Verbatim] = []
        for pair in pairs:
            name, _, value = (each.strip() for each in pair.partition("="))
            if name.lower() == "basepath":
                written.append(f"{name}={self._path(value)}")
            elif SECRET_NAME.search(name) or re.match(r"/\w", value):
                variable = self._variable(f"{prefix}_{name}", value, f"the value of {noun} {name}")
                written.append(Verbatim(f"{name}={variable.text}"))
            else:
                written.append(pair)
        return written

    def _variable(self, wanted: str, value: str, meaning: str) -> Verbatim:
        """A URL that came from a variable keeps its name, so that the files work at once."""
        name = re.sub(r"[^A-Z0-9]+", "_", wanted.upper()).lstrip("_0123456789")
        holders = [each for each, own in self._environment.items() if own == value and re.fullmatch(r"\w\w+", each)]
        if name not in holders and holders and "://" in value:
            name = min(holders)
        if name not in holders:
            self.to_set[name] = meaning
        return Verbatim(f"${{{name}}}")


def _file_of(connection: DatabaseConnection) -> Path | None:
    """That of SQLite. In a rules file, a relative path would start from that file's folder."""
    if connection.database.db_type != "sqlite":
        return None
    is_url = connection.db_type == "sqlalchemy"
    path = (parse_sqlalchemy_url(connection.url).database or "").removeprefix("file:") if is_url else connection.url
    return local_path(path).absolute()
