"""The rows behind a failed check, as lines of text."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from rich.cells import cell_len, set_cell_size

from checkmill.results import CheckResult, ErrorRow, MetricResult, RunResult, Status
from checkmill.syntax.formulas import metrics_named
from checkmill.wording import counted, printable

_MOST_METRICS = 3
_MOST_ROWS = 5
_WIDEST_CELL = 40
ROWS_FOR_SAMPLES = 200
"""For each metric. More than are shown, since equal rows collapse."""


class Samples:
    def __init__(self, run: RunResult, show_rows: bool) -> None:
        self._run, self._show_rows = run, show_rows
        self.has_hidden_rows = False

    def lines(self, check: CheckResult) -> Iterator[str]:
        """For each metric beneath the check that has rows in error: their number, and a few of them."""
        if check.status is not Status.FAILURE:
            return
        for metric in [each for each in self._beneath(check) if each.error_count][:_MOST_METRICS]:
            rows = self._rows.get(metric.metric_id, [])
            heading = f"{metric.metric_id} has {counted(metric.error_count or 0, 'row')} in error."
            yield printable(f"{heading} {rows[0].message}" if rows else heading)
            if rows and self._show_rows:
                yield from (f"  {line}" for line in _table(rows))
            self.has_hidden_rows |= bool(rows) and not self._show_rows

    @cached_property
    def _rows(self) -> dict[str, list[ErrorRow]]:
        by_metric: dict[str, list[ErrorRow]] = {}
        for error in self._run.errors:
            if len(rows := by_metric.setdefault(error.metric_id, [])) < _MOST_ROWS:
                rows.append(error)
        return by_metric

    def _beneath(self, check: CheckResult) -> list[MetricResult]:
        ids = [check.base_metric, *check.compared_metric] if check.base_metric else []
        for metric_id in ids:
            ids += [inner for inner in metrics_named(self._run.metrics[metric_id].formula or "") if inner not in ids]
        return [self._run.metrics[metric_id] for metric_id in dict.fromkeys(ids)]


def _table(rows: Sequence[ErrorRow]) -> Iterator[str]:
    return aligned([list(rows[0].row_data), *([cell or '""' for cell in row.row_data.values()] for row in rows)])


def aligned(rows: Sequence[Sequence[str]], widest: int = _WIDEST_CELL) -> Iterator[str]:
    """Rows of text in columns."""
    cells = [[_shortened(printable(cell), widest) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(set_cell_size(cell, width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _shortened(text: str, widest: int) -> str:
    return text if cell_len(text) <= widest else f"{set_cell_size(text, widest - 3)}..."
