"""From the answers of an executor to a regular metric's records for one date."""

import logging
import math
from dataclasses import replace
from typing import Any

from checkmill.compute.executor import ROWS
from checkmill.compute.questions import Key
from checkmill.errors import DataError
from checkmill.metrics.definition import Age, Number, Outcome, RunFacts
from checkmill.metrics.entries import RegularMetric
from checkmill.metrics.profiles import Profile
from checkmill.results import MetricResult, Seen, Unreadable
from checkmill.runs.readings import Reading
from checkmill.runs.source_metrics import Answered, SourceMetrics
from checkmill.runs.unreadable import Suspect, sample_in, with_unread
from checkmill.secrets import MASK
from checkmill.wording import upper_snake

_log = logging.getLogger(__name__)


def broken_record(entry: RegularMetric, cause: str) -> MetricResult:
    record = MetricResult(**_fields(entry), result=math.nan, additional_result=cause, error_count=0, computed=False)
    return record.at_rank(1) if entry.params.name == "topN" else record


def source_rows(source: SourceMetrics, date: Key) -> int | None:
    """As in `Seen`. The source has a metric that was answered."""
    relation, answers = source.source.relation, next(iter(source.wholes.values())).answers
    read = int(Reading((ROWS,)).of(answers, date) or 0)
    try:
        return None if source.place.relation.is_partial and (read or relation.has_rows_unfiltered()) else read
    except DataError:  # in a partition that no metric needs
        return 0


def records_of(
    source: SourceMetrics, metric_id: str, date: Key, of_all: int | None, run: RunFacts, format_key: str
) -> list[MetricResult]:
    """The whole source's, one for each rank of a `topN`, and then each group's. `of_all` is its `source_rows`."""
    whole = source.wholes[metric_id]
    metric, named = whole.metric, source.worth_naming(whole, date)
    unreadable = {
        each: each.found(
            cells, sample_in(source.samples, source.sample_questions(each), date) if each in named else (), format_key
        )
        for each, reading in metric.unreadable.items()
        if (cells := reading.of(whole.answers, date))
    }
    if metric.measure.reads and metric.measure.reads.is_the_question:
        for each in (each for each in unreadable.values() if each.spelling):
            _log.warning("%s", each.told_of(metric_id))
        unreadable = {}
    records = _records(whole, date, of_all, unreadable, run)
    if unread := source.undecided.of(metric_id, date):
        records = [with_unread(each, unread) for each in records]
    if metric_id in source.groups:
        records += _records(source.groups[metric_id], date, of_all, unreadable, run)
    return records


def _records(
    answered: Answered, date: Key, of_all: int | None, unreadable: dict[Suspect, Unreadable], run: RunFacts
) -> list[MetricResult]:
    metric, answers, groups = answered.metric, answered.answers, answered.groups[date]
    keys, fields = [*groups], _fields(metric.entry)
    errors = metric.in_error.count.over(answers, keys) if metric.in_error else [0] * len(keys)
    cells = {each: metric.unreadable[each].over(answers, keys) for each in unreadable}
    more = [each.over(answers, keys) for each in metric.could_be_counted]
    records, today = [], run.reference_date.date()
    for place, (key, rows) in enumerate(zip(keys, metric.rows.over(answers, keys), strict=True)):
        outcome, group = answered.outcomes[key], groups[key]
        result = _result(outcome, run)
        own = tuple(replace(unreadable[each], cells=counts[place]) for each, counts in cells.items() if counts[place])
        seen = Seen(
            rows=rows,
            source_rows=of_all,
            unreadable=own,
            at_most=result + sum(each[place] for each in more) if own and metric.measure.counted else None,
            latest=outcome.latest(run) if isinstance(outcome, Age) and not metric.is_sensitive else None,
        )
        record = MetricResult(
            **fields,
            result=result,
            additional_result=outcome.counted_from(today).encode() if isinstance(outcome, Profile) else None,
            error_count=errors[place],
            seen=seen,
            group=group,
            group_rows=rows if group else None,
        )
        if not isinstance(outcome, list):
            records.append(record)
            continue
        for number, rank in enumerate(outcome, 1):
            value = MASK if metric.is_sensitive and rank.value is not None else rank.value
            records.append(record.at_rank(number, result=rank.share, additional_result=value))
    return records


def _result(outcome: Outcome, run: RunFacts) -> float:
    if isinstance(outcome, Age):
        return outcome.seconds(run)
    if isinstance(outcome, Profile):
        return float(outcome.rows)
    return math.nan if outcome is None or isinstance(outcome, list) else _to_double(outcome)


def _to_double(number: Number) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _fields(entry: RegularMetric) -> dict[str, Any]:
    return {
        "kind": "regular",
        "metric_id": entry.id,
        "metric_name": upper_snake(entry.params.name),
        "description": entry.description,
        "metadata": entry.shown_metadata,
        "source_id": (entry.source,),
        "column_names": entry.columns,
        "params": entry.params.model_dump(mode="json", by_alias=True, exclude_none=True) or None,
    }
