"""Where and how rows are saved: by a virtual source, by a file target, or as a source's `rejects` and `accepted`."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from checkmill.entries.sources import FILE_KINDS, PathText, Source, extension_of
from checkmill.filesystems import Folder, FolderError, is_remote, local_path, place_of
from checkmill.model import Model, Text, one_of
from checkmill.secrets import masked_text


class FileOutput(Model):
    kind: Annotated[str, one_of("delimited", "parquet", "orc", "avro", "json")]
    path: PathText
    delimiter: Text = ","
    quote: str = Field('"', min_length=1, max_length=1)
    escape: str = Field("\\", min_length=1, max_length=1)
    header: bool = False

    @field_validator("delimiter", "quote", "escape", "header")
    @classmethod
    def _only_for_delimited(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("kind", "delimited") != "delimited":
            raise ValueError("this key is for delimited files")
        return "\t" if value == "\\t" else value

    @property
    def extension(self) -> str:
        return "csv" if self.kind == "delimited" else self.kind

    @property
    def is_text(self) -> bool:
        return self.kind in ("delimited", "json")

    @property
    def place(self) -> str:
        return place_of(self.path)

    def for_run(self, job_id: str, content: str, *dates: str) -> "FileOutput":
        """With the path of the run's own folder."""
        own = re.sub(r"\W", "", "_".join([job_id, content, *dates]))
        return self.model_copy(update={"path": f"{self.path.rstrip('/')}/{own}"})

    def publish(self, folder: Folder, parts: Sequence[bytes | Path]) -> None:
        """Make these the part files of the folder, which is that at `path`. A failure leaves no part of them."""
        names: list[str] = []
        try:
            for part in parts:
                name = f"part-{len(names):05}.{self.extension}"
                folder.put(name, part)
                names.append(name)
        except BaseException:
            with suppress(FolderError):
                if names:  # a reader would take them, and what they left of an earlier run's, for the whole
                    self._delete_parts(folder, but=())
                folder.remove_if_empty()
            raise
        # Coarse date formats give a rerun the folder of the run before it.
        self._delete_parts(folder, but=names)

    def _delete_parts(self, folder: Folder, but: Sequence[str]) -> None:
        for name in folder.files():
            if name not in but and re.fullmatch(rf"part-[0-9]{{5}}\.{self.extension}", name):
                folder.delete(name)

    @property
    def special(self) -> tuple[str, ...]:
        """The characters for which a delimited field is quoted."""
        return (*self.delimiter, self.quote, self.escape, "\n", "\r")

    def line(self, texts: Iterable[str]) -> str:
        """Of a delimited file."""
        return self.delimiter.join(map(self._field, texts)) + "\n"

    def _field(self, text: str) -> str:
        if not any(mark in text for mark in self.special):
            return text
        if self.escape != self.quote:
            text = text.replace(self.escape, self.escape * 2)
        return self.quote + text.replace(self.quote, self.escape + self.quote) + self.quote


class RowFile(FileOutput):
    """One file at exactly its path, whose values keep their types as far as its format has them."""

    @classmethod
    def at(cls, path: str) -> "RowFile":
        extension = extension_of(path)
        delimiter, kind = "\t" if extension == "tsv" else ",", FILE_KINDS[extension]
        return cls.model_construct(kind=kind, path=path, delimiter=delimiter, escape='"', header=kind == "delimited")

    @property
    def folder(self) -> str:
        return posixpath.dirname(self._plain) or "."

    @property
    def name(self) -> str:
        return posixpath.basename(self._plain)

    @property
    def _plain(self) -> str:
        return self.path if is_remote(self.path) else local_path(self.path).as_posix()


def clashes(source: Source, sources: Sequence[Source]) -> Iterator[str]:
    """Why its `rejects` or `accepted` cannot be written, in a job with these sources."""
    for key, path in source.row_files.items():
        own = f"the file for {key} of '{source.id}', {masked_text(path)},"
        for other in sources:
            if other.would_read(path):
                yield f"{own} would overwrite or add to the data of '{other.id}'; write it elsewhere"
            for other_key, other_path in other.row_files.items():
                if (other.id, other_key) != (source.id, key) and place_of(other_path) == place_of(path):
                    yield f"{own} is also that for {other_key} of '{other.id}'; give each its own"
