"""An opened source, and how names find its columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from sqlglot import exp

from checkmill.compute.versions import Watch
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.secrets import MASK
from checkmill.syntax.sql import Expr, column, identifier, named, select, sql
from checkmill.syntax.types import STRING, Column, ColumnType
from checkmill.wording import did_you_mean, listing

if TYPE_CHECKING:
    from checkmill.compute.executor import InDatabase

_LIKE_A_CELL = re.compile(r"\S+@\S+\.\w+|[+(]?[0-9][0-9 ()-]{8,}(?<!-[0-9]{2})")


@frozen
class Located:
    """A column, or a field inside one."""

    path: tuple[str, ...]
    """SQL names, from the column down."""
    type: ColumnType
    refusal: str = ""
    has_open_scale: bool = False
    text_column: str = ""
    """The SQL name of a hidden column that has its text."""
    is_padded: bool = False

    @property
    def value(self) -> Expr:
        value = column(self.path[0])
        for name in self.path[1:]:
            value = exp.Dot(this=exp.Paren(this=value), expression=identifier(name))
        return value

    def overlaps(self, other: "Located") -> bool:
        """Whether one is the other, or lies inside it."""
        return all(mine == theirs for mine, theirs in zip(self.path, other.path, strict=False))


@frozen
class Relation:
    columns: tuple[Column, ...]
    rows: Expr
    """A table or query to select from."""
    case_sensitive: bool
    is_partial: bool = False
    """Whether rows were left out, or could have been, by the filters that it was opened with."""
    hidden: tuple[Column, ...] = ()
    """They are in `rows` too."""
    watches: tuple[Watch, ...] = ()
    """On the files that its queries read where they lie."""
    has_rows_unfiltered: Callable[[], bool] = field(default=lambda: True, compare=False)
    """Asked of a partial one that is left with none, since the answer may take a query."""
    in_database: "InDatabase | None" = field(default=None, compare=False)
    """For a table source."""
    columns_vary: Callable[[], bool] = field(default=lambda: False, compare=False)
    """Whether some of its partition folders, read alone, might give other columns than all. It may take queries."""

    def hiding_texts(self) -> "Relation":
        """As users see it."""
        hidden = tuple(each for each in self.columns if each.text_of is not None)
        shown = tuple(each for each in self.columns if each.text_of is None)
        return replace(self, columns=shown, hidden=hidden) if hidden else self

    def locate(self, name: str) -> Located:
        """The column of exactly this name; failing that, `a.b` reaches into a struct."""
        found = self._search(self.columns, name)
        if found is None:
            raise missing_column(name, [candidate.name for candidate in self.columns])
        if found.refusal:
            raise DataError(f"the column '{name}' cannot be read: {found.refusal}")
        return found

    def located(self, whole: Column) -> Located:
        """One of its columns, or a field of one."""
        text = next((each.sql_name for each in self.hidden if each.text_of == whole.sql_name), "")
        return Located((whole.sql_name,), whole.type, whole.refusal, whole.has_open_scale, text, whole.is_padded)

    def has(self, name: str) -> bool:
        return self._search(self.columns, name) is not None

    def masking(self, sensitive: Sequence[Located]) -> "Relation":
        """With a mask for each value of a column that is sensitive, or has a sensitive field."""
        hidden = {each.path[0] for each in sensitive}
        if not hidden and not self.hidden:
            return self
        mask = "case when $value is not null then $mask end"
        outputs = [
            named(sql(mask, value=column(name), mask=MASK), name) if name in hidden else column(name)
            for name in (each.sql_name for each in self.columns)
        ]
        columns = tuple(replace(each, type=STRING) if each.sql_name in hidden else each for each in self.columns)
        return replace(self, columns=columns, rows=select(outputs, self.rows), hidden=())

    def fold(self, name: str) -> str:
        """Names match if their folded forms are equal."""
        return name if self.case_sensitive else name.lower()

    def pick(self, columns: Sequence[Column], name: str) -> Column | None:
        """The one of `columns` with this name."""
        columns = self._by_name.get(self.fold(name), ()) if columns is self.columns else columns
        matching = [candidate for candidate in columns if candidate.name == name]
        matching = matching or [candidate for candidate in columns if self.fold(candidate.name) == self.fold(name)]
        if len(matching) > 1:
            raise ambiguous_column(name, [match.name for match in matching])
        return matching[0] if matching else None

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for each in self.columns:
            found.setdefault(self.fold(each.name), []).append(each)
        return found

    def _search(self, columns: Sequence[Column], name: str) -> Located | None:
        if whole := self.pick(columns, name):
            return self.located(whole)
        for dot in (index for index, character in enumerate(name) if character == "."):
            outer = self.pick(columns, name[:dot])
            if outer and outer.type.kind == "struct" and (inner := self._search(outer.type.children, name[dot + 1 :])):
                return Located((outer.sql_name, *inner.path), inner.type, inner.refusal)
        return None


def missing_column(name: str, names: Sequence[str]) -> DataError:
    if not names:
        return DataError(f"there is no column '{name}', since the source has no columns")
    if any(_LIKE_A_CELL.fullmatch(each) for each in names):  # and so perhaps personal
        return DataError(f"there is no column '{name}', and the header looks like a row of data")
    return DataError(f"there is no column '{name}' among {listing(names)}{did_you_mean(name, names)}")


def ambiguous_column(name: str, matches: Sequence[str]) -> DataError:
    hint = "; if a join brought them together, rename one before it" if len(set(matches)) == 1 else ""
    return DataError(f"'{name}' could be any of the columns {listing(matches)}{hint}")
