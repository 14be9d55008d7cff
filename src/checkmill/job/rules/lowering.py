"""Lower valid rules to a job: each rule becomes a metric and a check with one id."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from checkmill.entries.virtual import QuerySource, tables_named
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.job.rules import kinds
from checkmill.job.rules.connections import lower_connection
from checkmill.job.rules.ids import default_id, derived_id
from checkmill.job.rules.lowered import From, Lowered
from checkmill.job.rules.model import RulesFile, Table
from checkmill.job.rules.tables import Tables
from checkmill.job.tree import KeyPath, lookup
from checkmill.job.variables import Occasion

_NAME_A_COLUMN = "expected table.column, as in customers.id"
_DRIFT = "checks.trend.drift"
_OF_LEARNING = ("sensitivity", "min_history", "calendar")


@frozen
class _Part:
    """What is particular to one check of a rule. A rule about several columns, each on its own, has several."""

    at: KeyPath
    metric: str | None
    columns: Sequence[str] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    check: str = "checks.snapshot.withinLimits"
    check_keys: Mapping[str, Any] = field(default_factory=dict)
    named: Sequence[str] | None = None
    """What its default id shows, if not the columns."""
    query: Mapping[str, Any] | None = None
    """The keys of a source that gives its failing rows."""


def lower(rules: RulesFile, default_job_id: str, occasion: Occasion, job: Lowered) -> None:
    job.set(
        {
            "jobId": From(rules.job or default_job_id, ("job",)),
            "jobDescription": From(rules.description, ("description",)),
            "jobMetadata": From(rules.metadata, ("metadata",)),
            "dateVariables": job.plain(("dateVariables",)),
            "schemas": rules.schemas and [_with_schema_file(each, job) for each in rules.schemas],
        }
    )
    connections = {name: lower_connection(name, each, job) for name, each in (rules.connections or {}).items()}
    tables = Tables(rules.tables, connections, occasion.frames, job)
    for name, table in rules.tables.items():
        if table.rules or table.key or table.rejects or table.accepted:
            _TableRules(name, table, tables, occasion, job).lower()
    if not job.faults and not any(table.rules or table.key for table in rules.tables.values()):
        job.faults.append((("tables",), "no table has rules or a key, so nothing would be checked"))
    job.set({"targets": _with_target_files(rules.targets, job)})


def _with_schema_file(schema: dict[str, Any], job: Lowered) -> dict[str, Any]:
    return schema | {"schema": job.path(schema.get("schema"))} if str(schema.get("kind")).lower() == "avro" else schema


def _with_target_files(tree: Any, job: Lowered) -> Any:
    if isinstance(tree, list):
        return [_with_target_files(each, job) for each in tree]
    if not isinstance(tree, dict):
        return tree
    tree = {
        key: job.path(each) if key == "templateFile" else _with_target_files(each, job) for key, each in tree.items()
    }
    if path := lookup(tree, "save", "path"):
        tree["save"]["path"] = job.path(path)
    return tree


class _TableRules:
    def __init__(self, name: str, table: Table, tables: Tables, occasion: Occasion, job: Lowered) -> None:
        self._name, self._table, self._tables, self._occasion, self._job = name, table, tables, occasion, job
        self._source = tables.source(name)

    def lower(self) -> None:
        if key := self._table.key:
            at: KeyPath = ("tables", self._name, "key")
            self._add(kinds.Key(), _Part(at, "repeatedRows", key, {"countNulls": True}, named=()), at, at)
        for index, rule in enumerate(self._table.rules):
            at = ("tables", self._name, "rules", index)
            parts = list(self._parts(rule, at))
            if rule.id and len(parts) > 1:
                self._job.faults.append(((*at, "id"), "an id names one check, so give each column a rule of its own"))
                continue
            for part in parts:
                self._add(rule, part, at, origin=at if len(parts) == 1 else part.at)

    def _add(self, rule: kinds.Rule, part: _Part, at: KeyPath, origin: KeyPath) -> None:
        job, rule_id = self._job, rule.id or self._default_id(rule, part, at)
        if earlier := job.entries.get(("check", rule_id)):
            taken = f"its id, {rule_id}, is also that of the rule {job.place_of(earlier)}"
            job.faults.append((origin, f"{taken}; give one of them an id of its own, as in id: my_rule"))
            return
        named = {"owner": rule.owner or self._table.owner, "runbook": rule.runbook}
        metadata = [*(rule.metadata or ()), *(f"{key}={text}" for key, text in named.items() if text)]
        if isinstance(rule, kinds.MeasuredRule):
            self._add_metric(rule_id, rule, part, at, origin)
            subject = {"metric": rule_id, "minRows": rule.min_rows}
        else:
            subject = {"source": self._source}
        check = {"id": rule_id, **subject, **part.check_keys, **_severity(rule)}
        job.add("check", part.check, check | {"description": rule.description, "metadata": metadata or None}, origin)

    def _add_metric(self, rule_id: str, rule: kinds.MeasuredRule, part: _Part, at: KeyPath, origin: KeyPath) -> None:
        params = part.params
        if part.query:
            params = {"query": derived_id(rule_id, "query")}
            self._job.add("source", "virtualSources", {"id": params["query"], "kind": "query", **part.query}, origin)
        metric = {
            "id": rule_id,
            "source": self._source,
            "columns": From(part.columns or None, part.at),
            "params": From(params or None, part.at),
            "filter": self._job.sql((*at, "where")),
            "groupBy": From(rule.by, (*at, "by")),
            "maxGroups": rule.max_groups,
            "allowEmpty": rule.allow_empty,
            "skipUnreadable": rule.skip_unreadable,
        }
        self._job.add("metric", f"metrics.regular.{part.metric}", metric, origin)

    def _default_id(self, rule: kinds.Rule, part: _Part, at: KeyPath) -> str:
        start = f"{self._name}.{rule.name}"
        if isinstance(rule, kinds.Value | kinds.Usual):
            start += f".{getattr(rule, rule.name).name}"
        sql = self._job.written(part.at) if isinstance(rule, kinds.Holds | kinds.NoRows) else None
        named = part.columns if part.named is None else part.named
        return default_id(start, named, rule.by or (), sql, self._job.written((*at, "where")))

    def _parts(self, rule: kinds.Rule, rule_at: KeyPath) -> Iterator[_Part]:
        at = (*rule_at, rule.name)
        pattern = From(getattr(rule, "format", None), (*rule_at, "format"))
        match rule:
            case kinds.NotNull():
                yield _Part(at, "nullRows", rule.not_null)
            case kinds.Unique():
                yield _Part(at, "repeatedRows", rule.unique)
            case kinds.OneOf():
                for column, values in rule.one_of.items():
                    yield _Part((*at, column), "unlistedRows", [column], {"values": values})
            case kinds.Between():
                for column, (low, high) in rule.between.items():
                    params: dict[str, Any] = {"low": low, "high": high, "format": pattern}
                    yield _Part((*at, column), "outOfRangeRows", [column], params)
            case kinds.Matches():
                for column, regex in rule.matches.items():
                    yield _Part((*at, column), "mismatchedRows", [column], {"regex": regex})
            case kinds.Length():
                for column, (low, high) in rule.length.items():
                    yield _Part((*at, column), "wrongLengthRows", [column], {"low": low, "high": high})
            case kinds.Type():
                has_dates = any(map(_is_temporal, rule.type.values()))
                for column, name in rule.type.items():
                    own = pattern if _is_temporal(name) or not has_dates else None
                    yield _Part((*at, column), "wrongTypeRows", [column], {"type": name, "format": own})
            case kinds.Holds():
                yield _Part(at, "failingRows", params={"condition": self._job.sql(at)})
            case kinds.References():
                yield from self._references(rule, at)
            case kinds.NoRows():
                yield from self._no_rows(at)
            case kinds.SameAs():
                yield from self._same_as(rule, at)
            case kinds.Value():
                ends = dict(zip(("atLeast", "atMost"), rule.ends, strict=True))
                yield _Part(at, rule.value.metric, rule.value.columns, {}, "checks.snapshot.inRange", ends)
            case kinds.Usual():
                keys = rule.model_dump(include={*_OF_LEARNING, "direction", "season"}, by_alias=True)
                yield _Part(at, rule.usual.metric, rule.usual.columns, {}, "checks.trend.anomaly", keys)
            case kinds.Drift():
                keys = rule.model_dump(include=set(_OF_LEARNING), by_alias=True)
                for place, column in enumerate(rule.drift):
                    yield _Part((*at, place) if rule.drift[1:] else at, "profile", [column], {}, _DRIFT, keys)
            case kinds.Fresh():
                by_date = "slice" if self._table.slice else "reference" if self._occasion.has_date else "execution"
                as_of = rule.as_of or by_date
                params = {"asOf": From(as_of, (*rule_at, "asOf")), "dateFormat": pattern}
                for column, age in rule.fresh.items():
                    seconds = age.length.total_seconds()
                    most = {"atMost": int(seconds) if seconds.is_integer() else seconds}
                    yield _Part((*at, column), "freshness", [column], params, "checks.snapshot.inRange", most)
            case kinds.Columns(columns=dict(columns)):
                types = {name: each for name, each in columns.items() if each is not None}
                wanted = {"columns": From(list(columns), at), "types": From(types or None, at), "only": rule.only}
                yield _Part(at, None, check="loadChecks.hasColumns", check_keys=wanted)
            case kinds.Columns():
                yield _Part(at, None, check="loadChecks.columnsUnchanged", named=[kinds.UNCHANGED])

    def _references(self, rule: kinds.References, at: KeyPath) -> Iterator[_Part]:
        pairs = {column: self._tables.parent_in(text) for column, text in rule.references.items()}
        for column, text in rule.references.items():
            if not pairs[column]:
                is_named = "." in text.strip(".") and text not in self._tables
                why = self._tables.lack(text.rpartition(".")[0]) if is_named else _NAME_A_COLUMN
                self._job.faults.append(((*at, column), why))
        found = [each for each in pairs.values() if each]
        if len(parents := {name for name, _ in found}) > 1:
            self._job.faults.append((at, "its pairs make one key, of one table; give each table a rule of its own"))
        elif len(found) == len(pairs):
            params = {"parent": self._tables.source(*parents, whole=True), "parentColumns": [each for _, each in found]}
            yield _Part(at, "orphanRows", list(pairs), params)

    def _no_rows(self, at: KeyPath) -> Iterator[_Part]:
        names = tables_named(self._job.written(at) or "")
        if unknown := [name for name in names if name not in self._tables]:
            self._job.faults += [(at, self._tables.lack(name)) for name in unknown]
            return
        if not names:
            self._job.faults.append((at, f"the query names no table; write a table as {{{{ {self._name} }}}}"))
            return
        connections = {self._tables.connection_of(name) for name in names}
        is_spark = len(connections) > 1 or None in connections
        if not (text := self._job.sql(at, is_spark=is_spark).value):
            return
        if tables_named(text) != names:
            self._job.faults.append((at, "a variable is a value, and cannot make a table's name in {{ }}"))
            return
        written = QuerySource.model_construct(id="", kind="", parent_sources=tuple(names), query=text)
        try:
            if is_spark:
                written.in_spark_sql()  # which a run would do only when it has opened the tables
        except DataError as error:
            self._job.faults.append((at, str(error)))
        sources = {name: self._tables.source(name) for name in names}
        text = written.filled({name: f"{{{{ {source} }}}}" for name, source in sources.items()})
        query = {"parentSources": From(list(sources.values()), at), "query": From(text, at)}
        yield _Part(at, "returnedRows", query=query)

    def _same_as(self, rule: kinds.SameAs, at: KeyPath) -> Iterator[_Part]:
        if rule.same_as not in self._tables:
            self._job.faults.append((at, self._tables.lack(rule.same_as)))
        elif rule.same_as == self._name:
            self._job.faults.append((at, "a table always equals itself; name the other one"))
        elif not self._table.key:
            self._job.faults.append((at, "rows are matched by their key; give the table one, as in key: [id]"))
        else:
            params = {
                "other": self._tables.source(rule.same_as),
                "ignore": From(rule.ignore, (*at[:-1], "ignore")),
                "tolerance": From(rule.tolerance, (*at[:-1], "tolerance")),
            }
            yield _Part(at, "differingRows", self._table.key, params, named=[rule.same_as])


def _severity(rule: kinds.Rule) -> dict[str, object]:
    if not isinstance(rule, kinds.RowRule):
        return {"isCritical": rule.level != "warn"}
    return {"warn": rule.warn, "fail": rule.fail} if rule.warn or rule.fail else {rule.level or "fail": 0}


def _is_temporal(type_name: str) -> bool:
    return type_name.lower() in ("date", "timestamp")
