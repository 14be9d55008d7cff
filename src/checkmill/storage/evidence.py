"""What a run found that Checkita's tables have no column for. Each is one JSON object beside the run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from checkmill.results import CheckResult, MetricResult, Seen, Unreadable

MARKS = ("is_warning", "is_learning", "is_new_level", "is_in_empty_window", "lacks_records")


def encode_seen(metrics: Iterable[MetricResult]) -> str:
    return _json({each.metric_id: _fields(each.seen) for each in metrics if each.seen})


def decode_seen(text: str | None) -> Mapping[str, Seen]:
    """By metric id. A run of Checkita's, or one from before they were kept, has none."""
    return {
        metric_id: Seen(**fields | {"unreadable": tuple(Unreadable(**each) for each in fields.get("unreadable", ()))})
        for metric_id, fields in json.loads(text or "{}").items()
    }


def encode_marks(checks: Iterable[CheckResult]) -> str | None:
    """Most runs have none, since being a warning matters only to a check that did not pass."""
    marks = {
        check.check_id: own
        for check in checks
        if (own := [mark for mark in MARKS if getattr(check, mark) and not (mark == "is_warning" and check.passed)])
    }
    return _json(marks) if marks else None


def decode_marks(text: str | None) -> Mapping[str, Mapping[str, bool]]:
    """By check id: the fields of `CheckResult` that are true."""
    return {check_id: dict.fromkeys(own, True) for check_id, own in json.loads(text or "{}").items()}


def _fields(seen: Seen) -> dict[str, Any]:
    return {name: value for name, value in asdict(seen).items() if value not in (None, ())}


def _json(value: object) -> str:
    """In ASCII, which any database holds."""
    return json.dumps(value, separators=(",", ":"))
