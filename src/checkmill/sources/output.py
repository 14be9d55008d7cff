"""Where and how rows are saved, by a virtual source or by a file target."""

import re
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from checkmill.model import Model, Text, one_of


class FileOutput(Model):
    kind: Annotated[str, one_of("delimited", "parquet", "orc", "avro", "json")]
    path: Text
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

    def for_run(self, job_id: str, content: str, *dates: str) -> "FileOutput":
        """With the path of the run's own folder."""
        own = re.sub(r"\W", "", "_".join([job_id, content, *dates]))
        return self.model_copy(update={"path": f"{self.path.rstrip('/')}/{own}"})

    def field(self, text: str) -> str:
        """Of a delimited file."""
        if not any(special in text for special in (*self.delimiter, self.quote, self.escape, "\n", "\r")):
            return text
        if self.escape != self.quote:
            text = text.replace(self.escape, self.escape * 2)
        return self.quote + text.replace(self.quote, self.escape + self.quote) + self.quote
