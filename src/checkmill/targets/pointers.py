"""Where a message points the reader of a check's result: its table, its owner, its runbook and its page."""

import re
from urllib.parse import quote

from checkmill.model import as_mapping
from checkmill.results import CheckResult
from checkmill.secrets import MASK
from checkmill.syntax.pages import page_path
from checkmill.targets.templates import Link

_WEB_URL = re.compile(r"https?://[^\s/?#\\][^\x00-\x1f]*", re.IGNORECASE)


def owner_in(metadata: tuple[str, ...]) -> str:
    return as_mapping(metadata).get("owner", "").strip()


def pointers(check: CheckResult, job_id: str, dashboard_url: str | None) -> dict[str, str]:
    """Each is empty if the check has none."""
    runbook = as_mapping(check.metadata).get("runbook", "").strip()
    page = dashboard_url and f"{dashboard_url}/{page_path('check', job_id, check.check_id)}"
    return {
        "table": ", ".join(check.source_id),
        "owner": owner_in(check.metadata),
        "runbook": runbook,
        "runbookUrl": _link(runbook) if _WEB_URL.fullmatch(runbook) and MASK not in runbook else "",
        "pageUrl": _link(page) if page else "",
    }


def _link(url: str) -> Link:
    return Link(quote(url, safe="%/:?#&=+,;@!", errors="replace"))
