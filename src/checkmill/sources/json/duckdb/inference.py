"""Learn the types of JSON records from every one of them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from sqlglot import exp

from checkmill.compute.duckdb.workspace import Workspace
from checkmill.compute.scan import Scan
from checkmill.errors import DataError
from checkmill.sources.json.duckdb.texts import any_at, each_of, pointer, values_at
from checkmill.sources.json.types import ITEMS, LONG_WHOLE, MOST_KEYS, Inference, JsonPath, Seen, Slot
from checkmill.syntax.sql import Expr, call, column, identifier, named, select, sql
from checkmill.syntax.types import Column, ColumnType

JSON = column("json")
_PAGE = 20_000


@dataclass(frozen=True)
class Survey:
    seen: Seen
    has_bad_records: bool
    has_long_numbers: bool


def survey(workspace: Workspace, records: Expr) -> Survey:
    """`records` has the column `json`, which is null for a bad record."""
    structure = named(sql("cast($structure as text)", structure=call("json_structure", JSON)), "structure")
    is_long = named(call("bool_or", call("regexp_matches", JSON, LONG_WHOLE)), "is_long")
    # The commonest come first, so that they give the spelling of a key.
    grouped = select([structure, is_long], records).group_by("1").order_by("count(*) desc", "1")
    seen, has_bad_records, has_long_numbers = Seen(), False, False
    for text, has_long in _paged(workspace, workspace.store(grouped).this):
        has_bad_records, has_long_numbers = has_bad_records or text is None, has_long_numbers or bool(has_long)
        seen.add(json.loads(text or '"NULL"'))
        if seen.is_vast:
            raise DataError(f"the records have more than {MOST_KEYS:,} different keys; give a schema")
    return Survey(seen, has_bad_records, has_long_numbers)


def infer(workspace: Workspace, records: Expr, found: Survey, sensitive: Sequence[str]) -> Slot:
    """A struct. Another scan settles what the structures leave open, if anything."""
    if not found.seen.fields:
        workspace.notify("its files hold no record with a key, so there are no columns; a schema would declare them")
        return Slot(Column("", ColumnType("struct")), ("",), is_inferred=True)
    places = list(found.seen.walk())
    mixes = [(path, seen) for path, seen in places if ITEMS in path and {"unknown", "object"} <= seen.kinds]
    numbers = [(path, seen) for path, seen in places if found.has_long_numbers and seen.kinds & {"whole", "fraction"}]
    if mixes or numbers:
        scan = Scan(records, ())
        tests = [call("bool_or", any_at(JSON, path, _is_no_object)) for path, _ in mixes]
        sizes = [each for texts in _texts_at([path for path, _ in numbers], scan) for each in _sizes(texts)]
        answers = iter(workspace.session.fetch(scan.select([*tests, *sizes]))[0])
        for _, seen in mixes:
            seen.kinds |= {"mixed"} if next(answers) else set()
        for _, seen in numbers:
            has_fractions, seen.digits, seen.outgrows_double = next(answers), next(answers) or 0, bool(next(answers))
            if not has_fractions:  # DuckDB says DOUBLE of whole numbers past 64 bits too
                seen.kinds = seen.kinds - {"fraction"} | {"whole"}
    return Inference(workspace.case_sensitive, sensitive, workspace.notify).slot([found.seen])


def _paged(workspace: Workspace, table: Expr) -> Iterator[tuple[str | None, bool | None]]:
    """With many optional keys, nearly every record has a structure of its own."""
    query = "select structure, is_long from $table where rowid >= $start and rowid < $end order by rowid"
    for start in count(0, _PAGE):
        if not (rows := workspace.session.fetch(sql(query, table=table, start=start, end=start + _PAGE))):
            return
        yield from rows


def _is_no_object(value: Expr) -> Expr:
    return sql("$kind not in ('OBJECT', 'NULL')", kind=call("json_type", value))


def _texts_at(paths: list[JsonPath], scan: Scan) -> Iterator[Expr]:
    """For each path, a list of its values as text. Those outside arrays share one parse."""
    places = {path: place for place, path in enumerate([each for each in paths if ITEMS not in each], 1)}
    texts = scan.share(call("json_extract_string", JSON, call("list_value", *map(pointer, places))))
    for path in paths:
        if path in places:
            yield scan.share(call("list_value", call("list_extract", texts, places[path])))
        else:
            as_text = each_of(values_at(JSON, path), lambda value: call("json_extract_string", value, "$"), "value")
            yield scan.share(as_text)


def _sizes(texts: Expr) -> Iterator[Expr]:
    is_whole = call("regexp_full_match", identifier("x"), "-?[0-9]+")
    for template in (
        "not $is_whole",
        "case when $is_whole and try_cast($x as bigint) is null then length(ltrim($x, '-')) end",
        "$is_whole and try_cast(try_cast($x as double) as hugeint) is distinct from try_cast($x as hugeint)",
    ):
        measure = sql(template, x=identifier("x"), is_whole=is_whole)
        measures = call("list_transform", texts, exp.Lambda(this=measure, expressions=[identifier("x")], colon=True))
        yield call("max", call("list_aggregate", measures, "max"))
