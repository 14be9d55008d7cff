"""Write the files that `--json` and `--junit` name."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from checkmill.errors import CheckmillError
from checkmill.results import compact_json


def json_lines(records: Iterable[object]) -> Iterator[str]:
    """One JSON array, with a record on each line."""
    yield "["
    for index, record in enumerate(records):
        yield f"{',' if index else ''}\n{compact_json(record)}"
    yield "\n]\n"


def write_output(destination: str, pieces: Iterable[str]) -> None:
    """As UTF-8. `-` is standard output. A reader of a file never sees half of it."""
    try:
        if destination == "-":
            _write(sys.stdout.buffer, pieces)
        elif Path(destination).exists() and not Path(destination).is_file():
            with Path(destination).open("wb") as device:
                _write(device, pieces)
        else:
            _replace(Path(destination).resolve(), pieces)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise CheckmillError(f"{destination} cannot be written: {error.strerror}") from error


def _replace(path: Path, pieces: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            _write(file, pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(file: BinaryIO, pieces: Iterable[str]) -> None:
    file.writelines(piece.encode(errors="replace") for piece in pieces)
    file.flush()
