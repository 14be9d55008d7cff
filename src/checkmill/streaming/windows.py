"""A closed window as the batch job that checks it."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from pathlib import Path

from checkmill.checks.base import MetricCheck
from checkmill.checks.evidence import Gap
from checkmill.checks.load import LoadCheck
from checkmill.entries.sources import Source
from checkmill.entries.virtual import VirtualSource
from checkmill.job.dependencies import sources_of
from checkmill.job.loading import Setup
from checkmill.job.model import Job
from checkmill.runs.explaining.columns import explain_by
from checkmill.sources.parquet.entry import ParquetSource
from checkmill.streaming.windowed import has_own_windows


@dataclass(frozen=True)
class StreamWindow:
    """What one stream has for a window."""

    records: int
    file: Path | None
    """None if its columns are not known, or cannot be matched."""
    sensitive: tuple[str, ...] = ()
    fault: str = ""
    """Why its records cannot be read together."""
    gaps: tuple[str, ...] = ()
    """What is missing from them."""


def window_setup(setup: Setup, parts: Mapping[str, StreamWindow], allows_empty: bool) -> tuple[Setup, set[str]]:
    """`setup` is for the window's start. The answer also has the ids of the checks that are skipped.

    A source that cannot be read is left out of the job, and a gap says why.
    """
    job = setup.job
    streams = _streams_beneath(job)
    readable = {stream for stream, part in parts.items() if part.file}
    origins = sources_of(job, (each.id for each in (*job.regular_metrics, *job.trend_metrics, *job.composed_metrics)))

    def is_skipped(check: MetricCheck | LoadCheck) -> bool:
        own = [check.source] if isinstance(check, LoadCheck) else [s for m in check.metric_ids for s in origins[m]]
        used = [parts[stream] for source_id in own for stream in streams[source_id]]
        return not all(each.records for each in used) and not any(each.fault for each in used)

    checks: list[MetricCheck | LoadCheck] = [*job.load_checks, *job.checks]
    skipped = {each.id for each in checks if allows_empty and is_skipped(each)}
    job = replace(
        job,
        sources=[_for_window(each, parts, setup) for each in job.sources if streams[each.id] <= readable],
        load_checks=[each for each in job.load_checks if each.id not in skipped],
        checks=[each for each in job.checks if each.id not in skipped],
    )
    window = setup.settings.streaming and setup.settings.streaming.window
    return replace(setup, job=job, gaps=list(_gaps(parts, streams)), window=window.length if window else None), skipped


def _gaps(parts: Mapping[str, StreamWindow], streams: Mapping[str, Set[str]]) -> Iterator[Gap]:
    for stream, part in parts.items():
        for sources in (frozenset([source_id]) for source_id, own in streams.items() if stream in own):
            if part.fault:
                yield Gap(part.fault, sources, "unreadable")
            yield from (Gap(cause, sources) for cause in part.gaps)
            if not part.records:
                yield Gap(f"Stream '{stream}' has no records in this window", sources, "empty")


def _for_window(source: Source, parts: Mapping[str, StreamWindow], setup: Setup) -> Source:
    # A source whose entry has not changed would keep the rows that it had in the last window.
    description = setup.reference_date.isoformat()
    if source.id not in parts:
        return source.model_copy(update={"description": description})
    return ParquetSource.model_construct(
        id=source.id,
        description=description,
        kind="parquet",
        path=str(parts[source.id].file),
        key_fields=source.key_fields,
        allow_empty=source.allow_empty,
        explain_by=explain_by(setup.job, source.id),
        sensitive_columns=(*source.sensitive_columns, *parts[source.id].sensitive),
    )


def _streams_beneath(job: Job) -> dict[str, Set[str]]:
    """By source: the streams whose windows give it its rows."""
    streams: dict[str, Set[str]] = {}
    for source in job.sources:
        parents = source.parent_sources if isinstance(source, VirtualSource) else ()
        streams[source.id] = {source.id} if has_own_windows(source) else {s for each in parents for s in streams[each]}
    return streams
