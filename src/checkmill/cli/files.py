"""Write the files that options such as `--json` name."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from checkmill.cli.console import silence
from checkmill.errors import CheckmillError, ConfigError
from checkmill.results import compact_json


def json_lines(records: Iterable[object]) -> Iterator[str]:
    """One JSON array, with a record on each line."""
    return json_array(map(compact_json, records))


def json_array(texts: Iterable[str]) -> Iterator[str]:
    """The same, of records that are JSON already."""
    yield "["
    for index, text in enumerate(texts):
        yield f"{',' if index else ''}\n{text if text.isprintable() else _escaped(text)}"
    yield "\n]\n"


def _escaped(text: str) -> str:
    """JSON allows raw some characters that can drive a terminal."""
    return re.sub(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text)


def check_destinations(destinations: Mapping[str, str], in_use: Iterable[str]) -> None:
    """`destinations` is by option. None may overwrite another, or a file that the run uses."""
    taken: dict[object, str] = {os.path.realpath(name): "a file that the run uses" for name in in_use}
    for option, name in destinations.items():
        place = stream_named(name) or os.path.realpath(name)
        if not name or name.endswith(os.sep) or os.path.isdir(name):  # noqa: PTH112 (this one never raises)
            raise ConfigError(f"{option} takes the name of a file, or - for standard output")
        if place in taken:
            raise ConfigError(f"{option} {name} would overwrite {taken[place]}")
        taken[place] = f"the output of {option}"


def stream_named(destination: str) -> TextIO | None:
    """The standard stream that `-`, or a name such as `/dev/stdout`, stands for."""
    if destination == "-":
        return sys.stdout
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            if destination != os.devnull and os.path.samestat(Path(destination).stat(), os.fstat(stream.fileno())):
                return stream
    return None


def report_stream(destinations: Mapping[str, str]) -> TextIO:
    """Where a report for a person goes: standard output, unless one of these takes it."""
    return sys.stderr if sys.stdout in map(stream_named, destinations.values()) else sys.stdout


def write_output(destination: str, pieces: Iterable[str]) -> None:
    """As UTF-8. A reader of a file never sees half of it."""
    stream = stream_named(destination)
    try:
        if stream:
            _write(stream.buffer, pieces)
        elif Path(destination).exists() and not Path(destination).is_file():
            with Path(destination).open("wb") as device:
                _write(device, pieces)
        else:
            _replace(Path(destination).resolve(), pieces)
    except OSError as error:
        if stream:
            silence(stream)
        if not isinstance(error, BrokenPipeError):
            raise CheckmillError(f"{destination} cannot be written: {error.strerror}") from error


def _replace(path: Path, pieces: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            _write(file, pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(file: BinaryIO, pieces: Iterable[str]) -> None:
    file.writelines(piece.encode(errors="replace") for piece in pieces)
    file.flush()
