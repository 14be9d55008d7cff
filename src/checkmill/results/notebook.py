"""How a notebook shows a `RunResult`."""

import html
from collections.abc import Iterable, Sequence

from checkmill.results import RunResult
from checkmill.wording import counted, show_number

_MOST_GROUPS_SHOWN = 200


def as_html(run: RunResult, headline: str) -> str:
    checks = sorted(run.checks, key=lambda check: check.passed)
    check_rows = [
        (
            f"{check.status}, muted" if check.is_muted else check.status,
            check.check_id,
            " ".join([check.message, *(each.text for each in check.explanation)]),
        )
        for check in checks
    ]
    metric_rows = [
        (
            each.metric_id,
            each.metric_name,
            show_number(each.result),
            each.error_count,
            each.note,
        )
        for each in run.metric_records
    ]
    group_checks = sorted(run.group_checks, key=lambda check: check.passed)
    group_check_rows = [(check.status, check.check_id, check.group, check.message) for check in group_checks]
    group_metric_rows = [
        (each.metric_id, each.group, show_number(each.result), each.group_rows, each.note) for each in run.group_metrics
    ]
    return "".join(
        [
            f"<p><strong>{html.escape(headline)}</strong></p>",
            _html_table(("Problem",), [(problem,) for problem in run.problems]),
            _html_table(("Status", "Check", "Message"), check_rows),
            _html_table(("Metric", "Kind", "Result", "Rows in error", "Note"), metric_rows),
            _html_groups("verdict", ("Status", "Check", "Group", "Message"), group_check_rows),
            _html_groups("result", ("Metric", "Group", "Result", "Rows", "Note"), group_metric_rows),
        ]
    )


def _html_groups(noun: str, header: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> str:
    cut = f", of which these are the first {_MOST_GROUPS_SHOWN}" if len(rows) > _MOST_GROUPS_SHOWN else ""
    table = _html_table(header, rows[:_MOST_GROUPS_SHOWN])
    return table and f"<details><summary>{counted(len(rows), noun)} by group{cut}</summary>{table}</details>"


def _html_table(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    def line(tag: str, cells: tuple[object, ...]) -> str:
        texts = (html.escape("" if cell is None else str(cell)) for cell in cells)
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>" if body else ""
