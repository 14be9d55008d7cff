"""`${name}` in the texts of rules. A value is data: it is neither read as YAML nor run as SQL."""

import re
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote

from checkmill.job.resolving import UNSET
from checkmill.job.rules.nodes import Node
from checkmill.job.tree import KeyPath
from checkmill.wording import did_you_mean

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[\w.-]+)\}|(?P<odd>))")
_WITH_OWN_KEYS = (
    "tables",
    "connections",
    "owners",
    "oneOf",
    "between",
    "matches",
    "length",
    "type",
    "references",
    "fresh",
    "columns",
)
"""The keys under these are the user's names. Any other key is a word of the format, which no variable can choose."""
_AS_IT_IS = re.compile(r"true|false|(0|[1-9][0-9]*)(\.[0-9]+)?")
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_SPARK_QUOTED = re.compile(
    rf"""{_COMMENT}|\b[rR](?:'[^']*'|"[^"]*")|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", re.DOTALL
)
_STANDARD_QUOTED = re.compile(rf"""{_COMMENT}|'[^']*'|"[^"]*"|`[^`]*`""", re.DOTALL)
_ODD_QUOTING = re.compile(r"""\\['"]|\$\w*\$|\b[nN]?[qQ]'|#""")


def names_in(root: Node) -> set[str]:
    return {found["name"] for text in root.texts() for found in _VARIABLE.finditer(text) if found["name"]}


class Substitution:
    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.unset: dict[str, tuple[int | None, str]] = {}
        """By name, the line and the fault of each variable that has no value."""
        self.faults: list[tuple[KeyPath, str]] = []

    def applied(self, node: Node, path: KeyPath = ()) -> Node:
        if isinstance(node.value, list):
            return Node([self.applied(each, (*path, index)) for index, each in enumerate(node.value)], node.line)
        if isinstance(node.value, dict):
            items: dict[str, Node] = {}
            for written, each in node.value.items():
                key = self._text(written, path, each.line) if path and path[-1] in _WITH_OWN_KEYS else written
                key = written if key == UNSET else key
                if key in items:
                    self.faults.append(((*path, key), "with its variables substituted, the key is repeated"))
                items[key] = self.applied(each, (*path, key))
            return Node(items, node.line)
        if node.value is None or "${" not in node.value:
            return node
        return Node(self._text(node.value, path, node.line), node.line, node.value)

    def in_url(self, written: str) -> str:
        """A value in the login is percent-encoded, so a password may hold any character."""

        def spelt(value: str, found: re.Match[str]) -> str:
            in_login = re.fullmatch(r"[^@]*://[^/@]*", written[: found.start()]) and re.match(
                "[^/]*@", written[found.end() :]
            )
            return quote(value, safe="") if in_login else value

        return self._filled(written, spelt)

    def in_sql(self, written: str, *, is_spark: bool) -> str:
        """A value is escaped inside quotes, and is one literal outside them. Raises `ValueError` if it cannot be."""
        pieces = list((_SPARK_QUOTED if is_spark else _STANDARD_QUOTED).finditer(written))
        has_odd_quoting = not is_spark and bool(_ODD_QUOTING.search(written))

        def spelt(value: str, found: re.Match[str]) -> str:
            around = next((each[0] for each in pieces if each.start() < found.start() < each.end()), "")
            before, after = written[: found.start()], written[found.end() :]
            if around.startswith(("--", "/*")):
                return found["name"]
            if not (before + after).strip():
                raise ValueError(f"{found[0]} is a value and never SQL; write the SQL here, as in country = {found[0]}")
            if not around and (re.search(r"[\w.]\Z", before) or re.match(r"[\w.]", after)):
                raise ValueError(
                    f"{found[0]} is a value; to make it part of a name or a text, put that in SQL's quotes"
                )
            if not is_spark and not around and "]" in value and before.count("[") > before.count("]"):
                raise ValueError(f"the value of {found[0]} holds ], which would end a name in brackets")
            if unsure := list(_unsure(value, around, is_spark=is_spark, has_odd_quoting=has_odd_quoting)):
                raise ValueError(f"the value of {found[0]} holds {unsure[0]}, which cannot be written safely here")
            return _escaped(value, around[0], is_spark) if around else _literal(value, is_spark)

        return self._filled(written, spelt)

    def _filled(self, written: str, spelt: Callable[[str, re.Match[str]], str]) -> str:
        return _VARIABLE.sub(
            lambda found: spelt(self._values[found["name"]], found) if found["name"] else "${", written
        )

    def _text(self, written: str, path: KeyPath, line: int | None) -> str:
        wanted = [found["name"] for found in _VARIABLE.finditer(written) if found[0] != "$${"]
        if None in wanted:
            self.faults.append((path, "write a variable as ${name}, with no default, and the characters ${ as $${"))
        unset = [name for name in wanted if name and name not in self._values]
        for name in unset:
            advice = did_you_mean(name, self._values) or f"; pass -e {name}=VALUE, or set it in the environment"
            self.unset.setdefault(name, (line, f"${{{name}}} has no value{advice}"))
        return UNSET if unset or None in wanted else self._filled(written, lambda value, _: value)


def _unsure(value: str, around: str, *, is_spark: bool, has_odd_quoting: bool) -> Iterator[str]:
    """The marks in it that could end the quotes: in a raw text of Spark's, or in some database."""
    if is_spark:
        marks = around[1] if around.startswith(("r", "R")) else ""
    else:
        marks = "\\'\"`$\n" if has_odd_quoting else "\\"
    return (mark.replace("\n", "a line break") for mark in marks if mark in value)


def _escaped(value: str, mark: str, is_spark: bool) -> str:
    if mark in "rR":
        return value
    if is_spark and mark != "`":
        return value.replace("\\", "\\\\").replace(mark, f"\\{mark}")
    return value.replace(mark, mark * 2)


def _literal(value: str, is_spark: bool) -> str:
    if _AS_IT_IS.fullmatch(value):
        return value
    if value.startswith("-") and value[1:2].isdigit() and _AS_IT_IS.fullmatch(value[1:]):
        return f"({value})"  # after a minus, it would start a comment
    return "'" + _escaped(value, "'", is_spark) + "'"
