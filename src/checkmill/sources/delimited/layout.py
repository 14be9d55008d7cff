"""Learn from the start of a file what its source leaves unsaid: the delimiter, and where the rows begin."""

import re
from collections.abc import Callable, Generator, Set
from contextlib import closing
from dataclasses import replace

from checkmill.entries.sources import Schema
from checkmill.errors import DataError
from checkmill.frozen import frozen
from checkmill.sources.delimited.entry import DelimitedSource, FixedFullSchema
from checkmill.sources.delimited.grammar import Dialect
from checkmill.sources.delimited.titles import Heading, find_heading, holds_units, names_are
from checkmill.sources.delimited.tokenizer import Flaw, Line, Record, Tokenizer, first_of
from checkmill.sources.files.matching import check_width
from checkmill.sources.files.options import ReadOptions
from checkmill.sources.files.text import TextFile
from checkmill.wording import counted, printable

_USUAL_DELIMITERS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*\s*', re.IGNORECASE)
# Each would pass for a header above some rows.
_NO_HEADERS = (
    (r"(?i)<!doctype html|<html[ >]", "a web page, as a failed download leaves"),
    (r"<\?xml ", "XML, and not delimited text"),
    (r"version https://git-lfs\.", "a Git LFS pointer, and the file itself has to be pulled first"),
    (r'(\[\s*)?\{\s*"[^"]*"\s*:|[\[{]+\s*$', "JSON, and the source's kind has to be json"),
)


@frozen
class Layout:
    file: TextFile
    dialects: tuple[Dialect, ...]
    """They differ in how a quote is escaped, which only the whole file can settle. The likelier is first."""
    header: Record | None
    lines_above_rows: int
    names: tuple[str, ...]
    """One for each field, from the header or else the schema."""
    lines_below_rows: int

    def row_lines(self) -> Generator[Line]:
        return self.file.lines(self.lines_above_rows, self.lines_below_rows)

    @property
    def has_blank_nulls(self) -> bool:
        """Whether an empty line above a row is a null, as databases and spreadsheets write it in one column."""
        return len(self.names) == 1 and not self.dialects[0].widths

    @property
    def reports_blank_lines(self) -> bool:
        """Whether an empty line could be meant as a row."""
        return len(self.names) == 1 or bool(self.dialects[0].widths)

    @property
    def reports_empty_rows(self) -> bool:
        """Whether a row of empty fields could be meant as a blank line."""
        return len(self.names) > 1 or bool(self.dialects[0].widths)

    @property
    def repeatable_header(self) -> list[str]:
        """The fields of a header that no row of data is likely to have, or none."""
        return self.header.fields if self.header and len(self.names) > 1 else []


@frozen
class _Reading:
    """The start of the file, read with one delimiter."""

    dialects: tuple[Dialect, ...]
    records: list[Record]
    heading: Heading
    width: int

    @property
    def delimiter(self) -> str:
        return self.dialects[0].delimiter

    @property
    def top(self) -> Record:
        return self.records[self.heading.index]

    @property
    def agreement(self) -> float:
        """The share of the table's rows that are well formed."""
        rows = self.records[self.heading.index :]
        return sum(len(row.fields) == self.width and not row.flaw for row in rows) / max(len(rows), 1)

    @property
    def is_spaced(self) -> bool:
        """Quoted fields may have no space before them, so one column will do below a first line that is spaced."""
        table = self.records[self.heading.index :]
        top, *rows = [[field[:1] == " " for field in row.fields[1:]] for row in table] or [[]]
        has_spaced_column = all(top) and any(map(all, zip(*rows, strict=False)))
        return has_spaced_column or sum(map(sum, rows)) > 0.75 * sum(map(len, rows))

    @property
    def rank(self) -> tuple[bool, float, bool]:
        return self.heading.is_certain and self.agreement >= 0.5, self.agreement, not self.heading.index


def find_layout(
    file: TextFile, source: DelimitedSource, schema: Schema | None, notify: Callable[[str], None]
) -> Layout:
    options, path = source.read_options, file.name
    if hinted := _hinted_delimiter(file, options):
        notify(f"{file.at(1)} is Excel's sep= line, and is not read as a row")
    skip = max(options.skip_rows or 0, 1 if hinted else 0)
    if source.header and options.skip_rows is None:
        _refuse_other_text(file)
    declared = [column.name for column in schema.columns] if schema else []
    folded = {name.strip().lower() for name in declared}

    def read(delimiter: str) -> _Reading:
        dialects, records = _sample(file, skip, delimiter, options)
        if not source.header:
            return _Reading(dialects, records, Heading(), len(declared))
        if not records:
            below = f" below line {skip}" if skip else ""
            below += " without the lines of skipFooter" if options.skip_footer else ""
            raise DataError(f"{path} is empty{below}, but the source says that it has a header")
        heading = find_heading(records, folded) if options.skip_rows is None else Heading()
        return _Reading(dialects, records, heading, len(records[heading.index].fields))

    if known := options.delimiter or hinted:
        reading = read(known)
    else:
        usual, *others = (each for each in _USUAL_DELIMITERS if each not in (options.quote, options.comment))
        reading = read(usual)
        text = "".join(field for record in reading.records for field in record.fields)
        reading = _likeliest([reading, *(read(each) for each in others if each in text)], folded, file)
    check_width(reading.width, file.at(reading.top.line) if source.header else f"the schema of {path}")
    if not options.delimiter and reading.delimiter != ",":
        notify(f"{path} is read with {_shown(reading.delimiter)} as its delimiter")
    if reading.is_spaced:
        notify(
            f"the delimiters of {path} have a space after them, which is read as part of the next value; "
            f"if it is not, set the source's delimiter to {_shown(reading.delimiter + ' ')}"
        )
    if not source.header:
        if reading.records and names_are(reading.top, folded):
            notify(f"{file.at(reading.top.line)} holds the schema's names; if it is no row, set header to true")
        return Layout(file, reading.dialects, None, skip, tuple(declared), options.skip_footer)
    _account_for_titles(reading, file, notify)
    rows = reading.records[reading.heading.index + 1 :]
    if rows and options.skip_rows is None and not reading.heading.rival and holds_units(rows[0], rows[1:]):
        notify(
            f"{file.at(rows[0].line)} is read as a row, but may give the units of the numbers below it; to leave it "
            f"out, give the source a schema, set header to false, and set the option skipRows={rows[0].last_line}"
        )
    names = _names(reading.top, options, file)
    return Layout(file, reading.dialects, reading.top, reading.top.last_line, names, options.skip_footer)


def _refuse_other_text(file: TextFile) -> None:
    with closing(file.lines()) as lines:
        first = next((text.strip() for _, text in lines if text.strip()), "")
    for start, what in _NO_HEADERS:
        if re.match(start, first):
            raise DataError(f"{file.name} is {what}; if it does start with a header, set the option skipRows=0")


def _hinted_delimiter(file: TextFile, options: ReadOptions) -> str | None:
    if options.skip_rows:
        return None
    with closing(file.lines()) as lines:
        found = _EXCEL_HINT.fullmatch(next(lines, (1, ""))[1])
    return found[1] if found and found[1] != options.quote else None


def _sample(
    file: TextFile, skip: int, delimiter: str, options: ReadOptions
) -> tuple[tuple[Dialect, ...], list[Record]]:
    def first_records(dialect: Dialect) -> list[Record]:
        with closing(file.lines(skip, options.skip_footer)) as lines:
            return list(first_of(record for record in Tokenizer(lines, dialect) if not record.is_blank))

    doubled = Dialect(delimiter, options.quote, "", options.comment, options.multi_line)
    escape = "\\" if options.escape is None else options.escape
    escaped = replace(doubled, escape=escape) if options.quote and escape != options.quote else doubled
    if options.escape is not None or escaped == doubled:
        return (escaped,), first_records(escaped)
    records = first_records(doubled)
    if flaws := sum(bool(record.flaw) for record in records):
        others = first_records(escaped)
        if sum(bool(record.flaw) for record in others) < flaws:
            return (escaped, doubled), others
    return (doubled, escaped), records


def _likeliest(readings: list[_Reading], declared: Set[str], file: TextFile) -> _Reading:
    """The first reading is the comma's, which stands unless the file speaks against it."""
    for reading in readings:
        if reading.records and names_are(reading.top, declared):
            return reading
    tables = [reading for reading in readings if reading.width > 1 and reading.agreement > 0]
    # A single column whose values often hold a delimiter looks much like a table under a title.
    tables = [each for each in tables if each.heading.is_certain or each.agreement == 1 or each is readings[0]]
    if not tables:
        return readings[0]
    best = max(tables, key=lambda reading: reading.rank)
    rivals = [reading.delimiter for reading in tables if reading.rank == best.rank]
    if best is readings[0] and (len(rivals) == 1 or best.agreement < 0.5):
        return best
    if len(rivals) == 1 and best.heading.is_certain and best.agreement >= 0.5:
        return best
    choices = " or ".join(map(_shown, rivals if len(rivals) > 1 else [",", *rivals]))
    line = best.top.line
    titles = "" if best.heading.is_certain else f", and skipRows={line - 1} if line {line} is the header"
    raise DataError(f"the delimiter of {file.name} could be {choices}; set the source's delimiter{titles}")


def _account_for_titles(reading: _Reading, file: TextFile, notify: Callable[[str], None]) -> None:
    line, first = reading.top.line, reading.records[0]
    if not reading.heading.is_certain:
        empty = f" ({count:,} of them empty)" if (count := first.fields.count("")) else ""
        raise DataError(
            f"{file.at(line)} has {counted(reading.width, 'field')} where line {first.line} has "
            f"{len(first.fields):,}{empty}, and either could be the header; set the option "
            f"skipRows={line - 1} if it is line {line}, "
            f"or skipRows={first.line - 1} if it is line {first.line}"
        )
    if reading.heading.index:
        notify(f"{file.at(line)} is read as the header, below a title; skipRows={line - 1} says so outright")
    if reading.heading.rival:
        rival = reading.records[reading.heading.rival].line
        notify(
            f"{file.at(line)} is read as the header, but may be a title; set the option "
            f"skipRows={rival - 1} if the header is line {rival}, or skipRows={line - 1} if it is line {line}"
        )


def _names(header: Record, options: ReadOptions, file: TextFile) -> tuple[str, ...]:
    if header.flaw and header.flaw[1] is Flaw.UNCLOSED:
        raise DataError(f"{file.at(header.line)}: field {header.flaw[0] + 1} of the header {Flaw.UNCLOSED.value}")
    if any("\0" in field for field in header.fields):
        raise DataError(f"{file.at(header.line)} holds a NUL character; check the option encoding")
    return tuple(_name(field, options.quote) for field in header.fields)


def _name(field: str, quote: str) -> str:
    """A space before or after its quotes keeps them in a field."""
    name = field.strip()
    is_wrapped = name != field and len(name) > 1 and name[0] == name[-1] == quote
    return name[1:-1].replace(quote * 2, quote).strip() if is_wrapped else name


def _shown(delimiter: str) -> str:
    return "tab" if delimiter == "\t" else f"'{printable(delimiter)}'"


def fixed_layout(
    file: TextFile, options: ReadOptions, schema: FixedFullSchema, notify: Callable[[str], None]
) -> Layout:
    skip = options.skip_rows or 0
    names, widths = tuple(each.name for each in schema.fields), tuple(each.width for each in schema.fields)
    dialect = Dialect("", "", "", options.comment, False, widths, " " if options.trim else "")
    with closing(file.lines(skip)) as lines:
        first = next((record for record in Tokenizer(lines, dialect) if record.fields), None)
    if first and all(map(_heads, first.fields, names, widths)):
        notify(f"{file.at(first.line)} holds the schema's names; if it is no row, set the option skipRows={first.line}")
    return Layout(file, (dialect,), None, skip, names, options.skip_footer)


def _heads(field: str, name: str, width: int) -> bool:
    return re.sub("[ _]", "", field).lower() == re.sub("[ _]", "", name[:width]).lower()
