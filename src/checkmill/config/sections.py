"""Where each kind of entry stands in `jobConfig`, and the walk that finds the entries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from checkmill.checks.load import LOAD_CHECKS
from checkmill.checks.snapshot import SNAPSHOT_CHECKS, ExpressionCheck
from checkmill.checks.trend import TREND_CHECKS
from checkmill.config.faults import Faults
from checkmill.config.tree import KeyPath, show_path
from checkmill.errors import not_built
from checkmill.metrics.definition import DEFINITIONS
from checkmill.metrics.entries import ComposedMetric, RegularMetric
from checkmill.metrics.trends import TREND_METRICS
from checkmill.model import Entry, choose, refusal
from checkmill.sources.delimited.entry import DelimitedSource
from checkmill.sources.entries import FilterSource, ParquetSource, Schema
from checkmill.sources.kafka import KafkaConnection


@dataclass(frozen=True)
class Section:
    """A list of entries whose ids are unique within `family`."""

    family: str
    model: type[Entry] | None = None
    kinds: Mapping[str, type[Entry] | None] = field(default_factory=dict)
    """In place of `model`, where each entry has a `kind`. None marks a kind that is not built."""


Layout: TypeAlias = "Section | Mapping[str, Layout]"
"""A section with neither a model nor kinds is a part of the format that is not built."""


def _unbuilt(names: str) -> dict[str, None]:
    return dict.fromkeys(names.split())


_DATABASES = "postgres greenplum mysql mssql oracle clickhouse h2 sqlite jdbc sqlalchemy iceberg".split()  # noqa: SIM905

LAYOUT: Mapping[str, Layout] = {
    "connections": {
        "kafka": Section("connection", KafkaConnection),
        **dict.fromkeys(_DATABASES, Section("connection")),
    },
    "schemas": Section("schema", kinds={"delimited": Schema, **_unbuilt("fixedFull fixedShort avro hive registry")}),
    "sources": {
        "file": Section(
            "source",
            kinds={"delimited": DelimitedSource, "parquet": ParquetSource, **_unbuilt("fixed orc avro json")},
        ),
        **dict.fromkeys(("table", "greenplum", "hive", "iceberg", "kafka", "custom"), Section("source")),
    },
    "virtualSources": Section("source", kinds={"filter": FilterSource, **_unbuilt("select aggregate join sql")}),
    "streams": dict.fromkeys(("kafka", "file"), Section("source")),
    "virtualStreams": Section("source"),
    "loadChecks": {check.name: Section("check", check) for check in LOAD_CHECKS},
    "metrics": {
        "regular": dict.fromkeys(DEFINITIONS, Section("metric", RegularMetric)),
        "composed": Section("metric", ComposedMetric),
        "trend": Section("metric", kinds=TREND_METRICS),
    },
    "checks": {
        "snapshot": {check.name: Section("check", check) for check in SNAPSHOT_CHECKS},
        "trend": {**{check.name: Section("check", check) for check in TREND_CHECKS}, "anomaly": Section("check")},
        "expression": Section("check", ExpressionCheck),
    },
}


@dataclass(frozen=True)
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
    if isinstance(layout, Section):
        yield from _entries_of(tree, layout, path, faults)
    elif not isinstance(tree, dict):
        faults.expected(path, "model", tree)
    else:
        for key, value in tree.items():
            if key in layout:
                yield from find_entries(value, layout[key], (*path, key), faults)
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
    if items and not section.model and not section.kinds:  # an empty section asks for nothing
        faults.add(path, not_built(show_path(path)))
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            faults.expected((*path, index), "model", item)
        elif section.kinds:
            kind = _kind_of(item, section, (*path, index, "kind"), faults)
            yield Found((*path, index), item, section.family, kind, section.kinds.get(kind))
        else:
            yield Found((*path, index), item, section.family, str(path[-1]), section.model)


def _kind_of(item: dict[str, Any], section: Section, path: KeyPath, faults: Faults) -> str:
    built = tuple(kind for kind, model in section.kinds.items() if model)
    try:
        if "kind" not in item:
            raise ValueError(f"this key is required: one of {', '.join(built)}")
        return choose(item["kind"], built, tuple(kind for kind in section.kinds if kind not in built))
    except ValueError as error:
        faults.add(path, str(error))
        return ""
