"""What a regular metric is: parameters, a per-row condition, aggregates and a final step."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar, Protocol, TypeVar

from sqlglot import exp

from checkmill.compute.cells import Cell, present
from checkmill.compute.primitives import Primitives
from checkmill.compute.questions import Aggregate, Commonest, Distinct, Quantile, Repeated, Repeats, Steps
from checkmill.compute.relation import Located, Relation
from checkmill.entries.slices import Slice
from checkmill.frozen import frozen
from checkmill.metrics.profiles import Profile
from checkmill.model import Model
from checkmill.stored_dates import EPOCH
from checkmill.syntax.dates import DatePattern
from checkmill.syntax.expressions import Condition
from checkmill.syntax.regex import JavaRegex
from checkmill.syntax.sql import Expr, literal, sql

Number = int | float | Decimal | Fraction


@frozen
class RunFacts:
    """What a metric may know of the run."""

    reference_date: datetime
    execution_date: datetime
    full_match: bool
    """The default of the `fullMatch` parameter."""
    window: timedelta | None
    """How far a stream's records reach past the execution date, which is the start of their window."""


class SourceColumns(Protocol):
    relation: Relation

    def is_sensitive(self, column: Located) -> bool:
        """Whether its source says so, or it is derived from such a column."""


class Rows(Protocol):
    """What a metric can know of a row besides its own cells."""

    @property
    def planner(self) -> SourceColumns: ...

    @property
    def group_keys(self) -> Sequence[Expr]:
        """Those of its `groupBy`."""

    @property
    def slice(self) -> Slice | None:
        """That of its source, or of the nearest one that it is computed from."""

    @property
    def are_sensitive(self) -> bool:
        """Whether any of the metric's columns is."""

    def occurrences(self, values: Sequence[Expr]) -> Expr:
        """How many of the rows that the metric sees, in the row's group, have its values."""

    def breaking(self, condition: Condition) -> Expr:
        """True where the condition is false, or lacks an answer for a cell that it cannot read. Never null."""

    def is_absent(self, source_id: str, columns: Sequence[str], its_columns: Sequence[str]) -> Expr:
        """Whether that source has no row with the same meaning in its columns, where nulls differ. Never null."""


@frozen
class Inputs:
    cells: Sequence[Cell]
    """One for each of the metric's columns."""
    names: Sequence[str]
    reversed: bool
    run: RunFacts
    primitives: Primitives
    share: Callable[[Expr], Expr]
    rows: Rows
    least_in_group: Callable[[Expr], Expr] | None = None
    """Where the rows are grouped or sensitive: for each row, the least of a value in its group."""

    @property
    def cell(self) -> Cell:
        (only,) = self.cells
        return only

    @property
    def is_sensitive(self) -> bool:
        """Whether any of the metric's columns is."""
        source = self.rows.planner
        return any(source.is_sensitive(source.relation.locate(name)) for name in self.names)

    def holds(self, condition: Expr) -> Expr:
        """The condition with null, which comes of an unusable cell, taken as false."""
        return exp.Coalesce(this=self.share(condition), expressions=[exp.false()])


@frozen
class Count:
    """Asks for the number of rows where the condition is true."""

    condition: Expr


@frozen
class Rank:
    share: float
    value: str | None


@frozen
class Age:
    """The time from a moment to a date of the run. A backfill finishes many dates from one answer."""

    microseconds: int
    """Since 1970."""
    as_of: str
    """`reference`, `execution` or `slice`."""
    slice: Slice | None = None

    def seconds(self, run: RunFacts) -> float:
        return ((self._now(run) - EPOCH) // timedelta(microseconds=1) - self.microseconds) / 1e6

    def latest(self, run: RunFacts) -> str | None:
        """The moment, in the job's zone."""
        try:
            moment = (EPOCH + timedelta(microseconds=self.microseconds)).astimezone(self._now(run).tzinfo)
        except (OverflowError, ValueError):
            return None
        return moment.replace(tzinfo=None).isoformat(" ", "seconds").removesuffix(" 00:00:00")

    def _now(self, run: RunFacts) -> datetime:
        if self.as_of == "slice" and self.slice:
            return min(run.execution_date, self.slice.on(run.reference_date).end.astimezone(run.reference_date.tzinfo))
        return run.reference_date if self.as_of == "reference" else run.execution_date


Need = Aggregate | Count | Distinct | Commonest | Quantile | Steps | Repeated
Outcome = Number | list[Rank] | Age | Profile | None
"""None stands for NaN."""


@dataclass(frozen=True, eq=False)
class SecondScan:
    """The first answers show that the result takes another scan. Groups that give the same one share its questions."""

    needs: Sequence[Need]
    finish: Callable[..., Outcome]


@frozen
class Fault:
    """Some rows, and what is wrong with them."""

    rows: Expr | Repeats
    expectation: str
    """The message of an error row, after "Expected"."""
    counted_by: tuple[Need, ...] = ()
    """Their answers add up to the number of these rows, if that is quicker than testing each."""
    takes_a_join: bool = False


@frozen
class Reads:
    """The cells as numbers or dates, one for each column. A value is null where its cell is unusable."""

    values: Sequence[Expr]
    pattern: DatePattern | None = None
    """Set for dates."""
    is_the_question: bool = False
    """Whether the metric asks if the cells can be read, so that one which cannot is an answer and not a gap."""


@frozen
class Measure:
    needs: Sequence[Need | Fault]
    """A fault asks for the number of its rows."""
    finish: Callable[..., Outcome | SecondScan]
    """Takes the answer to each need."""
    in_error: Fault | None = None
    too_high: Fault | None = None
    """The rows at fault when a check finds the result too high, if any can be named."""
    too_low: Fault | None = None
    reads: Reads | None = None
    """None if any cell will do."""
    counted: Sequence[Expr] = ()
    """If the result is a count: a condition for each cell, or one for the row, whose truths it adds up."""
    regex: tuple[JavaRegex, bool] | None = None
    """The user's, if the cells are matched against one, and whether as a whole."""


class Definition(Model):
    """A subclass's fields are the metric's `params`. Its docstring is its line in the reference."""

    name: ClassVar[str]
    fewest_columns: ClassVar[int] = 1
    most_columns: ClassVar[int | None] = None
    reversed_by_default: ClassVar[bool | None] = None
    """None if the metric has no condition to reverse."""
    compares_cells: ClassVar[bool] = False
    """Whether its result depends on which cells are equal."""

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Those among its parameters. Its error rows show the columns that they name."""
        return ()

    @property
    def other_sources(self) -> tuple[str, ...]:
        """The ids of those that it reads besides its own."""
        return ()

    def require_columns(self, columns: tuple[str, ...]) -> None:
        """Raises `ValueError` if its parameters do not go with these."""

    def measure(self, inputs: Inputs) -> Measure:
        raise NotImplementedError


DEFINITIONS: dict[str, type[Definition]] = {}

_D = TypeVar("_D", bound=Definition)


def metric(name: str) -> Callable[[type[_D]], type[_D]]:
    """Make a definition available to job files under this name."""

    def register(definition: type[_D]) -> type[_D]:
        definition.name = name
        DEFINITIONS[name] = definition
        return definition

    return register


def aggregate(function: str, value: Expr) -> Aggregate:
    """For the aggregates that SQLGlot knows by this name."""
    return Aggregate(lambda each: sql(f"{function}($value)", value=each), value)


def count(value: Expr) -> Count:
    """Of the rows where the value is not null."""
    return Count(present(value))


def count_rows() -> Count:
    return Count(literal(True))


def numbers(inputs: Inputs, *, is_the_question: bool = False) -> Reads:
    return Reads([cell.number for cell in inputs.cells], None, is_the_question)


def total(addends: Iterable[Number | None]) -> Fraction | float:
    """The exact sum, unless it is not finite."""
    given = [number for number in addends if number is not None]
    infinite = [number for number in given if isinstance(number, float) and not math.isfinite(number)]
    return sum(infinite) if infinite else sum((Fraction(number) for number in given), Fraction())


def ratio(part: Number | None, whole: int) -> Number | None:
    return total([part]) / whole if whole else None


def subject(names: Sequence[str], quantifier: str = "each of") -> str:
    """The columns, as a message names them."""
    return names[0] if len(names) == 1 else f"{quantifier} {', '.join(names)}".strip()
