"""Whether the date has a say in how a job's metrics are judged, and not only in which rows they measure."""

from collections.abc import Mapping
from typing import Any

from checkmill.errors import ConfigError
from checkmill.job.documents import Document, Given
from checkmill.job.faults import Faults
from checkmill.job.loading import job_document
from checkmill.job.model import Job
from checkmill.job.sections import LAYOUT, Found, find_entries
from checkmill.job.variables import BUILT_IN, Occasion
from checkmill.metrics.entries import RegularMetric

_OF_MEASURING = ("filter", "columns", "params", "description", "metadata")


def is_judged_alike_on_all_dates(given: Given, variables: Mapping[str, str], job: Job) -> bool:
    """`job` is what the files and variables gave for any one date. Two values stand in for the dates in turn."""
    document = job_document(given)
    names = [*BUILT_IN, *(each["name"] for each in job.config.get("dateVariables") or ())]

    def judged_with(value: str) -> list[Any]:
        tree = document.resolve({**variables, **dict.fromkeys(names, value)})
        tree = tree if isinstance(document, Document) else document.lower(Occasion())
        found = find_entries({key: tree[key] for key in tree if key in LAYOUT}, LAYOUT, (), Faults(document))
        return [(each.kind, _judged_by(each, of_rules=bool(job.origins))) for each in found]

    try:
        return judged_with("1") == judged_with("2")
    except ConfigError:  # rules that need more of a date than any text
        return False


def _judged_by(entry: Found, *, of_rules: bool) -> Mapping[str, Any]:
    """A rule's `params` count, since a backtest compares them with the stored ones."""
    if entry.model is RegularMetric:
        return {k: each for k, each in entry.data.items() if k not in _OF_MEASURING or (of_rules and k == "params")}
    if entry.family in ("metric", "check"):
        return entry.data
    return {key: entry.data.get(key) for key in ("id", "allowEmpty")}
