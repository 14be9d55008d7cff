"""The groups and the rows behind a failed check, as lines of text."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size

from checkmill.results import CheckResult, ErrorRow, RunResult
from checkmill.wording import counted, printable

_MOST_ROWS = 5
_WIDEST_CELL = 40
ROWS_FOR_SAMPLES = 200
"""For each metric. A page shows more than a terminal."""
GROUPS_FOR_SAMPLES = 101
"""For each check. A page and JUnit list 100, and one more shows them that there are others."""
_NAMED_IN_A_MESSAGE = 3
_WIDEST_GROUP, _LONGEST_MESSAGE = 60, 600


class Samples:
    def __init__(self, run: RunResult, show_rows: bool, *, of_rules: bool = False) -> None:
        self._run, self._show_rows, self._of_rules = run, show_rows, of_rules
        self.has_hidden_rows = False
        self._failing_groups: dict[str, list[CheckResult]] = {}
        for group in (each for each in run.group_checks if not each.passed):
            self._failing_groups.setdefault(group.check_id, []).append(group)

    def message(self, check: CheckResult) -> str:
        """For a place where the check's id stands beside it."""
        return printable(self._about_it(check, check.message))

    def group_lines(self, check: CheckResult, most: int) -> Iterator[str]:
        """Its failing groups, worst first, unless its message names them all."""
        groups = self._failing_groups.get(check.check_id, [])
        if len(groups) > _NAMED_IN_A_MESSAGE:
            rows = [
                (_shortened(printable(str(each.group)), _WIDEST_GROUP), "Muted: " * each.is_muted + self.message(each))
                for each in groups[:most]
            ]
            yield from (f"  {line}" for line in aligned(rows, _LONGEST_MESSAGE))
        if len(groups) > most:
            yield "  and more; --json gives them all"

    def lines(self, check: CheckResult) -> Iterator[str]:
        """For each metric beneath the check that has rows at fault: their number, and a few of them."""
        for finding in self._run.findings.get(check.check_id, ()):
            text = finding.text
            if self._of_rules and check.check_name == "WITHIN_LIMITS":  # whose message has the number
                text = text.removeprefix(f"{check.check_id} has {counted(finding.count, 'row')} in error. ")
            yield printable(self._about_it(check, text))
            if finding.rows and self._show_rows:
                yield from (f"  {line}" for line in _table(finding.rows[:_MOST_ROWS]))
            self.has_hidden_rows |= not self._show_rows

    def _about_it(self, check: CheckResult, text: str) -> str:
        """A rule's metric has the id of its check, which is not said twice."""
        is_repeated = self._of_rules and text.startswith(tuple(f"{check.check_id} {verb} " for verb in ("is", "has")))
        return f"It{text.removeprefix(check.check_id)}" if is_repeated else text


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
