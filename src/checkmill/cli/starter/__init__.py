"""`checkmill init`."""

import os
import shlex
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from checkmill.cli.console import say
from checkmill.errors import CheckmillError, ConfigError
from checkmill.wording import printable


def init(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    rules: Annotated[bool, typer.Option("--rules", help="Write a rules file, and not a job file.")] = False,
) -> None:
    """Write a small starter project with sample data. It overwrites nothing."""
    folder, arguments = ("rules", "orders.yml") if rules else ("project", "-a application.conf -j job.conf -m")
    contents = {directory / each.name: each.read_bytes() for each in (files(__name__) / folder).iterdir()}
    if taken := sorted(str(path) for path in contents if os.path.lexists(path)):
        raise ConfigError(f"nothing was written, so as to keep {', '.join(taken)}; name another folder")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path, content in sorted(contents.items()):
            with path.open("xb") as file:
                file.write(content)
            say(printable(f"Wrote {path}"))
    except OSError as error:
        raise CheckmillError(f"{error.filename} cannot be written: {error.strerror}") from error
    enter = "" if directory.resolve() == Path.cwd() else f"cd {shlex.quote(str(directory))} && "
    say(f"\nRun it:\n\n  {printable(enter)}{_own_command()} run {arguments}")


def _own_command() -> str:
    """How to start this installation, which may be in an environment that is not activated."""
    script = Path(sys.executable).with_name("checkmill")
    on_path = shutil.which("checkmill")
    if on_path and Path(on_path).resolve() in (script.resolve(), Path(sys.argv[0]).resolve()):
        return "checkmill"
    return shlex.quote(str(script)) if script.exists() else f"{shlex.quote(sys.executable)} -m checkmill"
