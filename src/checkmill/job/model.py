"""Validate `jobConfig` as a whole: its entries, their ids, and what refers to what."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from checkmill.checks.base import MetricCheck
from checkmill.checks.load import LoadCheck
from checkmill.entries.sources import Connection, Schema, Source
from checkmill.entries.virtual import FilterSource
from checkmill.errors import ConfigError
from checkmill.frozen import frozen
from checkmill.job.faults import Faults
from checkmill.job.sections import LAYOUT, Found, find_entries
from checkmill.job.targets import build_targets
from checkmill.job.tree import as_json, show_path
from checkmill.job.variables import DateVariable
from checkmill.metrics.distribution import Distribution, refusal_of
from checkmill.metrics.entries import ComposedMetric, RegularMetric
from checkmill.metrics.groupings import Columns, grouping_key
from checkmill.metrics.trends import TrendMetric
from checkmill.model import Entry, Id, Model, Pairs, Scope, refusal
from checkmill.settings import Settings
from checkmill.syntax.formulas import metrics_named
from checkmill.targets.target import Target
from checkmill.wording import did_you_mean, listing

_E = TypeVar("_E", bound=Entry)


class Heading(Model):
    job_id: Id
    job_description: str | None = None
    job_metadata: Pairs = ()
    date_variables: tuple[DateVariable, ...] = ()


_MOST_METRICS_AND_CHECKS = 50_000
_HEADING_KEYS = Heading.known_keys()
JOB_KEYS = [*_HEADING_KEYS, *LAYOUT, "targets"]


@frozen
class Job:
    id: str
    config: Mapping[str, Any]
    """The whole section after substitution, secrets included."""
    schemas: Mapping[str, Schema]
    sources: Sequence[Source]
    """Parents before their children."""
    load_checks: Sequence[LoadCheck]
    regular_metrics: Sequence[RegularMetric]
    trend_metrics: Sequence[TrendMetric]
    composed_metrics: Sequence[ComposedMetric]
    """Each after those that it names."""
    checks: Sequence[MetricCheck]
    connections: Mapping[str, Connection]
    targets: Sequence[Target]
    origins: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """For a job that was lowered from rules: by family and id, where each entry was written, as `a.yml, line 12`."""
    table_names: Mapping[str, str] = field(default_factory=dict)
    """By the id of each source that the lowering added for a table, such as `planes.whole`: that table's name."""
    named_after: str | None = None
    """The rules file, with its folder's name, if nothing but the file's name gives the job its id."""

    @property
    def streams(self) -> list[str]:
        """The ids of those that are read, and not derived."""
        return [each.id for each in self.sources if each.is_endless]

    @cached_property
    def inputs(self) -> Mapping[str, tuple[str, ...]]:
        """By composed or trend metric: the metrics that it names."""
        inputs = {metric.id: metric.formula.metrics for metric in self.composed_metrics}
        return inputs | {metric.id: (metric.lookup_metric,) for metric in self.trend_metrics}

    @cached_property
    def groupings(self) -> Mapping[str, Columns]:
        """The `groupBy` of each metric that has one or rests on one."""
        groupings = {metric.id: metric.group_by for metric in self.regular_metrics if metric.group_by}
        users: dict[str, list[str]] = {}
        for user, named in self.inputs.items() if groupings else ():
            for metric_id in named:
                users.setdefault(metric_id, []).append(user)
        waiting = list(groupings)
        for metric_id in waiting:
            unseen = [each for each in users.get(metric_id, ()) if each not in groupings]
            groupings.update(dict.fromkeys(unseen, groupings[metric_id]))
            waiting += unseen
        return groupings

    def grouping_of(self, check: MetricCheck) -> Columns:
        """No columns if it is a check of whole sources."""
        return next((self.groupings[each] for each in check.metric_ids if each in self.groupings), ())

    def refuse_streams(self, frames: Collection[str] = ()) -> None:
        """For a batch run, where only a frame can stand in for one."""
        if streams := [each for each in self.streams if each not in frames]:
            raise ConfigError(f"the job {self.id} has streams ({listing(streams)}); use `checkmill stream`")


def build_job(tree: Any, supplied: Collection[str], settings: Settings | None, faults: Faults) -> Job | None:
    """`supplied` are the ids of sources that the caller gives as frames. `settings` is None if they are faulty."""
    if not isinstance(tree, dict):
        faults.expected((), "model", tree)
        return None
    for key in [key for key in tree if key not in JOB_KEYS]:
        faults.add((key,), refusal(key, JOB_KEYS))
    heading = faults.validate(Heading, {key: tree[key] for key in _HEADING_KEYS if key in tree}, ())
    found = list(find_entries({key: tree[key] for key in tree if key in LAYOUT}, LAYOUT, (), faults))
    if sum(each.family in ("metric", "check") for each in found) > _MOST_METRICS_AND_CHECKS:
        faults.add((), f"the job has more than the limit of {_MOST_METRICS_AND_CHECKS:,} metrics and checks")
        return None

    kinds = _kinds_by_id(found, faults)
    undeclared = [source_id for source_id in supplied if source_id not in kinds["source"]]
    _require_use(undeclared, found, kinds["source"], faults)
    for each in found:
        if each.path[:2] == ("sources", "frame") and each.id not in supplied:
            faults.add(each.path, "it has neither a path nor a connection, and no frame is given for it from Python")
    kinds["source"] |= dict.fromkeys(undeclared, "frame")
    allows_sql_queries = not settings or settings.enablers.allow_sql_queries
    entries = [
        faults.validate(each.model, each.data, each.path, Scope(kinds, each.kind, allows_sql_queries))
        for each in found
        if each.model
    ]
    source_order, metric_order = (_dependency_order(found, family, faults) for family in ("source", "metric"))
    connections = {entry.id: entry for entry in entries if isinstance(entry, Connection)}
    targets = build_targets(tree.get("targets", {}), Scope(kinds), settings, connections, faults)
    if faults.messages or not heading:
        return None

    def of_type(model: type[_E], order: Iterable[str] | None = None) -> list[_E]:
        by_id = {entry.id: entry for entry in entries if isinstance(entry, model)}
        return [by_id[entry_id] for entry_id in (by_id if order is None else order) if entry_id in by_id]

    job = Job(
        id=heading.job_id,
        config=as_json(tree),
        schemas={schema.id: schema for schema in of_type(Schema)},
        sources=[
            *(Source.model_construct(id=source_id) for source_id in undeclared),
            *of_type(Source, source_order),
        ],
        load_checks=of_type(LoadCheck),
        regular_metrics=of_type(RegularMetric),
        trend_metrics=of_type(TrendMetric),
        composed_metrics=of_type(ComposedMetric, metric_order),
        checks=of_type(MetricCheck),
        connections=connections,
        targets=targets,
    )
    _require_one_grouping(job, found, faults)
    _refuse_sensitive_profiles(job, found, bool(settings and settings.enablers.enable_case_sensitivity), faults)
    return None if faults.messages else job


def _require_one_grouping(job: Job, found: Sequence[Found], faults: Faults) -> None:
    paths = {(each.family, each.id): each.path for each in found}
    users = [("metric", metric_id, named) for metric_id, named in job.inputs.items()]
    users += [("check", check.id, check.metric_ids) for check in job.checks]
    for family, entry_id, named in users if job.groupings else ():
        unlike = {grouping_key(job.groupings[each]): each for each in reversed(named) if each in job.groupings}
        if len(unlike) > 1:
            told = (f"'{each}' by [{listing(job.groupings[each])}]" for each in named if each in unlike.values())
            faults.add(
                paths[family, entry_id],
                f"its metrics are grouped in different ways: {' and '.join(told)}; "
                "give them the same groupBy, or leave it out of all but one",
            )
    for check in job.checks:
        if check.min_rows is not None and not job.grouping_of(check):
            faults.add((*paths["check", check.id], "minRows"), "it is for groups, and no metric here has a groupBy")


def _refuse_sensitive_profiles(job: Job, found: Sequence[Found], is_case_sensitive: bool, faults: Faults) -> None:
    """As far as names tell. A column that is derived from a sensitive one is refused when its source is opened."""

    def path_of(name: str) -> str:
        return f"{name if is_case_sensitive else name.lower()}."

    secrets: dict[str, list[str]] = {}
    for source in job.sources:
        above = secrets[source.parent_sources[0]] if isinstance(source, FilterSource) else []
        secrets[source.id] = [*above, *map(path_of, source.sensitive_columns)]
    for metric in (each for each in job.regular_metrics if isinstance(each.params, Distribution)):
        own = path_of(metric.columns[0])
        if any(own.startswith(each) or each.startswith(own) for each in secrets[metric.source]):
            path = next(each.path for each in found if (each.family, each.id) == ("metric", metric.id))
            faults.add(path, refusal_of(metric.columns[0]))


def _kinds_by_id(found: Sequence[Found], faults: Faults) -> dict[str, dict[str, str]]:
    first: dict[tuple[str, str], Found] = {}
    kinds: dict[str, dict[str, str]] = {"source": {}}
    for each in found:
        if each.id is None:
            continue
        earlier = first.setdefault((each.family, each.id), each)
        if earlier is not each:
            faults.add((*each.path, "id"), f"the {each.family} id '{each.id}' is taken by {show_path(earlier.path)}")
        kinds.setdefault(each.family, {})[each.id] = earlier.kind
    return kinds


def _require_use(frames: Sequence[str], found: Sequence[Found], declared: Iterable[str], faults: Faults) -> None:
    """A frame under a misspelt id would leave the job checking the file that it was meant to replace."""
    used = [name for each in found for name in (each.data.get("source"), *_depends_on(each))]
    for source_id in frames:
        if source_id not in used:
            hint = did_you_mean(source_id, declared)
            faults.add((), f"a frame is given for the source '{source_id}', which the job never names{hint}")


def _depends_on(entry: Found) -> list[str]:
    """From the raw entry, so that a cycle is found among entries that have other faults too."""
    formula, parents = entry.data.get("formula"), entry.data.get("parentSources")
    if isinstance(formula, str):
        return metrics_named(formula)
    return [parent for parent in parents if isinstance(parent, str)] if isinstance(parents, list) else []


def _dependency_order(found: Sequence[Found], family: str, faults: Faults) -> list[str]:
    members: dict[str, Found] = {}
    for each in found:
        if each.family == family and each.id:
            members.setdefault(each.id, each)
    graph = {entry_id: _depends_on(each) for entry_id, each in members.items()}
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            faults.add(members[cycle[0]].path, f"the {family} depends on itself: {' -> '.join(cycle)}")
            graph |= {entry_id: [] for entry_id in cycle}
