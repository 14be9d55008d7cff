"""What a run found that Checkita's tables have no column for. Each is one JSON object beside the run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from checkmill.results import CheckResult, MetricResult, Seen, Unreadable

MARKS = ("is_warning", "is_learning", "is_new_level", "is_in_empty_window", "lacks_records", "is_muted", "outgrew_mute")

ascii_json = json.JSONEncoder(separators=(",", ":")).encode
"""Any database holds it."""


def encode_seen(metrics: Iterable[MetricResult]) -> str:
    return ascii_json({each.metric_id: seen_to_json(each.seen) for each in metrics if each.seen})


def decode_seen(text: str | None) -> Mapping[str, Seen]:
    """By metric id. A run of Checkita's, or one from before they were kept, has none."""
    return {metric_id: seen_from_json(fields) for metric_id, fields in json.loads(text or "{}").items()}


def encode_marks(checks: Iterable[CheckResult]) -> str | None:
    marks = {check.check_id: own for check in checks if (own := marks_to_keep(check))}
    return ascii_json(marks) if marks else None


def marks_to_keep(check: CheckResult) -> list[str]:
    """Most checks have none, since being a warning matters only to one that did not pass."""
    return [mark for mark in MARKS if getattr(check, mark) and not (mark == "is_warning" and check.passed)]


def decode_marks(text: str | None) -> Mapping[str, Mapping[str, bool]]:
    """By check id: the fields of `CheckResult` that are true."""
    return {check_id: dict.fromkeys(own, True) for check_id, own in json.loads(text or "{}").items()}


def seen_to_json(seen: Seen) -> dict[str, Any]:
    return {name: value for name, value in asdict(seen).items() if value not in (None, ())}


def seen_from_json(fields: Any) -> Seen:
    return Seen(**fields | {"unreadable": tuple(Unreadable(**each) for each in fields.get("unreadable", ()))})
