"""The files that a source names, as Hadoop finds them, less the partitions that the job does not look at."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlglot import exp

from checkmill.compute.relation import Relation
from checkmill.compute.scan import Scan
from checkmill.compute.spark.connectors import RECURSIVE, list_uris, load, without_globs
from checkmill.compute.spark.dialect import spark_sql
from checkmill.compute.spark.pruning import narrowed
from checkmill.compute.spark.session import Frame
from checkmill.compute.spark.workspace import Workspace, project
from checkmill.entries.sources import Filters, Schema
from checkmill.errors import DataError
from checkmill.filesystems.partitions import Partition, masked_folders, partition_columns, partition_of
from checkmill.model import as_mapping
from checkmill.secrets import masked_text
from checkmill.sources.files.conversions import Converter
from checkmill.sources.files.entry import FileSource
from checkmill.sources.files.globs import SPECIAL, Glob
from checkmill.sources.files.options import ReadOptions
from checkmill.syntax.sql import Expr, call, column, literal, named
from checkmill.syntax.types import Column

FOLDERS = "folders"
"""A struct of the partition columns, which each format carries along with its own."""

_PLACE = "#place"
_ANY_DATA = Glob("")


@dataclass(frozen=True)
class File:
    uri: str
    """As Hadoop takes it: not percent-encoded."""
    name: str
    """For messages."""
    partition: Partition


@dataclass(frozen=True)
class Files:
    workspace: Workspace
    members: Sequence[File]
    partitions: tuple[Column, ...]
    base: str
    pattern: str | None
    """One path that stands for just these files, if there is any. Spark lists that much faster than each file."""
    name_filter: Mapping[str, str]
    is_partial: bool = False
    is_empty: bool = False
    """No partition is needed, and the one member only lends its columns."""

    def only(self, members: Sequence[File]) -> "Files":
        return self if len(members) == len(self.members) else replace(self, members=members, pattern=None)

    def load(self, kind: str, options: Mapping[str, str], fields: Sequence[Any] | None = None) -> Frame:
        """With the partition columns, if `fields`, which are Spark's, give the others."""
        from pyspark.sql.types import StructType

        paths = [self.pattern] if self.pattern else [without_globs(each.uri) for each in self.members]
        finding, schema = RECURSIVE, None if fields is None else StructType(list(fields))
        if fields is not None and self.partitions:
            folders = self.workspace.outline(self.partitions).schema
            finding, schema = {"basePath": self.base}, StructType([*fields, *folders])
        return load(self.workspace.session, kind, {**options, **self.name_filter, **finding}, paths, schema)

    @property
    def folders(self) -> Expr:
        fields = [part for each in self.partitions for part in (literal(each.name), column(each.name))]
        return named(call("named_struct", *fields) if fields else literal(True), FOLDERS)

    def at(self, uri: str) -> File:
        """The member that Spark calls this."""
        return self._by_path[unquote(urlsplit(uri).path)]

    @cached_property
    def _by_path(self) -> dict[str, File]:
        return {_without_server(each.uri): each for each in self.members}


def find_files(workspace: Workspace, source: FileSource, schema: Schema | None, filters: Filters) -> Files:
    options = {name.lower(): value.strip() for name, value in as_mapping(source.options).items()}
    name_filter = {"pathGlobFilter": options["pathglobfilter"]} if "pathglobfilter" in options else {}
    path = workspace.session.resolve(source.path)
    pattern, base, listed = _matching(workspace, path, name_filter)
    # Spark also lists S3's markers of folders, and Parquet's summaries.
    uris = [each for each in listed if _ANY_DATA.keeps(posixpath.basename(each), False)]
    pattern = pattern if len(uris) == len(listed) else None
    if not uris:
        shown = masked_text(source.path)
        raise DataError(f"there is no file {shown}, no folder of that name that holds data, and no match for it")
    base = workspace.session.resolve(options["basepath"]) if "basepath" in options else base
    names = (masked_folders(masked_text(uri.removeprefix("file:")), source.sensitive_columns) for uri in uris)
    members = [File(uri, name, partition_of(_below(base, uri))) for uri, name in zip(uris, names, strict=True)]
    examples = {each.partition: each.name for each in members}
    declared = Relation(schema.columns if schema else (), exp.null(), workspace.case_sensitive)
    columns = tuple(
        Column(each.name, (declared.pick(declared.columns, each.name) or each).type)
        for each in partition_columns(examples)
    )
    files = Files(workspace, members, columns, base, pattern, name_filter)
    if not columns:
        return files
    needed = _needed(workspace, columns, examples, filters)
    kept = [each for each in members if each.partition in needed]
    return replace(files.only(kept or members[-1:]), is_partial=len(kept) < len(members), is_empty=not kept)


def _matching(workspace: Workspace, path: str, name_filter: Mapping[str, str]) -> tuple[str | None, str, list[str]]:
    """A path for Spark, the folder where partitions start, and the files. An exact name comes before a glob."""
    listed = partial(list_uris, workspace.session, name_filter)
    uris, special = listed(without_globs(path)), SPECIAL.search(path)
    if uris or not special:
        return without_globs(path), path, uris
    base = path[: path.rfind("/", 0, special.start()) + 1] or "./"
    if "**" not in path:
        return path, base, listed(path)
    glob = Glob(path.removeprefix(base))  # Hadoop would take ** for a single folder
    return None, base, [each for each in listed(without_globs(base)) if glob.keeps(_below(base, each), False)]


def _needed(
    workspace: Workspace, columns: Sequence[Column], examples: Mapping[Partition, str], filters: Filters
) -> set[Partition]:
    """Raises if a folder's value does not fit its column, where Spark would give a null."""
    partitions = list(examples)
    rows = [
        exp.Tuple(expressions=[literal(place), *(call("string", dict(own)[each.name]) for each in columns)])
        for place, own in enumerate(partitions)
    ]
    names = [column(f"text{number}") for number in range(len(columns))]
    scan = Scan(spark_sql("values $rows as t(place, $names)", rows=rows, names=names), ())
    convert = Converter(ReadOptions(), workspace.primitives, scan)
    values = [named(convert.declared(text, each.type), each.name) for text, each in zip(names, columns, strict=True)]
    typed = workspace.session.frame(scan.select([named(column("place"), _PLACE), *values]))
    nulls = [spark_sql("$value is null", value=column(each.name)) for each in columns]
    for place, *are_null in project(typed, [column(_PLACE), *nulls]).collect():
        for each, is_null in zip(columns, are_null, strict=True):
            if is_null and dict(partitions[place])[each.name] is not None:
                file = examples[partitions[place]]
                raise DataError(f"the folder of {file} gives '{each.name}' a value that is not of the type {each.type}")
    meeting, _ = narrowed(workspace, typed, filters, [each.name for each in columns])
    return {partitions[place] for (place,) in project(meeting, [column(_PLACE)]).collect()}


def _below(base: str, uri: str) -> str:
    """A relative base lies somewhere below a folder that only Hadoop knows."""
    path, folder = _without_server(uri), posixpath.normpath(_without_server(base))
    start = re.sub(r"^(\.\.?(/|$))+", "", folder).strip("/")
    return path.partition(f"/{start}/")[2] if start else path.lstrip("/")


def _without_server(uri: str) -> str:
    return re.sub(r"^[A-Za-z][\w+.-]+:(//[^/]*)?(?=/|$)", "", uri)
