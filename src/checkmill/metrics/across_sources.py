"""Metrics of the rows that fail when a source is set beside another."""

from collections.abc import Sequence
from decimal import Decimal
from typing import ClassVar

from pydantic import Field

from checkmill.compute.cells import present
from checkmill.metrics.definition import Definition, Fault, Inputs, Measure, count_rows, metric, subject
from checkmill.metrics.failing_rows import FailingRows
from checkmill.model import Exact, SourceRef, Text
from checkmill.syntax.sql import all_of
from checkmill.wording import listing


@metric("orphanRows")
class OrphanRows(FailingRows):
    """Rows whose cells are not those of any row of the source `parent`, in its `parentColumns`. A row with a null is
    left out."""

    most_columns = None
    compares_cells = True
    parent: SourceRef
    parent_columns: tuple[Text, ...] = ()
    """By default, those of the same names."""

    @property
    def other_sources(self) -> tuple[str, ...]:
        return (self.parent,)

    def require_columns(self, columns: tuple[str, ...]) -> None:
        if self.parent_columns and len(self.parent_columns) != len(columns):
            raise ValueError(f"parentColumns needs one for each of the {len(columns)} columns")

    def in_parent(self, columns: Sequence[str]) -> Sequence[str]:
        return self.parent_columns or columns

    def fault(self, inputs: Inputs) -> Fault:
        names = self.in_parent(inputs.names)
        is_absent = inputs.rows.is_absent(self.parent, inputs.names, names)
        fails = all_of([*(present(cell.value) for cell in inputs.cells), is_absent])
        wanted = f"{self.parent}.{names[0]}" if len(names) == 1 else f"{self.parent} ({listing(names)})"
        return Fault(fails, f"{subject(inputs.names, 'the combination of')} to be in {wanted}", takes_a_join=True)


class FoundApart(Definition):
    """Its failing rows are not rows of its own source, so `runs/apart.py` finds them and adds them to this result.

    Its own source gives the groups, the rows that a share is taken of, and the evidence that a check needs.
    """

    fewest_columns = 0
    most_columns: ClassVar[int | None] = 0

    def measure(self, inputs: Inputs) -> Measure:
        return Measure([count_rows()], lambda rows: 0)


@metric("differingRows")
class DifferingRows(FoundApart):
    """Rows that are missing from the source `other`, extra in it, repeated or changed, when the two are matched by
    the metric's columns. `ignore` leaves columns out, and numbers may differ by `tolerance`."""

    fewest_columns, most_columns = 1, None
    compares_cells = True
    other: SourceRef
    ignore: tuple[Text, ...] = ()
    tolerance: Exact = Field(Decimal(0), ge=0)

    @property
    def other_sources(self) -> tuple[str, ...]:
        return (self.other,)


@metric("returnedRows")
class ReturnedRows(FoundApart):
    """The rows of the source `query`, which selects what is wrong with the metric's own source."""

    query: SourceRef

    @property
    def other_sources(self) -> tuple[str, ...]:
        return (self.query,)
