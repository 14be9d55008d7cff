"""Where each kind of entry stands in `jobConfig`, and the walk that finds the entries."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field, replace
from pkgutil import resolve_name
from typing import Any, TypeAlias

from checkmill.checks.load import LOAD_CHECKS
from checkmill.checks.snapshot import SNAPSHOT_CHECKS, ExpressionCheck
from checkmill.entries.sources import STREAM, Source
from checkmill.entries.virtual import VIRTUAL_SOURCES
from checkmill.frozen import frozen
from checkmill.job.faults import Faults
from checkmill.job.rules.ids import derived_id
from checkmill.job.tree import KeyPath
from checkmill.metrics.definition import DEFINITIONS
from checkmill.metrics.entries import ComposedMetric, RegularMetric
from checkmill.metrics.trends import TREND_METRICS
from checkmill.model import Entry, choose, refusal


class Kinds(Mapping[str, Any]):
    """Models by kind. Each is given as `module:class` under `checkmill`, and imported when a job uses it."""

    def __init__(self, **models: str) -> None:
        self._models = models

    def __getitem__(self, kind: str) -> Any:
        return resolve_name(f"checkmill.{self._models[kind]}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


@frozen
class Section:
    """A list of entries whose ids are unique within `family`."""

    family: str
    model: type[Entry] | None = None
    kinds: Mapping[str, type[Entry]] = field(default_factory=dict)
    """In place of `model`, where each entry has a `kind`."""
    known_as: str = ""
    """The kind that all its entries have for those that refer to them, if not their own."""


Layout: TypeAlias = "Section | Mapping[str, Layout] | Callable[[], Layout]"
"""A function stands for a part whose models are slow to import, and that most jobs lack."""


def _connections() -> Layout:
    from checkmill.sources.iceberg.entry import IcebergConnection
    from checkmill.sources.kafka.connection import KafkaConnection
    from checkmill.sources.tables.entries import DATABASE_CONNECTIONS

    models: dict[str, type[Entry]] = {**DATABASE_CONNECTIONS, "kafka": KafkaConnection, "iceberg": IcebergConnection}
    return {name: Section("connection", model) for name, model in models.items()}


def _sources_of(model: str, known_as: str = "") -> Layout:
    return lambda: Section("source", resolve_name(f"checkmill.sources.{model}"), known_as=known_as)


def _trend_checks() -> Layout:
    from checkmill.checks.drift.check import Drift
    from checkmill.checks.trend import TREND_CHECKS

    return {check.name: Section("check", check) for check in (*TREND_CHECKS, Drift)}


FILE_SOURCES = Kinds(
    delimited="sources.delimited.entry:DelimitedSource",
    fixed="sources.delimited.entry:FixedSource",
    parquet="sources.parquet.entry:ParquetSource",
    orc="sources.orc.entry:OrcSource",
    avro="sources.avro.entry:AvroSource",
    json="sources.json.entry:JsonSource",
)
"""Each format is a kind of `sources.file`, and of `streams.file`."""


def _file_streams() -> Layout:
    from checkmill.entries.streams import as_stream

    return Section("source", kinds={kind: as_stream(model) for kind, model in FILE_SOURCES.items()}, known_as=STREAM)


LAYOUT: Mapping[str, Layout] = {
    "connections": _connections,
    "schemas": Section(
        "schema",
        kinds=Kinds(
            delimited="entries.schemas:ListedSchema",
            fixedFull="sources.delimited.entry:FixedFullSchema",
            fixedShort="sources.delimited.entry:FixedShortSchema",
            avro="sources.avro.entry:AvroSchema",
            hive="entries.schemas:HiveSchema",
            registry="sources.avro.entry:RegistrySchema",
        ),
    ),
    "sources": {
        "file": Section("source", kinds=FILE_SOURCES),
        "table": _sources_of("tables.entries:TableSource"),
        "greenplum": _sources_of("tables.entries:GreenplumSource"),
        "hive": _sources_of("hive.entry:HiveSource"),
        "iceberg": _sources_of("iceberg.entry:IcebergSource"),
        "kafka": _sources_of("kafka.entry:KafkaSource"),
        "custom": _sources_of("custom.entry:CustomSource"),
        "frame": Section("source", Source),
    },
    "virtualSources": Section("source", kinds=VIRTUAL_SOURCES),
    "streams": {
        "kafka": _sources_of("kafka.entry:KafkaStream", known_as=STREAM),
        "file": _file_streams,
    },
    "virtualStreams": Section(
        "source",
        kinds=Kinds(filter="entries.streams:FilterStream", select="entries.streams:SelectStream"),
        known_as=STREAM,
    ),
    "loadChecks": {check.name: Section("check", check) for check in LOAD_CHECKS},
    "metrics": {
        "regular": dict.fromkeys(DEFINITIONS, Section("metric", RegularMetric)),
        "composed": Section("metric", ComposedMetric),
        "trend": Section("metric", kinds=TREND_METRICS),
    },
    "checks": {
        "snapshot": {check.name: Section("check", check) for check in SNAPSHOT_CHECKS},
        "trend": _trend_checks,
        "expression": Section("check", ExpressionCheck),
    },
}


def section_at(*keys: str) -> Any:
    """A `Section`, or those under these keys by name."""
    layout: Any = LAYOUT
    for key in keys:
        layout = layout[key]() if callable(layout[key]) else layout[key]
    return layout


@frozen
class Found:
    """An entry that is yet to be validated."""

    path: KeyPath
    data: dict[str, Any]
    family: str
    kind: str
    model: type[Entry] | None

    @property
    def id(self) -> str | None:
        entry_id = self.data.get("id")
        return entry_id if isinstance(entry_id, str) else None


def find_entries(tree: Any, layout: Layout, path: KeyPath, faults: Faults) -> Iterator[Found]:
    """Those that are written, and the metric of each drift check that names a column."""
    written = list(_walk(tree, layout, path, faults))
    taken = {each.id for each in written if each.family == "metric"}
    for each in written:
        is_drift = (each.family, each.kind) == ("check", "drift")
        if is_drift and each.data.keys() >= {"source", "column"} and "metric" not in each.data:
            yield from _with_profile(each, taken)
        else:
            yield each


def _with_profile(check: Found, taken: set[str | None]) -> Iterator[Found]:
    from checkmill.checks.drift.check import OF_THE_METRIC

    metric_id = derived_id(re.sub(r"[^\w.-]", "_", check.id or "drift"), "profile")
    while metric_id in taken:
        metric_id = derived_id(metric_id, "drift")
    taken.add(metric_id)
    metric = {key: value for key, value in check.data.items() if key in OF_THE_METRIC}
    own = {key: value for key, value in check.data.items() if key not in metric}
    column = metric.pop("column")
    if column and isinstance(column, str):
        yield Found(check.path, metric | {"id": metric_id, "columns": [column]}, "metric", "profile", RegularMetric)
        yield replace(check, data=own | {"metric": metric_id})
    else:
        yield check  # whose validation tells of the column


def _walk(tree: Any, layout: Layout, path: KeyPath, faults: Faults) -> Iterator[Found]:
    if callable(layout):
        yield from _walk(tree, layout(), path, faults)
    elif isinstance(layout, Section):
        yield from _entries_of(tree, layout, path, faults)
    elif not isinstance(tree, dict):
        faults.expected(path, "model", tree)
    else:
        for key, value in tree.items():
            if key in layout:
                yield from _walk(value, layout[key], (*path, key), faults)
            else:
                faults.add((*path, key), refusal(key, list(layout)))
                yield from _strays(value, layout, (*path, key))


def _strays(items: Any, layout: Mapping[str, Layout], path: KeyPath) -> Iterator[Found]:
    """Entries under a misspelt name keep their ids, so that what refers to them is not at fault too."""
    sibling = next((section for section in layout.values() if isinstance(section, Section)), None)
    if sibling and isinstance(items, list):
        for index, item in enumerate(items):
            if isinstance(item, dict):
                yield Found((*path, index), item, sibling.family, "", None)


def _entries_of(items: Any, section: Section, path: KeyPath, faults: Faults) -> Iterator[Found]:
    if not isinstance(items, list):
        faults.expected(path, "tuple", items)
        return
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            faults.expected((*path, index), "model", item)
        elif section.kinds:
            kind = _kind_of(item, section, (*path, index, "kind"), faults)
            yield Found((*path, index), item, section.family, section.known_as or kind, section.kinds.get(kind))
        else:
            yield Found((*path, index), item, section.family, section.known_as or str(path[-1]), section.model)


def _kind_of(item: dict[str, Any], section: Section, path: KeyPath, faults: Faults) -> str:
    try:
        if "kind" not in item:
            raise ValueError(f"this key is required: one of {', '.join(section.kinds)}")
        return choose(item["kind"], tuple(section.kinds))
    except ValueError as error:
        faults.add(path, str(error))
        return ""
