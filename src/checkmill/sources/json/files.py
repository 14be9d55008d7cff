"""How a JSON file is laid out, and where in it each record stands. DuckDB does the parsing, unless it fails."""

import io
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, Literal, Self, TextIO

from checkmill.errors import DataError
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.mistakes import require_text
from checkmill.sources.files.options import ReadOptions
from checkmill.sources.files.text import LONGEST_ROW, TextFile, not_valid, open_text
from checkmill.sources.json.types import ITEMS, MOST_NESTING, TOO_DEEP, JsonPath

_CHUNK = 1 << 20
_SAMPLE_SIZE = 200
_SPACE = re.compile(r"[ \t\r\n]*")
_MARK_OR_LONE_CR = re.compile(rb"\A\xef\xbb\xbf|\r[^\r\n]")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([][{}])')
TOO_LARGE = "is larger than 16 MB; is it one object around all the rows?"

Layout = Literal["newline_delimited", "array", "unstructured"]
"""As DuckDB names them. The last is one object after another, each on any number of lines."""


@dataclass(frozen=True)
class JsonFile:
    name: str
    path: Path
    """In UTF-8."""
    layout: Layout
    as_lines: Path | None = None
    """The same records, one on each line."""

    @property
    def may_be_cut_short(self) -> bool:
        """DuckDB takes an array that stops after a comma for a whole one."""
        with _using(self.name), self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - 4096, 0))
            return self.layout == "array" and not file.read().rstrip().endswith(b"]")

    def rewritten(self, path: Path) -> Self:
        """Raises `DataError` at a fault of syntax, after which nothing tells where the next record starts."""
        with _using(self.name), path.open("wb") as file:
            file.writelines(text.replace(b"\n", b" ") + b"\n" for _, text in self._records())
        return replace(self, as_lines=path)

    def explain(self, index: int, fault: str | None) -> str:
        """Where a record stands, and its fault, which is worked out if none is given."""
        with closing(self._records()) as records:
            line, text = next(islice(records, index, None), (0, b""))
        return f"{self.name}, line {line}: {fault or _flaw(text, self.layout)}"

    def first_records(self) -> list[Any]:
        """Enough to judge a spelling by, less those that are not JSON. Numbers are kept as text."""
        found, size = [], 0
        with closing(self._records()) as records:
            for _, text in islice(records, _SAMPLE_SIZE):
                if (size := size + len(text)) > _CHUNK:
                    break
                with suppress(ValueError, RecursionError):
                    found.append(_DECODER.decode(text.decode()))
        return found

    def _records(self) -> Generator[tuple[int, bytes]]:
        with _using(self.name), self.path.open("rb") as file:
            if self.layout == "newline_delimited":
                yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())
            else:
                with io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
                    yield from _Scanner(text, self.name).records()


def texts_at(records: list[Any], path: JsonPath) -> list[str]:
    """The first texts and numbers at a place in the records."""
    values = records
    for step in path:
        if step == ITEMS:
            values = [item for each in values if isinstance(each, list) for item in each]
        elif isinstance(step, str):
            values = [each.get(step) for each in values if isinstance(each, dict)]
        else:
            values = [item for each in values if isinstance(each, dict) for item in each.values()]
    return [each for each in values if each and isinstance(each, str)][:_SAMPLE_SIZE]


def open_json(file: DataFile, options: ReadOptions, new_path: Callable[[str], Path]) -> JsonFile:
    text = open_text(file, options.encoding)
    require_text(text, options.encoding)
    with file.open() as raw:
        is_ready = text.encoding == "utf-8" and not file.codec and not _MARK_OR_LONE_CR.search(raw.read(_CHUNK // 16))
    path = file.path if is_ready else _in_utf8(text, options, new_path(".json"))
    return JsonFile(file.name, path, _layout(text, options))


def check_records(text: TextFile, options: ReadOptions) -> None:
    """Raises at one that is too large, having read no further."""
    with text.open("replace") as content:
        if _layout(text, options) != "newline_delimited":
            deque(_Scanner(content, text.name).records(), 0)
        for number, line in enumerate(_lines(content), 1):
            if len(line) == LONGEST_ROW:
                raise DataError(f"{text.at(number)}: the record {TOO_LARGE}")


def _lines(content: TextIO) -> Iterator[str]:
    return iter(lambda: content.readline(LONGEST_ROW), "")


def _layout(text: TextFile, options: ReadOptions) -> Layout:
    with text.open("replace") as content:
        lines = filter(str.strip, _lines(content))
        first = next(lines, "").strip()
        if first.startswith("["):
            return "array"
        goes_on = first.startswith("{") and not next(lines, "{").startswith("{") and not _is_json(first)
    return "unstructured" if goes_on or options.multi_line else "newline_delimited"


def _in_utf8(text: TextFile, options: ReadOptions, path: Path) -> Path:
    """Its records are checked before an unusual size fills the disk."""
    errors = "surrogateescape" if text.encoding.startswith("utf-8") else "strict"
    with text.open(errors, None) as decoded, _using(text.name), path.open("w", -1, "utf-8", errors) as copy:
        try:
            for number, chunk in enumerate(iter(lambda: decoded.read(_CHUNK), "")):
                if number == text.data.usual_size // _CHUNK + 1:
                    check_records(text, options)
                copy.write(chunk)
        except UnicodeError:
            raise DataError(f"{text.name} {not_valid(text.encoding)}") from None
    return path


@contextmanager
def _using(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"{name} cannot be read, or no working copy of it can be written: {error.strerror}") from error


def _is_json(text: str) -> bool:
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def is_too_deep(text: bytes) -> bool:
    steps = (1 if bracket in b"[{" else -1 for found in _BRACKET.finditer(text) if (bracket := found[1]))
    return any(depth > MOST_NESTING for depth in accumulate(steps))


def _flaw(text: bytes, layout: Layout) -> str:
    if is_too_deep(text):
        return f"the record {TOO_DEEP}"
    repeated: list[str] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        repeated.extend(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
        return dict(pairs)

    try:
        value = json.loads(text.decode().rstrip(), object_pairs_hook=note_repeats, parse_int=str)
    except UnicodeDecodeError:
        return f"the record {not_valid('utf-8')}"
    except json.JSONDecodeError as error:
        goes_on = layout == "newline_delimited" and (error.pos == len(error.doc) or error.msg == "Extra data")
        hint = "; if the file does not hold one record on each line, set multiLine=true" if goes_on else ""
        return f"the record is not valid JSON ({_in_words(error)}, at character {error.pos + 1}){hint}"
    if not isinstance(value, dict):
        return "the record is not a JSON object"
    return (
        f"the record gives the key '{repeated[0]}' two values" if repeated else "the record has an invalid \\u escape"
    )


def _in_words(error: json.JSONDecodeError) -> str:
    return re.sub(r"( starting)? at$", "", error.msg[0].lower() + error.msg[1:])


class _Scanner:
    """The values of a file that are at its top, or in arrays that are."""

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Generator[tuple[int, bytes]]:
        while start := self._peek():
            if start != "[":
                yield self._value()
                continue
            self._at += 1
            if self._peek() != "]":
                yield self._value()
                while self._peek() == ",":
                    self._at += 1
                    yield self._value()
            if self._peek() != "]":
                raise self._failure("expecting ',' or ']'")
            self._at += 1

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[int, bytes]:
        self._peek()
        while True:
            try:
                _, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at < LONGEST_ROW and self._read_more():
                    continue
                is_unfinished = error.msg.startswith("Unterminated") or error.pos + 10 > len(self._text)
                if is_unfinished and len(self._text) - self._at >= LONGEST_ROW:
                    raise DataError(f"{self._name}, line {self._line}: the record {TOO_LARGE}") from None
                self._advance(error.pos)
                raise self._failure(_in_words(error)) from None
            except RecursionError:
                raise DataError(f"{self._name}, line {self._line}: the record {TOO_DEEP}") from None
            if end + 2 < len(self._text) or not self._read_more():  # a number may go on
                found = self._line, self._text[self._at : end].encode(errors="surrogateescape")
                self._advance(end)
                return found

    def _read_more(self) -> bool:
        if more := self._file.read(max(_CHUNK, len(self._text) - self._at)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _failure(self, reason: str) -> DataError:
        line, fault = self._line, f"this is not valid JSON ({reason})" if self._peek() else "the file is cut short"
        return DataError(f"{self._name}, line {line}: {fault}. No mode can tell where the next record starts")
