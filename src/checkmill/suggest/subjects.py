"""Learn how a file, folder or table must be described to be read."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath

from checkmill.compute.privacy import is_personal_value
from checkmill.errors import ConfigError, DataError
from checkmill.filesystems import scheme_of
from checkmill.job.documents import Document
from checkmill.job.faults import Faults
from checkmill.job.loading import resolve_job
from checkmill.job.tree import lookup
from checkmill.scratch import ScratchFolder
from checkmill.sources.files.datafile import DataFile
from checkmill.sources.files.entry import FileSource
from checkmill.sources.files.paths import FoundFile, find_files
from checkmill.sources.files.spelling import DECIMAL_COMMA
from checkmill.sources.files.text import open_text
from checkmill.suggest.probe import ROWS, Probe, Subject, metric

_log = logging.getLogger(__name__)

KINDS = ("delimited", "json", "parquet", "orc", "avro")

_FILE_SCHEMES = ("file", "s3", "s3a", "hdfs", "viewfs", "gs", "abfs", "abfss", "http", "https")
_SUFFIXES = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet", ".orc": "orc"}
_SUFFIXES |= {".avro": "avro", ".csv": "delimited", ".tsv": "delimited"}
_PACKED = re.compile(r"\.(gz|gzip|zst|zstd)$", re.IGNORECASE)
_PLAIN_MARKERS = ("\\N", "NULL", "null", "#N/A")
_AMBIGUOUS_MARKERS = ("NA", "N/A", "n/a", "NaN", "nan", "None", "-", "?")
"""These may be values: NA is also Namibia."""
_NOT_A_NAME = re.compile(r"(?!(19|20)[0-9]{2}$)[+-]?[0-9]+([.,][0-9]+)?|[0-9]{1,4}([-/.][0-9]{1,4}){2}.*")


def table_subject(
    files: Sequence[str], variables: Mapping[str, str], connection: str, table: str, options: Sequence[str]
) -> Subject:
    """`files` may be a whole job. Only their connections are used."""
    document = Document(files, "jobConfig")
    tree = resolve_job(document, variables, datetime.now().astimezone(), Faults(document))
    if document.unset:
        raise ConfigError(*document.unset.values())
    if not isinstance(connections := lookup(tree, "connections"), dict):
        raise ConfigError(f"{document.name}: there is no jobConfig.connections section")
    entry = {"connection": connection, "table": table}
    return _with_options(Subject(table, "table", entry, connections=connections, connection_files=files), *options)


def is_database_url(text: str) -> bool:
    return bool(re.match(r"\w[\w+]*://", text)) and scheme_of(text) not in _FILE_SCHEMES


def with_full_scheme(url: str) -> str:
    """SQLAlchemy does not know the scheme `postgres`, which many hosts give out."""
    return re.sub(r"\Apostgres(?=[:+])", "postgresql", url)


def url_subject(url: str, connection: str, options: Sequence[str]) -> Subject:
    """Its table is yet to be named."""
    connections = {"sqlalchemy": [{"id": connection, "url": with_full_scheme(url)}]}
    return _with_options(
        Subject("", "table", {"connection": connection, "table": "any"}, connections=connections), *options
    )


def file_subject(path: str, kind: str | None, header: bool | None, options: Sequence[str], probe: Probe) -> Subject:
    """What is None is guessed. `options` are those of the source."""
    files = find_files(FileSource.model_construct(id="", kind="", path=path, options=tuple(options)))
    notes = []
    suffixes = Counter(_suffix(file.name) for file in files)
    suffix = max(suffixes, key=lambda each: (each.lower() in _SUFFIXES, suffixes[each]))
    if len(suffixes) > 1 and suffix.lower() in _SUFFIXES and not _sets(options, "pathGlobFilter"):
        options = [*options, f"pathGlobFilter=*{suffix}*"]
        notes.append(f"The folder has files of several types. Only those with {suffix} in their names are read.")
        files = [file for file in files if _suffix(file.name) == suffix]
    kind = kind or _kind_of(max(files, key=lambda file: bool(file.info.size)))
    entry = {"kind": kind, "path": path, **({"header": True} if kind == "delimited" else {})}
    partitions = frozenset(name for file in files for name, _ in file.partition)
    plain_parts = [part for part in PurePosixPath(_PACKED.sub("", path)).parts if not re.search(r"[*?\[{=]", part)]
    name = PurePosixPath(plain_parts[-1]).stem if plain_parts else ""
    subject = _with_options(Subject(name, "file", entry, partitions=partitions, notes=notes), *options)
    if kind != "delimited":
        return subject
    with _without_notices():  # most would be about options that are yet to be set
        subject = _with_spelling(_with_layout(subject, header, probe), probe)
    probe.forget()
    return subject


def _suffix(name: str) -> str:
    return PurePosixPath(_PACKED.sub("", name)).suffix


def _kind_of(file: FoundFile) -> str:
    with closing(ScratchFolder()) as scratch:
        data = DataFile(file, lambda: scratch.path / "copy")
        if (kind := data.format()) in KINDS or (kind := _SUFFIXES.get(_suffix(file.name).lower())):
            return kind
        with open_text(data, None).open("replace") as content:
            return "json" if re.match(r'\s*(\[\s*)?\{\s*["}]', content.read(4096)) else "delimited"


def _with_layout(subject: Subject, header: bool | None, probe: Probe) -> Subject:
    """Spell out the delimiter that the reader would guess on each run, and name the columns if the file does not."""

    def names_in(candidate: Subject) -> list[str]:
        return [each.name for each in probe.open(candidate).columns if each.name not in subject.partitions]

    names = names_in(subject)
    if not _sets(subject.entry.get("options", ()), "delimiter", "sep"):
        for delimiter in ",;\t|":
            candidate = replace(subject, entry=subject.entry | {"delimiter": delimiter})
            with suppress(DataError, ConfigError):
                if names_in(candidate) == names:
                    subject = subject if delimiter == "," else candidate
                    break
    if header or (header is None and not any(_NOT_A_NAME.fullmatch(each) or is_personal_value(each) for each in names)):
        return subject
    fields = [{"name": f"column_{number}", "type": "string"} for number in range(1, len(names) + 1)]
    note = "The file has no header, so its columns are numbered."
    if header is None:
        _log.warning("The first row looks like data, and is read as such; if it is a header, add --header")
    return replace(
        subject,
        entry=subject.entry | {"header": False, "schema": "layout"},
        schemas=[{"id": "layout", "kind": "delimited", "schema": fields}],
        notes=[*subject.notes, note],
    )


def _with_spelling(subject: Subject, probe: Probe) -> Subject:
    """Set the marker of missing values and the decimal comma, where the numbers show them."""
    relation, options = probe.open(subject), subject.entry.get("options", ())
    names = [each.name for each in relation.columns if each.name and each.name not in subject.partitions]
    markers = (*_PLAIN_MARKERS, *_AMBIGUOUS_MARKERS)
    questions = {
        name: {
            "nulls": metric("nullValues", name),
            "numbers": metric("castedNumber", name),
            "commas": metric("regexMatch", name, regex=DECIMAL_COMMA, fullMatch=True),
            "thousands": metric("regexMatch", name, regex=r"\s*[+-]?[1-9][0-9]{0,2},[0-9]{3}\s*", fullMatch=True),
            **{marker: metric("stringValues", name, compareValue=marker) for marker in markers},
        }
        for name in names
    }
    probe.progress("Learning how numbers and missing values are written")
    answers = probe.measure(subject, [ROWS, *(each for own in questions.values() for each in own.values())])
    found: Counter[str] = Counter()
    has_commas = False
    for own in questions.values():
        counts = {key: answers.number(each) for key, each in own.items()}
        numbers, missing = counts["numbers"] + counts["commas"], counts["nulls"] + sum(counts[m] for m in markers)
        is_numeric = numbers > 0 and numbers >= 0.98 * (answers.number(ROWS) - missing)
        found.update(
            {each: int(counts[each]) for each in (markers if is_numeric else _PLAIN_MARKERS) if counts[each] > 0}
        )
        has_commas |= is_numeric and counts["commas"] > counts["thousands"]
    if found and not _sets(options, "nullValue"):
        subject = _with_options(subject, f"nullValue={found.most_common(1)[0][0]}")
    if has_commas and not _sets(options, "decimalSeparator"):
        subject = _with_options(subject, "decimalSeparator=,")
    return subject


def _sets(options: Sequence[str], *names: str) -> bool:
    return any(option.partition("=")[0].strip().lower() == name.lower() for option in options for name in names)


def _with_options(subject: Subject, *options: str) -> Subject:
    together = [*subject.entry.get("options", ()), *options]
    return replace(subject, entry=subject.entry | {"options": together}) if together else subject


@contextmanager
def _without_notices() -> Iterator[None]:
    readers = logging.getLogger("checkmill.compute")
    level = readers.level
    readers.setLevel(logging.ERROR)
    try:
        yield
    finally:
        readers.setLevel(level)
