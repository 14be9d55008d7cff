"""The columns by which a source's failures may be explained."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from checkmill.compute.catalog import Catalog, OpenSource
from checkmill.compute.relation import Located
from checkmill.entries.sources import ExplainBy, cannot_explain_by
from checkmill.entries.virtual import FilterSource, QuerySource, SqlSource
from checkmill.errors import DataError
from checkmill.job.model import Job
from checkmill.metrics.across_sources import ReturnedRows
from checkmill.metrics.entries import RegularMetric

MOST_VALUES = 200
"""Of a column that `auto` searches."""


def explain_by(job: Job, source_id: str) -> ExplainBy | None:
    """A filter has its parent's columns, and so its `explainBy`, unless it has its own."""
    source = next((each for each in job.sources if each.id == source_id), None)
    if isinstance(source, FilterSource) and not source.explain_by:
        return explain_by(job, source.parent_sources[0])
    return source.explain_by if source else None


def refused_columns(job: Job, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """For each listed column that cannot be used: the id of its source, and why. No data is read."""
    for source in job.sources:
        if isinstance(source.explain_by, tuple) and source.id not in catalog.causes:
            for name in source.explain_by:
                try:
                    _locate(catalog[source.id], name)
                except DataError as error:
                    yield source.id, str(error)


def searched(job: Job, source_id: str, source: OpenSource, own: Sequence[str]) -> list[str]:
    """The `own` columns of a rule would only say again what it found."""
    by = explain_by(job, source_id) or ()
    names = _harmless(job, source) if by == "auto" else by
    taken, found = [*map(source.relation.locate, own)], []
    for name in names:
        with suppress(DataError):
            if not any(map((located := _locate(source, name)).overlaps, taken)):
                taken.append(located)
                found.append(name)
    return found


def asked_about(job: Job, entry: RegularMetric, source: OpenSource) -> list[str]:
    """The columns that the conditions of a rule's query name. It may be in any database's SQL, so it is not parsed."""
    query = next((each for each in job.sources if each.id in entry.params.other_sources), None)
    if not (isinstance(entry.params, ReturnedRows) and isinstance(query, QuerySource | SqlSource)):
        return []
    text = query.query if isinstance(query, QuerySource) else query.query.text
    conditions = "".join(re.split(r"\b(?:where|having)\b", text.lower())[1:])
    names = (each.name for each in source.relation.columns if source.relation.has(each.name))
    return [each for each in names if re.search(rf"(?<![\w']){re.escape(each.lower())}(?![\w'])", conditions)]


def _harmless(job: Job, source: OpenSource) -> list[str]:
    """A column with the name of another source's sensitive one, such as a join's other key, may have its values."""
    from checkmill.compute.privacy import is_personal

    secrets = {name.lower() for each in job.sources for name in each.sensitive_columns}
    names = (each.name for each in source.relation.columns)
    return [each for each in names if each.lower() not in secrets and not is_personal(each, ())]


def _locate(source: OpenSource, name: str) -> Located:
    located = source.relation.locate(name)
    if any(map(located.overlaps, source.sensitive)):
        raise DataError(cannot_explain_by(name))
    if located.type.children or located.type.kind in ("binary", "other", "void"):
        raise DataError(f"the column '{name}' is of type {located.type}, and not text, numbers, dates or booleans")
    return located
