"""JSON files: records on lines, or in an array. Spark infers the types and parses each record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from checkmill.compute.nanoseconds import digits_name
from checkmill.compute.scan import Scan
from checkmill.compute.spark.columns import column_type
from checkmill.compute.spark.dialect import spark_sql
from checkmill.compute.spark.nanoseconds import from_digits
from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import project
from checkmill.entries.sources import Schema
from checkmill.errors import DataError
from checkmill.sources.files.globs import SPECIAL
from checkmill.sources.files.mistakes import require_text
from checkmill.sources.files.options import DROPMALFORMED, FAILFAST
from checkmill.sources.files.spark.faults import Parsed, parse
from checkmill.sources.files.spark.heads import Head, check_local_records, line_encoding, starts
from checkmill.sources.files.spark.lines import charset, is_wide, separate_lines, whole_files
from checkmill.sources.files.spark.listing import FOLDERS, File, Files
from checkmill.sources.files.text import open_text
from checkmill.sources.json.entry import JSON_OPTIONS, JsonSource
from checkmill.sources.json.files import check_records, is_too_deep
from checkmill.sources.json.spark.long_numbers import kept_exact
from checkmill.sources.json.spark.values import (
    BROKEN,
    DeclaredReader,
    Read,
    field_of,
    is_broken,
    parsed_as,
    with_numbers_as_strings,
    with_numbers_restored,
)
from checkmill.sources.json.types import MOST_DEPTH, MOST_NESTING, TOO_DEEP
from checkmill.syntax.sql import Expr, any_of, call, column, literal, named
from checkmill.syntax.types import STRING, Column
from checkmill.wording import counted, did_you_mean

_BLANK, _NOT_A_DOCUMENT, _NOT_A_RECORD, _BAD_VALUE = range(-2, -6, -1)
_FAULTS = {
    _NOT_A_RECORD: ("the record is not one valid JSON object whose keys differ", "read as nulls"),
    _BAD_VALUE: ("a value does not fit its type", "read with null for what does not fit"),
}
# Brackets around a text make Spark notice whatever follows its first value.
_IS_SOUND = """
$keys is not null and size(array_distinct($keys)) = size($keys) and json_array_length('[' || $text || ']') <=> 1
"""
# Python writes NaN and Infinity bare. Spark's parser takes them, but its other JSON functions do not.
_STRICT = spark_sql(
    "if(contains(text, 'NaN') or contains(text, 'Infinity'), regexp_replace(text, $bare, '0'), text)",
    bare=r"(?<=[:,\[\s-])(?:NaN|Infinity)(?=\s*[,}\]])",
)
# Every record may have keys of its own, and only the declared ones and some for a hint are needed.
_KEYS = """
select key from (select distinct explode(json_object_keys($strict)) as key from $records)
order by array_contains(transform(array($names), name -> lower(name)), lower(key)) desc, key limit $most
"""
_MOST_OTHER_KEYS = 5000
_ELEMENTS = """
select file, block, id, folders, is_undecoded, 1 as lines, false as is_title, items is null as is_broken,
$item as text from (
    select file, block, folders, is_undecoded, case
        when not text rlike '\\\\S' then array()
        when text rlike '\\\\A\\\\s*\\\\[' then if(size(arrays) = 1, arrays[0], null)
        when json_array_length('[' || $strict || ']') = 1 then array(text) end as items
    from (select *, from_json('[' || $whole || ']', 'array<array<string>>') as arrays from $documents)
) lateral view outer posexplode(items) as id, item
"""
_NO_BRACKET = r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++'
_TOO_DEEP = """
select file from $records
where case when octet_length(text) - octet_length(replace(replace(text, '['), '{')) > $most then aggregate(
    split(regexp_replace(text, $no_bracket, ''), ''), 0,
    (depth, bracket) -> if(depth > $most, depth, depth + if(bracket in ('[', '{'), 1, -1))
) > $most end limit 1
"""


class JsonFormat:
    def __init__(self, files: Files, source: JsonSource, schema: Schema | None) -> None:
        self._workspace, self._options, self._is_declared = files.workspace, source.read_options, schema is not None
        self._workspace.warn_of_options(source.unknown_options, list(JSON_OPTIONS))
        check_local_records(files, self._options.encoding, lambda text: check_records(text, self._options))
        alike: dict[tuple[str, bool], list[File]] = {}
        for head in starts(files, self._options.encoding):
            alike.setdefault(self._layout(head), []).append(head.file)
        self._groups = {layout: files.only(members) for layout, members in alike.items()}
        self.columns = schema.columns if schema else self._inferred()
        self._timestamps: dict[Column, list[tuple[Frame, str]]] = {}

    def columns_vary(self) -> bool:
        return not self._is_declared

    def read(self, wanted: Mapping[str, Column]) -> Frame:
        records = {layout: self._records(files, *layout) for layout, files in self._groups.items()}
        # A declared column is checked even if it is not read, so that the rows do not depend on the metrics.
        keys = (
            self._spellings(list(records.values()))
            if self._is_declared
            else {each: [each.name] for each in wanted.values()}
        )
        frames, mode, self._timestamps = [], self._options.mode, {}
        for (encoding, is_whole), files in self._groups.items():
            parsed = self._parse(files, records[encoding, is_whole], is_whole, keys, wanted)
            parsed.require_decoded(encoding)
            self._settle(parsed, is_whole)
            rows = parsed.without([_BLANK, *(_FAULTS if mode == DROPMALFORMED else ())])
            frames.append(project(rows, [column(name) for name in (FOLDERS, *wanted)]))
            for name in (name for name in wanted if digits_name(name) in rows.columns):
                self._timestamps.setdefault(wanted[name], []).append((rows, name))
        return reduce(lambda first, second: first.union(second), frames)

    def nanoseconds(self, of: Column) -> Frame | None:
        return from_digits(self._timestamps.get(of, ()))

    def _layout(self, head: Head) -> tuple[str, bool]:
        """The encoding, and whether the file is one document rather than a record on each line."""
        file = open_text(head, self._options.encoding)
        require_text(file, self._options.encoding)
        encoding = line_encoding(file)
        with file.open("replace") as content:
            first = next(filter(None, map(str.strip, content)), "")
        if is_wide(encoding) and first[:1] == "{" and first != "{" and not self._options.multi_line:
            raise DataError(f"{head.name} is in {encoding.upper()}, in which Spark reads an array but not lines")
        return encoding, self._options.multi_line or first[:1] == "[" or first == "{"

    def _inferred(self) -> tuple[Column, ...]:
        wide = (file for (encoding, _), files in self._groups.items() if is_wide(encoding) for file in files.members)
        if odd := next((file for file in wide if SPECIAL.search(file.uri)), None):
            raise DataError(
                f"Spark cannot find the columns of {odd.name}, as it is in UTF-16 or UTF-32 "
                "and its path has one of * ? [ {; give the source a schema"
            )
        for (encoding, is_whole), files in self._groups.items():
            _check_nesting(files, (whole_files if is_whole else separate_lines)(files, encoding))
        frames = [files.load("json", _inference_options(*layout)) for layout, files in self._groups.items()]
        merged = reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), frames)
        try:
            columns = [each for each in column_type(merged.schema).children if each.name != BROKEN]
        except (RecursionError, ValueError) as error:  # PySpark wraps the first in the second
            raise DataError("a record is nested too deeply for its types to be inferred; give a schema") from error
        records = (self._records(files, *layout) for layout, files in self._groups.items())
        return kept_exact(self._workspace, [self._shallow(each, each.name, 1) for each in columns], records)

    def _shallow(self, own: Column, key: str, depth: int) -> Column:
        if depth > MOST_DEPTH and own.type.children:
            self._workspace.notify(f"what is more than {MOST_DEPTH} levels down in the key '{key}' is read as text")
            return replace(own, type=STRING)
        children = tuple(self._shallow(each, key, depth + 1) for each in own.type.children)
        return replace(own, type=replace(own.type, children=children))

    def _records(self, files: Files, encoding: str, is_whole: bool) -> Expr:
        if is_whole:
            whole, item = with_numbers_as_strings(column("text")), with_numbers_restored(column("item"))
            return spark_sql(_ELEMENTS, strict=_STRICT, whole=whole, item=item, documents=whole_files(files, encoding))
        return separate_lines(files, encoding)

    def _spellings(self, records: Sequence[Expr]) -> dict[Column, list[str]]:
        """The keys that the files have for each column. Spark would give nulls in silence."""
        names = [each.name for each in self.columns]
        most = len(names) + _MOST_OTHER_KEYS
        queries = [spark_sql(_KEYS, strict=_STRICT, records=each, names=names, most=most) for each in records]
        found = {key for query in queries for (key,) in self._workspace.session.fetch(query)}
        others, keys = found - set(names), {}
        for each in self.columns:
            alike = (
                [] if self._workspace.case_sensitive else [key for key in others if key.lower() == each.name.lower()]
            )
            keys[each] = [each.name, *sorted(alike)]
            if found and found.isdisjoint(keys[each]):
                hint = did_you_mean(each.name, others)
                self._workspace.notify(f"no record has the key '{each.name}', so that column is null{hint}")
        return keys

    def _parse(
        self,
        files: Files,
        records: Expr,
        is_whole: bool,
        keys: Mapping[Column, list[str]],
        wanted: Mapping[str, Column],
    ) -> Parsed:
        scan, text = Scan(records, ()), column("text")
        strict = scan.share(_STRICT)
        found = scan.share(call("json_object_keys", strict))
        is_blank = scan.share(spark_sql(r"coalesce(not text rlike '\\S', id is null)"))
        is_sound = scan.share(spark_sql(_IS_SOUND, keys=found, text=strict))
        # Spark matches keys by their exact case, and a struct cannot hold two spellings, so each has its own parse.
        values: dict[Column, list[Read]] = {each: [] for each in keys}
        bad_values = []
        for turn in range(max(map(len, keys.values()), default=0)):
            own = {each: names[turn] for each, names in keys.items() if names[turn:]}
            columns = [Column(name, each.type) for each, name in own.items()]
            read, is_bad = self._values(call("if", is_sound, text, None), columns, scan)
            bad_values.append(is_bad)
            for each, value in zip(own, read, strict=True):
                values[each].append(value)
        faults = {
            _BLANK: is_blank,
            _NOT_A_DOCUMENT: column("is_broken") if is_whole else literal(False),
            _NOT_A_RECORD: spark_sql("not $blank and not $sound", blank=is_blank, sound=is_sound),
            _BAD_VALUE: any_of(bad_values),
        }
        outputs = []
        for name, each in wanted.items():
            outputs.append(named(call("coalesce", *(one.value for one in values[each])), name))
            if digits := [one.digits for one in values[each] if one.digits]:
                outputs.append(named(call("coalesce", *digits), digits_name(name)))
        return parse(files, scan, outputs, faults)

    def _values(self, text: Expr, columns: Sequence[Column], scan: Scan) -> tuple[list[Read], Expr]:
        """And whether one of them does not fit."""
        if self._is_declared:
            return DeclaredReader(self._options, self._workspace.primitives).record(text, columns, scan)
        parsed = scan.share(parsed_as(text, columns))
        return [Read(field_of(parsed, each.name), literal(False)) for each in columns], is_broken(parsed, text)

    def _settle(self, parsed: Parsed, is_whole: bool) -> None:
        if parsed.count(_NOT_A_DOCUMENT):
            name = parsed.files.at(parsed.tallies[_NOT_A_DOCUMENT].uri).name
            raise DataError(
                f"{name} is neither one valid JSON array or object, nor a record on each line, or it {TOO_DEEP}"
            )
        for kind in (kind for kind in parsed.tallies if kind in _FAULTS):
            (file, number), (fault, nulls) = parsed.place(kind), _FAULTS[kind]
            if is_too_deep((parsed.tallies[kind].text or "").encode()):
                fault = f"the record {TOO_DEEP}"
            first = f"{file.name}, {'record' if is_whole else 'line'} {number}: {fault}"
            if self._options.mode == FAILFAST:
                raise DataError(f"{first}. To go on, set the option mode=PERMISSIVE or mode=DROPMALFORMED")
            outcome = "dropped" if self._options.mode == DROPMALFORMED else nulls
            self._workspace.notify(f"{counted(parsed.count(kind), 'bad record')} {outcome}. The first: {first}")


def _inference_options(encoding: str, is_whole: bool) -> dict[str, str]:
    options = {"columnNameOfCorruptRecord": BROKEN}
    if is_wide(encoding):  # Spark detects these, and would stumble on a byte order mark if it were told
        return options | {"multiLine": "true"}
    # No JSON holds a NUL, so a file is then one line. With multiLine, Spark would take its path for a glob.
    options["lineSep"] = "\0" if is_whole else "\n"
    return options if encoding == "utf-8" else options | {"encoding": charset(encoding)}


def _check_nesting(files: Files, records: Expr) -> None:
    query = spark_sql(_TOO_DEEP, records=records, most=MOST_NESTING, no_bracket=_NO_BRACKET)
    for (uri,) in files.workspace.session.fetch(query):
        raise DataError(f"a record of {files.at(uri).name} {TOO_DEEP}")
