"""Sort the text files of a source into those that are laid out alike, and match their columns with its schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from checkmill.entries.sources import Schema
from checkmill.errors import DataError
from checkmill.sources.delimited.entry import DelimitedSource, FixedFullSchema, TextSource
from checkmill.sources.delimited.layout import Layout, find_layout, fixed_layout
from checkmill.sources.delimited.titles import names_are
from checkmill.sources.delimited.tokenizer import Tokenizer
from checkmill.sources.files.datafile import DataFile, for_each
from checkmill.sources.files.matching import Shape, field_name
from checkmill.sources.files.mistakes import require_text
from checkmill.sources.files.remote import SMALL
from checkmill.sources.files.text import TextFile, open_text
from checkmill.syntax.types import STRING, Column
from checkmill.wording import counted, listing


@dataclass(frozen=True, eq=False)
class TextShape(Shape):
    layouts: Sequence[Layout]
    by_position: Mapping[int, Column]
    """The columns, whose SQL names are those of their positions."""


class _Notices:
    """One that holds for thousands of files is given once."""

    def __init__(self) -> None:
        self._alike: dict[str, list[str]] = {}

    def about(self, file: DataFile) -> Callable[[str], None]:
        return lambda notice: self._alike.setdefault(notice.replace(file.name, ""), []).append(notice)

    def __iter__(self) -> Iterator[str]:
        for first, *others in self._alike.values():
            yield first + (f" (likewise {counted(len(others), 'more file')})" if others else "")


class _Guess(NamedTuple):
    layout: Layout
    notices: list[str]


class _Guesses:
    """Guessing takes longer than reading a small file, so one that starts like an earlier one is laid out like it."""

    def __init__(self) -> None:
        self.depths: set[int] = set()
        """The lines on which headers have ended."""
        self._by_start: dict[tuple[str, ...], _Guess] = {}
        self._headless: _Guess | None = None

    def add(self, guess: _Guess) -> _Guess:
        layout = guess.layout
        if layout.header:
            self.depths.add(layout.lines_above_rows)
            self._by_start[_start(layout.file, layout.lines_above_rows)] = guess
        elif _starts_with_row(layout, _start(layout.file, 1)):
            self._headless = guess
        return guess

    def fitting(self, start: tuple[str, ...]) -> _Guess | None:
        if self._headless and _starts_with_row(self._headless.layout, start):
            return self._headless
        return next(filter(None, (self._by_start.get(start[: depth + 1]) for depth in self.depths)), None)


def text_shapes(
    files: Sequence[DataFile],
    source: TextSource,
    schema: Schema | None,
    case_sensitive: bool,
    notify: Callable[[str], None],
) -> list[TextShape]:
    """Only the start of each file is read."""
    for_each(files, lambda file: file.with_ranges([(0, SMALL)]))
    notices, shapes = _Notices(), []
    alike: dict[object, list[Layout]] = {}
    try:
        for layout in _layouts(files, source, schema, notices):
            alike.setdefault((layout.names, layout.dialects, layout.lines_above_rows), []).append(layout)
        for layouts in alike.values():
            first = layouts[0]
            columns = _columns_by_position(first, schema, case_sensitive)
            for position, name in enumerate(first.names):
                if position not in columns and not name:
                    notice = f"column {position + 1} of {first.file.name} has no name in the header, and is not read"
                    notices.about(first.file.data)(notice)
            shapes.append(TextShape(tuple(columns.values()), [each.file.data for each in layouts], layouts, columns))
    finally:  # they may explain a failure
        for notice in notices:
            notify(notice)
    return shapes


def _layouts(
    files: Sequence[DataFile], source: TextSource, schema: Schema | None, notices: _Notices
) -> Iterator[Layout]:
    """An empty file is left out, unless all are."""
    options, empty, guesses = source.read_options, 0, _Guesses()
    for data in files:
        file, notify = open_text(data, options.encoding), notices.about(data)
        require_text(file, options.encoding)
        start = _start(file, max(guesses.depths, default=1))
        if len(start) == 1:
            empty += 1
            notify(f"{data.name} is empty")
            if empty < len(files):
                continue
        if not options.encoding and not file.encoding.startswith("utf-8"):
            notify(f"{data.name} is read as {file.encoding.upper()}, as its first bytes say")
        if isinstance(source, DelimitedSource):
            if not (guess := guesses.fitting(start)):
                said: list[str] = []
                guess = guesses.add(_Guess(find_layout(file, source, schema, said.append), said))
            for notice in guess.notices:
                notify(notice.replace(guess.layout.file.name, data.name))
            yield replace(guess.layout, file=file)
        else:
            assert isinstance(schema, FixedFullSchema)
            yield fixed_layout(file, options, schema, notify)


def _starts_with_row(layout: Layout, start: tuple[str, ...]) -> bool:
    """Whether a file's first line has all the fields of a layout that has no header."""
    if layout.lines_above_rows or len(layout.names) == 1 or start[0] != layout.file.encoding:
        return False
    record = next(iter(Tokenizer(enumerate(start[1:2]), layout.dialects[0])), None)
    if not record or record.flaw or len(record.fields) != len(layout.names):
        return False
    return not names_are(record, {name.strip().lower() for name in layout.names})


def _start(file: TextFile, count: int) -> tuple[str, ...]:
    """Its encoding, and so many lines."""
    try:
        with closing(file.lines()) as lines:
            return file.encoding, *(text for _, text in islice(lines, count))
    except DataError:  # it is like no other, and the fault is reported unless the line is skipped
        return file.encoding, *[file.name] * count


def _columns_by_position(layout: Layout, schema: Schema | None, case_sensitive: bool) -> dict[int, Column]:
    """With a schema they are in its order, and leave out any field that it does not name."""
    columns = schema.columns if schema else [Column(name, STRING) for name in layout.names]
    positions: Sequence[int] = range(len(columns))
    if schema and layout.header:
        positions = _match(layout, layout.header.line, schema, case_sensitive)
    return {at: replace(each, identifier=field_name(at)) for at, each in zip(positions, columns, strict=True)}


def _match(layout: Layout, line: int, schema: Schema, case_sensitive: bool) -> list[int]:
    unmatched = dict(enumerate(layout.names))
    positions: dict[str, int] = {}
    for fold in [str.strip] if case_sensitive else [str.strip, lambda name: name.strip().lower()]:
        free = {fold(name): position for position, name in reversed(unmatched.items())}
        for column in schema.columns:
            if column.name not in positions and fold(column.name) in free:
                positions[column.name] = free.pop(fold(column.name))
                del unmatched[positions[column.name]]
    absent = [column.name for column in schema.columns if column.name not in positions]
    from_folders = {name.lower() for name, _ in layout.file.data.partition}
    extra = [name for name in unmatched.values() if name and name.lower() not in from_folders]
    if not absent and not extra:
        return [positions[column.name] for column in schema.columns]
    start = f"{layout.file.at(line)}: the header does not fit the schema '{schema.id}'"
    if not positions:  # then the line may be data, which is never shown
        raise DataError(
            f"{start}: it has {counted(len(layout.names), 'field')} and none of the names {listing(absent)}; "
            "check header, delimiter and the option skipRows"
        )
    faults = [
        f"{who} lacks {listing(names)}" for who, names in (("the header", absent), ("the schema", extra)) if names
    ]
    raise DataError(f"{start}: {', and '.join(faults)}; a schema lists every column, in any order")
