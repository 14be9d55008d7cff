"""Delimited and fixed-width files on Spark."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import closing
from functools import reduce
from itertools import islice

from checkmill.compute.nanoseconds import digits_cut, digits_name
from checkmill.compute.scan import Scan
from checkmill.compute.spark.columns import as_type
from checkmill.compute.spark.dialect import spark_sql
from checkmill.compute.spark.nanoseconds import from_digits
from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import project
from checkmill.entries.sources import Schema
from checkmill.sources.delimited.entry import DelimitedSource, TextSource
from checkmill.sources.delimited.folder import TextShape, text_shapes
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.layout import Layout
from checkmill.sources.delimited.rows import BadValues, Oddities, Rows, about_bad_values, about_idle_formats
from checkmill.sources.delimited.spark.footers import find_total, is_total
from checkmill.sources.delimited.spark.records import is_comment, joined_lines, runs_on, split
from checkmill.sources.delimited.tokenizer import Record, Tokenizer, first_of
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.matching import Matching
from checkmill.sources.files.options import DROPMALFORMED, PERMISSIVE
from checkmill.sources.files.spark.faults import Parsed, parse
from checkmill.sources.files.spark.heads import Head, check_local_records, first_lines, head_of, line_encoding
from checkmill.sources.files.spark.lines import is_wide, separate_lines
from checkmill.sources.files.spark.listing import FOLDERS, Files
from checkmill.sources.files.text import TextFile
from checkmill.syntax.sql import Expr, all_of, any_of, call, column, literal, named
from checkmill.syntax.types import STRING, Column

# The kinds of fault. One that is not negative is the position of a field that does not fit its type.
_TITLE, _COMMENT, _BLANK, _EMPTY_ROW, _HEADER, _MALFORMED, _UNCLOSED, _ESCAPED_QUOTE, _BAD_VALUE, _TOTAL = range(
    -2, -12, -1
)


class TextFormat:
    def __init__(self, files: Files, source: TextSource, schema: Schema | None) -> None:
        self._files, self._workspace, self._options = files, files.workspace, source.read_options
        self._has_schema, notify = schema is not None, files.workspace.notify
        self._workspace.warn_of_options(source.unknown_options, source.option_names)
        self._shapes = text_shapes(
            _heads(files, source, schema), source, schema, self._workspace.case_sensitive, notify
        )
        self._matching = Matching(self._shapes, schema, self._workspace.case_sensitive, notify)
        self.columns = self._matching.columns
        self._timestamps: dict[Column, list[tuple[Frame, str]]] = {}
        self._tell(about_idle_formats(self.columns, self._options))

    def columns_vary(self) -> bool:
        return self._matching.shapes_differ

    def read(self, wanted: Mapping[str, Column]) -> Frame:
        passes, frames = [], []
        self._timestamps = {each: [] for each in wanted.values() if each.type.kind == "timestamp"}
        skipped = [_TITLE, _COMMENT, _BLANK, *([_MALFORMED, _BAD_VALUE] if self._options.mode == DROPMALFORMED else [])]
        for shape in self._shapes:
            own = {name: self._matching.own(shape, each) for name, each in wanted.items()}
            used = set(own.values())
            kept = {position for position, each in shape.by_position.items() if each in used}
            values = {
                name: column(each.sql_name) if each else as_type(literal(None), wanted[name].type)
                for name, each in own.items()
            }
            encodings = [line_encoding(each.file) for each in shape.layouts]
            for encoding in dict.fromkeys(encodings):
                alike = [each for each, its in zip(shape.layouts, encodings, strict=True) if its == encoding]
                passes.append(self._best_pass(shape, alike, kept))
                parsed = passes[-1].parsed
                parsed.require_decoded(encoding)
                outputs = [column(FOLDERS), *(named(value, name) for name, value in values.items())]
                frames.append(project(rows := parsed.without(skipped), outputs))
                for each, parts in self._timestamps.items():
                    if stored := self._matching.own(shape, each):
                        parts.append((rows, stored.sql_name))
                if parsed.count(_BLANK) and shape.layouts[0].has_blank_nulls:
                    frames.append(project(parsed.above_last(_BLANK, [_TITLE, _COMMENT, _BLANK]), outputs))
        self._tell(Rows.account(passes))
        dropped = sum(each.parsed.count(_BAD_VALUE) for each in passes)
        self._tell(about_bad_values(_bad_values(passes), self._options, lambda: dropped))
        return reduce(lambda first, second: first.union(second), frames)

    def nanoseconds(self, of: Column) -> Frame | None:
        return from_digits(self._timestamps.get(of, ()))

    def _best_pass(self, shape: TextShape, layouts: Sequence[Layout], kept: Set[int]) -> "_Pass":
        """With quotes read in the way that suits the files best."""
        first, *others = layouts[0].dialects
        best = self._pass(shape, layouts, first, kept)
        for dialect in others:
            if best.damage[0] and best.parsed.count(_ESCAPED_QUOTE):
                best = min(best, self._pass(shape, layouts, dialect, kept), key=lambda each: each.damage)
        return best

    def _pass(self, shape: TextShape, layouts: Sequence[Layout], dialect: Dialect, kept: Set[int]) -> "_Pass":
        """Line by line if that proves right, since only then can several tasks share a file."""
        layout = layouts[0]
        files, encoding = self._files.only([_head(each).file for each in layouts]), line_encoding(layout.file)
        parsed = None
        needs_numbers = is_wide(encoding) or layout.lines_below_rows
        if not needs_numbers and not any(each.last_line > each.line for each in _sample(layout, dialect)):
            titles = [text for each in layouts for text in _titles(each) if text]
            parsed, rows = self._parse(
                files, separate_lines(files, encoding, sorted(set(titles))), shape, dialect, kept
            )
            if parsed.count(_UNCLOSED) or parsed.count(_TITLE) != len(titles):
                parsed.frame.unpersist()
                parsed = None
        if parsed is None:
            ending = (
                "\r" if _head(layout).content[:-1].find(b"\n") < 0 < _head(layout).content.count(b"\r") - 1 else "\n"
            )
            records = joined_lines(files, encoding, ending, layout.lines_above_rows, layout.lines_below_rows, dialect)
            parsed, rows = self._parse(files, records, shape, dialect, kept)
        return _Pass(parsed, rows, shape, layouts, dialect, self._options.mode)

    def _parse(
        self, files: Files, records: Expr, shape: TextShape, dialect: Dialect, kept: Set[int]
    ) -> tuple[Parsed, Expr]:
        """Also a query of the well-formed rows, with all their fields."""
        scan, text, layout = Scan(records, ()), column("text"), shape.layouts[0]
        fields, fits = split(scan, text, dialect, len(layout.names))
        is_remark = scan.share(spark_sql("not is_title and $comment", comment=is_comment(text, dialect)))
        is_data = scan.share(spark_sql("not is_title and not $comment", comment=is_remark))
        blank = r"$data and (text = '' or not $fits and size($fields) = 1 and $fields[0] rlike '(?U)\\A\\s*\\z')"
        is_blank = scan.share(spark_sql(blank, data=is_data, fits=fits, fields=fields))
        is_record = scan.share(spark_sql("$data and not $blank", data=is_data, blank=is_blank))
        is_malformed = scan.share(spark_sql("$record and not $fits", record=is_record, fits=fits))
        is_row = all_of([is_record, fits]) if self._options.mode == DROPMALFORMED else is_record
        convert, outputs, bad_values = Converter(self._options, self._workspace.primitives, scan), [], {}
        for position, each in shape.by_position.items():
            field = convert.text(call("get", fields, position))
            value = convert.declared(field, each.type) if self._has_schema else convert.undeclared(field)
            outputs += [named(value, each.sql_name)] if position in kept else []
            if position in kept and each.type.kind == "timestamp":
                outputs.append(named(digits_cut(value, field), digits_name(each.sql_name)))
            if each.type != STRING:
                lost = spark_sql("$row and $value is null and $field is not null", row=is_row, value=value, field=field)
                bad_values[position] = scan.share(lost)
        escaped_quote = max(each.escape for each in layout.dialects) + dialect.quote
        faults = {
            _TITLE: column("is_title"),
            _COMMENT: is_remark,
            _BLANK: is_blank,
            _EMPTY_ROW: all_of([is_record, fits, spark_sql("array_max($fields) = ''", fields=fields)]),
            _HEADER: all_of([is_record, fits, _repeats_header(fields, layout.repeatable_header)]),
            _MALFORMED: is_malformed,
            _UNCLOSED: all_of([is_malformed, runs_on(text, dialect)]),
            _ESCAPED_QUOTE: call("contains", text, escaped_quote) if layout.dialects[1:] else literal(False),
            _BAD_VALUE: any_of(list(bad_values.values())),
            _TOTAL: all_of([is_record, fits, is_total(text)]),
        }
        whole = [*map(column, ("file", "block", "id", "text")), named(fields, "fields")]
        rows = scan.select(whole, all_of([is_record, fits]))
        return parse(files, scan, outputs, faults | bad_values), rows

    def _tell(self, notices: Iterable[str]) -> None:
        for notice in notices:
            self._workspace.notify(notice)


class _Pass(Rows):
    """What Spark found in files that are laid out alike, as if the tokenizer had gone through them."""

    def __init__(
        self, parsed: Parsed, rows: Expr, shape: TextShape, layouts: Sequence[Layout], dialect: Dialect, mode: str
    ) -> None:
        super().__init__(layouts[0], dialect, mode)
        self.parsed, self.shape, self._rows, self._layouts = parsed, shape, rows, layouts
        self.malformed, self.empty_rows, self.headers = map(self._oddities, (_MALFORMED, _EMPTY_ROW, _HEADER))
        self.empty_lines = parsed.count(_BLANK)

    def total(self) -> tuple[str, int] | None:
        return find_total(self.parsed, self._rows) if self.parsed.count(_TOTAL) else None

    def _oddities(self, kind: int) -> Oddities:
        count = self.parsed.count(kind)
        return Oddities(count, self.first(kind) if count else None)

    def first(self, kind: int) -> tuple[Layout, Record]:
        file, line = self.parsed.place(kind)
        lines = enumerate(io.StringIO(self.parsed.tallies[kind].text, newline=""), line)
        layout = next(each for each in self._layouts if _head(each).file == file)
        return layout, next(iter(Tokenizer(lines, self.dialect)))


def _bad_values(passes: Sequence[_Pass]) -> Iterator[BadValues]:
    by_column: dict[str, list[tuple[_Pass, int]]] = {}
    for each in passes:
        for position in (kind for kind in each.parsed.tallies if kind >= 0):
            by_column.setdefault(each.shape.by_position[position].name, []).append((each, position))
    for found in by_column.values():
        (first, position), count = found[0], sum(each.parsed.count(at) for each, at in found)
        layout, record = first.first(position)
        rows = Rows(layout, first.dialect, PERMISSIVE)
        yield BadValues(count, first.shape.by_position[position].type, rows, record, position)


def _heads(files: Files, source: TextSource, schema: Schema | None) -> list[Head]:
    """A file that starts like an earlier one, and has no title, is known by its first line alone."""
    options, has_header = source.read_options, isinstance(source, DelimitedSource) and source.header
    check_local_records(files, options.encoding, TextFile.check_lines)
    skipped = (options.skip_rows or 0) + options.skip_footer
    if len(files.members) == 1:
        return [head_of(files, files.members[0], options.encoding, skipped)]
    heads, known = [], set[bytes]()
    for head in first_lines(files, options.encoding):
        start = head.content if has_header else b""
        if head.content and start not in known:
            head = head_of(files, head.file, options.encoding, skipped)
            (shape,) = text_shapes([head], source, schema, files.workspace.case_sensitive, lambda notice: None)
            known |= {start} if shape.layouts[0].lines_above_rows == has_header else set()
        heads.append(head)
    return heads


def _repeats_header(fields: Expr, header: Sequence[str] | None) -> Expr:
    """Files that were joined end to end keep their byte order marks too."""
    if not header:
        return literal(False)
    marked = ["\ufeff" + header[0], *header[1:]]
    return spark_sql("$fields = array($plain) or $fields = array($marked)", fields=fields, plain=header, marked=marked)


def _head(layout: Layout) -> Head:
    assert isinstance(layout.file.data, Head)
    return layout.file.data


def _titles(layout: Layout) -> Iterator[str]:
    """The lines above the rows, the header among them."""
    with closing(layout.file.lines()) as lines:
        yield from (text.rstrip("\r\n") for _, text in islice(lines, layout.lines_above_rows))


def _sample(layout: Layout, dialect: Dialect) -> list[Record]:
    with closing(layout.file.lines(layout.lines_above_rows)) as lines:
        return list(first_of(Tokenizer(lines, dialect)))
