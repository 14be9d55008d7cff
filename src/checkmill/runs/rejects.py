"""Split a source into the rows that fail a rule about rows and the others, and write each kind to its file."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count

from sqlglot import exp

from checkmill.compute.catalog import Catalog
from checkmill.compute.nanoseconds import behind, has_lost_digits, refuse_twins
from checkmill.compute.open_decimals import own_text
from checkmill.compute.primitives import Primitives
from checkmill.compute.relation import Located, Relation
from checkmill.compute.tracebacks import log_failure
from checkmill.entries.output import RowFile, clashes
from checkmill.entries.sources import Source
from checkmill.errors import DataError
from checkmill.filesystems import FolderError
from checkmill.filesystems.hadoop import output_folder
from checkmill.job.loading import Setup
from checkmill.results import WrittenFile
from checkmill.runs.failing import Failing, rules_about_rows
from checkmill.secrets import masked_text
from checkmill.settings import Settings
from checkmill.syntax.regex import parse_regex
from checkmill.syntax.sql import Expr, call, column, literal, named, select, sql
from checkmill.syntax.types import STRING, Column, ColumnType
from checkmill.targets.attachments import FORMULA, spreadsheet_cell

_log = logging.getLogger(__name__)

FAILED_RULES = "failed_rules"

_IDS = ColumnType("array", children=(Column("element", STRING),))
_NUMBER = r"[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?"


def write_row_files(setup: Setup, catalog: Catalog, source: Source) -> list[WrittenFile]:
    """Both files or neither, and never one of an earlier run. A failure is one of the catalog's problems."""
    files = {key: RowFile.at(path) for key, path in source.row_files.items()}
    names = " and ".join(masked_text(each.path) for each in files.values())
    unwritten = f"The rows of '{source.id}' were not written to {names}"
    if clash := next(clashes(source, setup.job.sources), None):  # loading sees neither frames nor later dates
        catalog.problems.append(f"{unwritten}: {clash}")
        return []
    try:
        _remove(files, setup.settings)
        rows = _write(setup, catalog, source.id, files)
    except BaseException as error:
        with suppress(FolderError):
            _remove(files, setup.settings)
        if not isinstance(error, DataError | FolderError):
            raise
        log_failure(_log, f"Writing the rows of '{source.id}'", error)
        catalog.problems.append(f"{unwritten}: {error}")
        return []
    return [WrittenFile(masked_text(file.path), rows[key], key == "rejects") for key, file in files.items()]


def _remove(files: Mapping[str, RowFile], settings: Settings) -> None:
    """`accepted` goes first and comes last, so that after a kill it never stands beside another run's `rejects`."""
    for file in reversed([*files.values()]):
        output_folder(file.folder, settings).delete(file.name)


def _write(setup: Setup, catalog: Catalog, source_id: str, files: Mapping[str, RowFile]) -> dict[str, int]:
    engine, primitives, source = catalog.engine, catalog.engine.executor.primitives, catalog[source_id]
    for each in source.relation.columns:
        if each.refusal:  # it would be written as nulls
            raise DataError(f"the column '{each.name}' cannot be read: {each.refusal}")
    rules = rules_about_rows(setup.job, source_id)
    failing = Failing(catalog, source_id, rules, setup.facts)
    failing.load()
    compared = (name for each in rules if each.params.compares_cells for name in each.columns)
    refuse_twins(engine, behind(source.timestamps, (source.relation.locate(name).path[0] for name in compared)))
    for stored in behind(source.timestamps, source.timestamps):
        if has_lost_digits(engine, stored):
            _log.warning("Source '%s': '%s' is written without its nanoseconds", source_id, stored.column.name)
    marked, rows = _marked(source.relation, failing), {}
    if len(files) == 1:
        marked = _where(marked, fails="rejects" in files)
    with engine.held(marked) as held:
        if file := files.get("rejects"):
            rejected = _with_one_failed_rules(_where(held, fails=True).masking(source.sensitive))
            rejected = _as_text(rejected, primitives, guard=True) if file.kind == "delimited" else _with_lists(rejected)
            rows["rejects"] = engine.write_file(rejected, file)
        if file := files.get("accepted"):
            accepted = replace(_where(held, fails=False), columns=held.columns[:-1])
            accepted = _as_text(accepted, primitives, guard=False) if file.kind == "delimited" else accepted
            rows["accepted"] = engine.write_file(accepted, file)
    return rows


def _marked(relation: Relation, failing: Failing) -> Relation:
    """With one more column, the last, which has the ids of the rules that the row fails, joined by commas."""
    sql_name = unused_name("_ids", [each.sql_name for each in relation.columns])
    ids = [sql("case when $fails then $id end", fails=fails, id=own) for own, fails in failing.fails.items()]
    joined = call("concat_ws", ",", *ids) if ids else literal("")
    rows = failing.scan.select([*(column(each.sql_name) for each in relation.columns), named(joined, sql_name)])
    return Relation((*relation.columns, Column(FAILED_RULES, STRING, sql_name)), rows, relation.case_sensitive)


def _where(marked: Relation, *, fails: bool) -> Relation:
    test = sql("$ids <> ''" if fails else "$ids = ''", ids=column(marked.columns[-1].sql_name))
    return replace(marked, rows=select([exp.Star()], marked.rows, test))


def _with_one_failed_rules(marked: Relation) -> Relation:
    """The name is always that of this run's ids. A column of the source that has it gets a number."""
    *own, ids = marked.columns
    for place, each in enumerate(own):
        if each.name.lower() == FAILED_RULES:
            own[place] = replace(each, name=unused_name(each.name, [one.name for one in own]), identifier=each.sql_name)
    return replace(marked, columns=(*own, ids))


def unused_name(stem: str, taken: list[str]) -> str:
    folded = {each.lower() for each in taken}
    return next(name for number in count(1) if (name := f"{stem}_{number}").lower() not in folded)


def _with_lists(marked: Relation) -> Relation:
    *own, ids = marked.columns
    outputs = [*(column(each.sql_name) for each in own), named(call("split", column(ids.sql_name), ","), ids.sql_name)]
    return replace(marked, columns=(*own, replace(ids, type=_IDS)), rows=select(outputs, marked.rows))


def _as_text(relation: Relation, primitives: Primitives, *, guard: bool) -> Relation:
    """For a delimited file. With `guard`, no cell or name can become a formula."""
    columns, outputs = [], []
    for each in relation.columns:
        value, text = column(each.sql_name), None
        if each.type.kind == "decimal":
            text = own_text(Located((each.sql_name,), each.type, has_open_scale=each.has_open_scale), primitives)
        elif guard and each.type.kind in ("string", "binary", "other"):
            text = _guarded(primitives.text(value, each.type), primitives)
        name = spreadsheet_cell(each.name) if guard else each.name
        columns.append(Column(name, STRING if text else each.type, each.sql_name))
        outputs.append(named(text or value, each.sql_name))
    return replace(relation, columns=tuple(columns), rows=select(outputs, relation.rows))


def _guarded(text: Expr, primitives: Primitives) -> Expr:
    """`spreadsheet_cell` in SQL, but that text such as -5 stays a number."""
    # Python's white space is Java's, and a few more.
    formula = parse_regex(rf"\A(?:{FORMULA.pattern})".replace(r"\s", r"[\s\h\v\x1c-\x1f]"))
    return sql(
        "case when $is_formula and not $is_number then $guarded else $text end",
        is_formula=primitives.matches(text, formula, whole=False),
        is_number=primitives.matches(text, parse_regex(_NUMBER), whole=True),
        guarded=call("concat", "'", text),
        text=text,
    )
