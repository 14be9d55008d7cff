"""Sort the text files of a source into those that are laid out alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

from checkmill.errors import DataError
from checkmill.sources.delimited.columns import columns_by_position
from checkmill.sources.delimited.entry import DelimitedSource, TextSource
from checkmill.sources.delimited.fixed import fixed_layout
from checkmill.sources.delimited.layout import Layout, find_layout
from checkmill.sources.delimited.text import TextFile, open_text
from checkmill.sources.entries import Schema
from checkmill.sources.files.datafile import DataFile, for_each
from checkmill.sources.files.matching import Shape
from checkmill.sources.files.remote import SMALL
from checkmill.sources.schemas import FixedFullSchema
from checkmill.syntax.types import Column
from checkmill.wording import counted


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
            columns = columns_by_position(first, schema, case_sensitive)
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
    """A file that starts as an earlier one does, down to its header, needs no guess. An empty one is left out."""
    options, empty = source.read_options, 0
    known: dict[tuple[str, ...], tuple[Layout, list[str]]] = {}
    for data in files:
        file, notify = open_text(data, options.encoding), notices.about(data)
        depths = {len(start) - 1 for start in known}
        start = _start(file, max(depths, default=1))
        if len(start) == 1 and empty + 1 < len(files):
            empty += 1
            notify(f"{data.name} is empty")
        elif not isinstance(source, DelimitedSource):
            assert isinstance(schema, FixedFullSchema)
            yield fixed_layout(file, options, schema, notify)
        elif twin := next(filter(None, (known.get(start[: depth + 1]) for depth in depths)), None):
            for notice in twin[1]:
                notify(notice.replace(twin[0].file.name, data.name))
            yield replace(twin[0], file=file)
        else:
            said: list[str] = []
            layout = find_layout(data, source, schema, said.append)
            for notice in said:
                notify(notice)
            if layout.header:
                known[_start(file, layout.lines_above_rows)] = layout, said
            yield layout


def _start(file: TextFile, count: int) -> tuple[str, ...]:
    """Its encoding, and so many lines."""
    try:
        with closing(file.lines()) as lines:
            return file.encoding, *(text for _, text in islice(lines, count))
    except DataError:  # it is like no other, and the fault is reported unless the line is skipped
        return file.encoding, *[file.name] * count
