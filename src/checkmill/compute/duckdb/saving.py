"""Write rows as files. DuckDB spools the rows, so they may outgrow memory."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet
from sqlglot import exp

from checkmill.background import raise_if_cancelled
from checkmill.compute.duckdb.columns import as_type
from checkmill.compute.duckdb.failures import translated_errors
from checkmill.compute.duckdb.nested import with_leaves
from checkmill.compute.duckdb.workspace import Workspace, rows_in
from checkmill.compute.primitives import Primitives
from checkmill.compute.relation import Relation
from checkmill.compute.writers import write_batches
from checkmill.entries.output import FileOutput, RowFile
from checkmill.errors import CheckmillError, DataError
from checkmill.filesystems import open_folder
from checkmill.syntax.sql import Expr, any_of, call, column, identifier, named, select, sql, to_parquet
from checkmill.syntax.types import Column, ColumnType

_Batches = Iterator[pa.RecordBatch]

_CLOCK = "%Y-%m-%dT%H:%M:%S.%f"


def save(workspace: Workspace, relation: Relation, output: FileOutput, parts: int) -> None:
    with _writing():
        spool = _spooled(workspace, relation, output)
        output.publish(open_folder(output.path), _converted(workspace, spool, relation.columns, output, parts))


def hold(workspace: Workspace, relation: Relation, run: Callable[[Expr], object]) -> Relation:
    """The same rows, from a spool. A table would stay in memory up to the engine's limit."""
    outputs, spool = [], workspace.new_path(".parquet")
    for each, native in zip(relation.columns, _native_types(workspace, relation), strict=True):
        value = column(each.sql_name)
        # Parquet has no negative interval, and cuts the others to milliseconds.
        outputs.append(named(as_type(value, each.type) if "INTERVAL" in native else value, each.sql_name))
    with workspace.session.streaming():
        run(to_parquet(select(outputs, relation.rows), spool))
    return replace(relation, rows=rows_in(spool))


def write_file(workspace: Workspace, relation: Relation, file: RowFile) -> int:
    with _writing(), workspace.session.streaming():
        spool = _spooled(workspace, relation, file)
        (content,) = [spool] if file.kind == "parquet" else _converted(workspace, spool, relation.columns, file, 1)
        raise_if_cancelled()
        open_folder(file.folder).put(file.name, content)
        return int(parquet.read_metadata(spool).num_rows)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, OSError, OverflowError, CheckmillError) as error:
        raise DataError(str(error)) from error


def _native_types(workspace: Workspace, relation: Relation) -> list[str]:
    query = select([column(each.sql_name) for each in relation.columns], relation.rows)
    with translated_errors():
        return [str(each) for each in workspace.session.connection.sql(workspace.session.render(query)).types]


def _spooled(workspace: Workspace, relation: Relation, output: FileOutput) -> Path:
    _check_columns(relation.columns, output)
    spool, outputs = workspace.new_path(".parquet"), _outputs(relation.columns, output, workspace.primitives)
    workspace.session.fetch(to_parquet(select(outputs, relation.rows), spool))
    return spool


def _converted(
    workspace: Workspace, spool: Path, columns: Sequence[Column], output: FileOutput, parts: int
) -> list[Path]:
    paths = [workspace.new_path() for _ in range(parts)]
    with parquet.ParquetFile(spool, pre_buffer=False) as spooled:
        for path, batches in zip(paths, _shares(spooled, parts), strict=True):
            with path.open("wb") as file:
                if output.is_text:
                    file.write(output.line(each.name for each in columns).encode() if output.header else b"")
                    file.writelines(("\n".join(batch.column(0).to_pylist()) + "\n").encode() for batch in batches)
                else:
                    write_batches(file, output.kind, columns, spooled.schema_arrow, batches)
    return paths


def _check_columns(columns: Sequence[Column], output: FileOutput) -> None:
    for each in columns:
        if each.refusal:  # it would be written as nulls
            raise DataError(f"the column '{each.name}' cannot be read: {each.refusal}")
    if output.kind == "delimited":
        return
    for name, times in Counter(each.name.lower() for each in columns).items():
        if times > 1 or not name:
            fault = f"{times} columns have the name '{name}'" if name else "a column has no name"
            raise DataError(f"{fault}, which {output.kind} does not allow; rename it with a select source")


def _shares(file: parquet.ParquetFile, parts: int) -> Iterator[_Batches]:
    """Consecutive and nearly equal. Each is to be read to its end before the next."""
    batches, total = file.iter_batches(), file.metadata.num_rows
    held = pa.RecordBatch.from_pylist([], file.schema_arrow)

    def take(rows: int) -> _Batches:
        nonlocal held
        while rows:
            raise_if_cancelled()
            held = held if held.num_rows else next(batches)
            taken, held = held.slice(0, rows), held.slice(min(rows, held.num_rows))
            rows -= taken.num_rows
            yield taken

    return (take(total * (part + 1) // parts - total * part // parts) for part in range(parts))


def _outputs(columns: Sequence[Column], output: FileOutput, primitives: Primitives) -> list[Expr]:
    """For a text format, each row's whole line."""
    if output.kind == "delimited":
        line = call("concat_ws", output.delimiter, *(_field(each, output, primitives) for each in columns))
        # A blank line would be no row to a reader.
        return [named(call("coalesce", call("nullif", line, ""), output.quote * 2), "line")]
    values = [_value(each, output) for each in columns]
    if output.kind != "json":
        return [named(value, each.name) for value, each in zip(values, columns, strict=True)]
    fields = [
        exp.PropertyEQ(this=identifier(each.name), expression=with_leaves(value, each.type, partial(_for_json, output)))
        for value, each in zip(values, columns, strict=True)
    ]
    return [named(sql("cast($row as text)", row=call("to_json", exp.Struct(expressions=fields))), "line")]


def _value(each: Column, output: FileOutput) -> Expr:
    """The cast makes a wall-clock time an instant, and text of what Spark has no type for."""
    stays = output.kind == "parquet" or (output.kind != "avro" and not each.type.holds("other"))
    if isinstance(output, RowFile) and stays and not each.type.holds("void"):
        return column(each.sql_name)
    return as_type(column(each.sql_name), each.type)


def _for_json(output: FileOutput, value: Expr, value_type: ColumnType) -> Expr:
    """As Spark writes it, and as a JSON source reads it."""
    if value_type.is_floating:  # JSON has no number for NaN or an infinity
        template = "case when isfinite($value) then $json else $quoted end"
        json = call("to_json", value)
        return sql(template, value=value, json=json, quoted=call("to_json", sql("cast($json as text)", json=json)))
    if value_type.kind == "binary":
        return call("to_base64", value)
    return _moment(value, output) if value_type.kind == "timestamp" else value


def _moment(value: Expr, output: FileOutput) -> Expr:
    in_utc = call("timezone", "UTC", sql("cast($value as timestamptz)", value=value))
    instant = call("strftime", in_utc, f"{_CLOCK}Z")
    if not isinstance(output, RowFile):
        return instant
    template = "case when contains($type, 'ZONE') then $instant else $clock end"
    return sql(template, type=call("typeof", value), instant=instant, clock=call("strftime", value, _CLOCK))


def _field(each: Column, output: FileOutput, primitives: Primitives) -> Expr:
    """A field of `FileOutput.line` in SQL. An empty text is quoted, which tells it from a null."""
    value = column(each.sql_name)
    text = _moment(value, output) if each.type.kind == "timestamp" else primitives.text(value, each.type)
    escaped = text if output.escape == output.quote else call("replace", text, output.escape, output.escape * 2)
    quoted = call("concat", output.quote, call("replace", escaped, output.quote, output.escape + output.quote))
    special = any_of([sql("$text = ''", text=text), *(call("contains", text, mark) for mark in output.special)])
    template = "case when $special then concat($quoted, $quote) else coalesce($text, '') end"
    return sql(template, special=special, quoted=quoted, quote=output.quote, text=text)
