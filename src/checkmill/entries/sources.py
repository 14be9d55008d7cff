"""What all connections, schemas and sources share."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, field_validator

from checkmill.entries.slices import Slice, Span
from checkmill.frozen import frozen
from checkmill.model import Entry, Pairs, Text, one_of, parsed_by
from checkmill.syntax.expressions import Condition, parse_condition
from checkmill.syntax.types import Column

_STORAGE_LEVELS = (
    *("NONE", "OFF_HEAP", "DISK_ONLY", "DISK_ONLY_2", "DISK_ONLY_3"),
    *(f"MEMORY_{where}{how}" for where in ("ONLY", "AND_DISK") for how in ("", "_2", "_SER", "_SER_2")),
    "MEMORY_AND_DISK_DESER",
)

_SWITCHES = ("true", "false", "yes", "no", "on", "off", "none")

ConditionField = Annotated[Condition, parsed_by(parse_condition)]

FILE_KINDS = {
    **{kind: kind for kind in ("parquet", "orc", "avro")},
    **dict.fromkeys(("csv", "tsv"), "delimited"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
}
"""By extension, for the tables of rules and for the files that take a source's rows."""

STREAM = "stream"
"""The kind of every stream, for what refers to one."""


def cannot_explain_by(secret: str) -> str:
    return f"the column '{secret}' is sensitive, so it cannot explain a failure: explanations show their values"


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1].removeprefix(".").lower()


def _check_path(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return path


def _check_extension(path: str) -> str:
    if extension_of(path) not in FILE_KINDS:
        raise ValueError(f"expected a file whose name ends in one of {', '.join(f'.{each}' for each in FILE_KINDS)}")
    return path


def _auto_or_columns(given: object) -> "ExplainBy":
    if isinstance(given, str) and given.lower() == "auto":
        return "auto"
    is_one_name = isinstance(given, str) and "," not in given and given.lower() not in _SWITCHES
    names = [given] if is_one_name else given
    if not isinstance(names, list | tuple) or not names or not all(each and isinstance(each, str) for each in names):
        raise ValueError("expected auto, or columns in brackets, as in [country, channel]; without it, it is off")
    return tuple(dict.fromkeys(names))


ExplainBy = Literal["auto"] | tuple[str, ...]
PathText = Annotated[Text, AfterValidator(_check_path)]
_RowsFile = Annotated[PathText, AfterValidator(_check_extension)]


class Connection(Entry):
    needs_spark: ClassVar[bool] = False
    parameters: Pairs = Field((), repr=False)

    def faults_on(self, engine: str) -> Iterator[str]:
        """Why it cannot be used as it is written, in a job on this engine. A source that uses it answers for it."""
        return iter(())


class Schema(Entry):
    needs_spark: ClassVar[bool] = False
    kind: str

    @property
    def columns(self) -> tuple[Column, ...]:
        """Raises `DataError` if they are kept elsewhere, and cannot be had."""
        raise NotImplementedError


class Source(Entry):
    readers: ClassVar[Mapping[str, str]] = {}
    """By engine, `module:name` of what opens it. It is imported only when chosen, as it may load heavy libraries."""
    takes_slice: ClassVar[bool] = True
    is_endless: ClassVar[bool] = False
    """Whether it is a stream that is read, and not derived."""
    has_folders: ClassVar[bool] = False
    """Whether its reader leaves rows out only by the names of partition folders, which it can test in any way."""

    slice: Slice | None = None
    key_fields: tuple[Text, ...] = ()
    sensitive_columns: tuple[Text, ...] = ()
    explain_by: (
        Annotated[ExplainBy, PlainValidator(_auto_or_columns, json_schema_input_type=str | list[str])] | None
    ) = Field(None, description="Where to look for the cause of a failed check: auto, or a list of columns.")
    allow_empty: bool | None = None
    options: Pairs = ()
    persist: Annotated[str, one_of(*_STORAGE_LEVELS)] = "NONE"
    window_by: str | None = None
    """For streams; a batch run ignores it."""
    rejects: _RowsFile | None = None
    """The file for the rows that fail a rule about rows."""
    accepted: _RowsFile | None = None
    """The file for the other rows."""

    @field_validator("slice")
    @classmethod
    def _can_be_sliced(cls, given: Slice | None) -> Slice | None:
        if given and not cls.takes_slice:
            raise ValueError("a stream is cut into windows, and not into slices; see windowBy")
        return given

    @field_validator("explain_by")
    @classmethod
    def _shows_no_secret(cls, given: ExplainBy | None, info: ValidationInfo) -> ExplainBy | None:
        secrets = [f"{each.lower()}." for each in info.data.get("sensitive_columns", ())]
        for name in given if isinstance(given, tuple) else ():
            if f"{name.lower()}.".startswith(tuple(secrets)):
                raise ValueError(cannot_explain_by(name))
        return given

    @property
    def is_persisted(self) -> bool:
        return self.persist != "NONE"

    @property
    def is_written(self) -> bool:
        """Whether a run writes its rows to files, and so needs all of them, date by date."""
        return bool(self.row_files)

    @property
    def row_files(self) -> dict[str, str]:
        """The paths of `rejects` and `accepted`, by key."""
        return {key: path for key, path in (("rejects", self.rejects), ("accepted", self.accepted)) if path}

    @property
    def is_untyped(self) -> bool:
        """Whether all of its columns are text, whatever they stand for."""
        return False

    @property
    def needs_spark(self) -> bool:
        return set(self.readers) == {"spark"}

    def would_read(self, path: str) -> bool:
        """Whether a file at this path would be among its own."""
        return False

    def reader(self, engine: str) -> Callable[..., Any]:
        """It takes that engine's `Workspace`, this source and a `SourceContext`, and gives the engine's `Reader`."""
        return cast(Callable[..., Any], resolve_name(self.readers[engine]))

    def faults_on(self, engine: str, connections: Mapping[str, Connection]) -> Iterator[str]:
        """Why this engine cannot read it as it is written."""
        if self.readers and engine not in self.readers:
            yield f"the source '{self.id}' cannot be read on {engine}; use --engine {next(iter(self.readers))}"


Filters = tuple[tuple[Condition, ...], ...]
"""The job looks only at the rows that meet all the conditions of at least one of these."""

ALL_ROWS: Filters = ((),)


@frozen
class SourceContext:
    """What opening a source takes besides its own entry."""

    schemas: Mapping[str, Schema]
    connections: Mapping[str, Connection]
    filters: Filters = ALL_ROWS
    """They are applied anyway, so a reader may use them to skip data, or ignore them."""
    slice: Span | None = None
    """Likewise."""
