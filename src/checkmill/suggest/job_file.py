"""A job for a source: drawn up from the findings, tried on the source, and written as HOCON with comments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from checkmill.compute.relation import Relation
from checkmill.errors import DataError
from checkmill.job.printing import quoted
from checkmill.suggest.findings import Findings, slug
from checkmill.suggest.hocon import Noted, Verbatim, comment, hocon
from checkmill.suggest.job_checks import Check, checks_for
from checkmill.suggest.probe import SOURCE_ID, Probe, Subject, Tree
from checkmill.wording import counted, listing

_log = logging.getLogger(__name__)

_TOPICS = ("Volume", "Keys", "Completeness", "Domains", "Ranges", "Formats")
_UNDECLARABLE = ("binary", "array", "map", "struct", "void", "other")


def job_file(found: Findings, probe: Probe) -> str:
    if not found.rows:
        raise DataError("the source has no rows to learn from")
    checks = sorted(checks_for(found, probe), key=lambda check: _TOPICS.index(check.topic))
    probe.progress("Trying the job")
    trial: Tree = {"metrics": {"regular": _metrics(checks)}, "checks": {"expression": _entries(checks, False)}}
    if unfit := [check.check_id for check in probe.run(found.subject, trial).checks if not check.passed]:
        _log.warning("These checks did not pass on the data, and are left out: %s", listing(unfit))
    return _text(found, [check for check in checks if check.id not in unfit])


def _described(found: Findings) -> Subject:
    lists = {"keyFields": list(found.key), "sensitiveColumns": found.personal, "explainBy": list(found.explain_by)}
    return replace(found.subject, entry=found.subject.entry | {name: names for name, names in lists.items() if names})


def _metrics(checks: Sequence[Check]) -> dict[str, list[Tree]]:
    by_kind: dict[str, list[Tree]] = {}
    for metric_id, each in {metric_id: each for check in checks for metric_id, each in check.metrics.items()}.items():
        by_kind.setdefault(each.kind, []).append(each.entry(metric_id))
    return by_kind


def _entries(checks: Sequence[Check], with_notes: bool) -> list[Tree | Noted]:
    entries: list[Tree | Noted] = []
    for before, check in zip([None, *checks], checks, strict=False):
        entry: Tree = {"id": check.id, "description": check.description, "formula": check.formula}
        entry |= {"isCritical": True} if check.is_critical else {}
        heading = [] if before and before.topic == check.topic else [f"--- {check.topic} ---"]
        entries.append(Noted(entry, *heading, check.remark) if with_notes else entry)
    return entries


def _schema(subject: Subject, relation: Relation) -> tuple[list[Tree], Tree]:
    """The schemas to declare, and the load checks."""
    names, check = [each.name for each in relation.columns], {"source": SOURCE_ID}
    is_declarable = all(each.name and each.type.kind not in _UNDECLARABLE for each in relation.columns)
    # JSON's types are inferred from each day's values, so they may differ with no fault in the data.
    if is_declarable and len({name.lower() for name in names}) == len(names) and subject.entry.get("kind") != "json":
        fields = [{"name": each.name, "type": str(each.type)} for each in relation.columns]
        schemas = [*subject.schemas, {"id": "expected", "kind": "delimited", "schema": fields}]
        return schemas, {"schemaMatch": [{"id": "has_schema", **check, "schema": "expected", "ignoreOrder": True}]}
    checks: Tree = {"exactColumnNum": [{"id": "has_no_other_columns", **check, "option": len(names)}]}
    if named := [name for name in names if name and names.count(name) == 1]:
        checks["columnsExist"] = [{"id": "has_columns", **check, "columns": named}]
    return list(subject.schemas), checks


def _text(found: Findings, checks: Sequence[Check]) -> str:
    subject = _described(found)
    schemas, load_checks = _schema(subject, found.relation)
    source_notes = list(subject.notes)
    if subject.family == "file":
        source_notes.append('For a file each day, put the date in the path: "orders/"${referenceDate}".csv"')
    if subject.entry.get("kind") == "delimited":
        source_notes.append("Columns are read as text, so a bad value fails its format check and not the whole source.")
    if "sensitiveColumns" in subject.entry:
        source_notes.append("The sensitiveColumns look personal. Their values are masked in all results.")
    if "explainBy" in subject.entry:
        source_notes.append("A failed check names the values of the explainBy columns in which its trouble lies.")
    anomaly = {"id": "usual_volume", "description": "About as many rows as usual", "metric": "rows"}
    job = {
        "jobId": slug(subject.name, SOURCE_ID),
        **({"connections": Verbatim("${connectionFiles.jobConfig.connections}")} if subject.connection_files else {}),
        f"sources.{subject.family}": Noted([{"id": SOURCE_ID, **subject.entry}], *source_notes),
        **({"schemas": schemas} if schemas else {}),
        "loadChecks": Noted(load_checks, "The columns, as they are now."),
        "metrics.regular": Noted(_metrics(checks), "A metric keeps its rows in error, to show with a failed check."),
        "checks.trend.anomaly": Noted([anomaly], "It learns from 14 runs first. `checkmill backfill` can supply them."),
        "checks.expression": Noted(_entries(checks, True), *found.notes_on_columns),
    }
    lines = [
        comment(f"Suggested by `checkmill suggest` from {counted(found.rows, 'row')}. Every check passed on them."),
        comment("It describes the data as it is, faults included. Read it, and drop what is true only by chance."),
    ]
    if subject.connection_files:
        includes = [f"  include required({quoted(str(Path(name).absolute()))})" for name in subject.connection_files]
        lines += ["", comment("The connection and its secrets stay in their own file."), "connectionFiles {"]
        lines += [*includes, "}", ""]
    return "\n".join([*lines, f"jobConfig {hocon(job)}", ""])
