"""Name what a file is that was given as text by mistake. A lenient `mode` would otherwise make rows of it."""

import json
import re

from checkmill.errors import DataError
from checkmill.sources.files.compression import CODECS, START
from checkmill.sources.files.text import TextFile

_UNPRINTED = re.compile(r"[\0\x02-\x08\x0e-\x1b\ufffd]")
"""Control characters that are neither white space nor used as delimiters, and bytes that were not decoded."""
_OTHER_FORMATS = {
    **dict.fromkeys(CODECS, "compressed twice, and it has to be unpacked once first"),
    **dict.fromkeys(("zip", "tar", "7z", "rar"), "a {} archive, and it has to be unpacked first"),
    **dict.fromkeys(("xlsx", "xls"), "an Excel workbook ({}), and it has to be saved as CSV first"),
    "ods": "a workbook (ods), and it has to be saved as CSV first",
    "sqlite": "a SQLite database, and it has to be read as a table, with a URL such as sqlite:///shop.db",
    "parquet": "a Parquet file, and the source's kind has to be parquet",
    "orc": "an ORC file, and the source's kind has to be orc",
    "avro": "an Avro file, and the source's kind has to be avro",
}


def require_text(file: TextFile, option: str | None) -> None:
    """Whoever sets the option encoding vouches for any characters but a start of nothing but NULs."""
    require_no_other_mark(file)
    with file.open("replace") as content:
        start = content.read(START)
    if "\0" not in start:
        return
    if (found := file.data.format()) in _OTHER_FORMATS:
        raise DataError(f"{file.name} is {_OTHER_FORMATS[found].format(found)}")
    if not start.strip("\0"):
        raise DataError(f"{file.name} is not text: it is filled with zero bytes, as a failed copy leaves")
    if option != file.encoding and len(_UNPRINTED.findall(start)) > len(start) / 4:
        raise DataError(
            f"{file.name} is not UTF-8 text. If it is text, set the option encoding, as in encoding=UTF-16LE; "
            "if it is Parquet or ORC, set the source's kind; save a workbook as CSV"
        )


def require_no_other_mark(file: TextFile) -> None:
    with file.open_bytes() as raw:
        marked = json.detect_encoding(raw.read(4))
    if marked in ("utf-8-sig", "utf-16", "utf-32") and marked != file.encoding:
        raise DataError(
            f"{file.name} starts with the byte order mark of {marked.removesuffix('-sig').upper()}, "
            f"but the option encoding says {file.encoding.upper()}; remove that option"
        )
