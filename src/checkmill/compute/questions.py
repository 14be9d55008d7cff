"""What an executor can be asked of a source's rows. Metrics that need the same value ask equal questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.syntax.sql import Expr, all_of


class DeclinedError(DataError):
    """An executor cannot give exactly the answer that the others would. The message says why, as a clause."""


class TooManyGroupsError(Exception):
    """The rows fall into more groups than the asker wants fetched."""


@frozen
class Aggregate:
    """An aggregate that skips the rows where `value` is null."""

    call: Callable[[Expr], Expr]
    value: Expr
    decode: Callable[[Any], Any] | None = None
    """Applied to the executor's answer, unless that is null."""


@frozen
class Distinct:
    """The number of different tuples of the values, in the rows where the condition is true. Nulls are equal."""

    values: tuple[Expr, ...]
    where: Expr
    is_integer: bool = False
    """Whether there is one value, which has at most 64 bits and is not null in those rows."""

    @property
    def of(self) -> "Distinct":
        return self

    def among(self, condition: Expr) -> "Distinct":
        return replace(self, where=all_of([condition, self.where]))


@frozen
class Repeated:
    """The number of rows whose tuple another row has too."""

    of: Distinct
    """Without `is_integer`."""
    quotable: tuple[Expr, ...] = field(default=(), compare=False)
    """Those of its values that a query may hold: texts and whole numbers that are neither null nor sensitive."""

    def among(self, condition: Expr) -> "Repeated":
        return replace(self, of=self.of.among(condition))


@frozen
class Found:
    """The number of rows where a condition is true that takes a join. One query may count them and fetch the first."""

    rows: Expr
    texts: tuple[Expr, ...] = field(compare=False)
    """What will be wanted of each."""


@frozen
class Commonest:
    """The most frequent values that are not null, as (label, count) pairs. Ties go by value."""

    value: Expr
    label: Expr
    limit: int


@frozen
class Quantile:
    """Of the doubles that are not null, interpolated at rank `share * (n - 1)`."""

    value: Expr
    share: float


@frozen
class Steps:
    """Quantiles of the values that are not null, in order, as (value, its rows, the rows with at most that value).

    They are the least value, and each that completes another of so many equal `parts` of the rows. If there are
    no more different values than parts, they are all of them.
    """

    value: Expr
    parts: int


@frozen
class Shown:
    """Asked only of a database, which declines it if error rows could not show this text as fetched rows would."""

    value: Expr


Question = Expr | Distinct | Repeated | Found | Commonest | Quantile | Steps | Shown
"""An `Expr` is a call of an aggregate function."""

Key = tuple[Any, ...]
"""A group's value for each expression that the rows are grouped by. With none, the only key is `()`."""

Answers = Mapping[Question, Mapping[Key, Any] | DataError]
"""For each question, its answer in each group, or why it has none. A group with no rows for it may be absent."""


@frozen
class Repeats:
    """The rows that repeat the tuple of an earlier one."""

    of: Distinct


@dataclass(frozen=True, eq=False)
class WantedRows:
    rows: Expr | Repeats
    texts: Sequence[Expr]
    """What to fetch of each."""
    count: int
    """How many there are."""
    repeats_of: Distinct | None = None
    """Set if the condition compares each row with the others, and is false for one whose tuple comes once."""


Cells = tuple[str, ...]
