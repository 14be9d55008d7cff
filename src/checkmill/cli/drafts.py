"""Where the drafts of `suggest` go, and what the user is told to do with them."""

import os
import shlex
import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from checkmill.cli.console import ExitCode, complain, say
from checkmill.cli.files import write_output
from checkmill.errors import CheckmillError, ConfigError
from checkmill.wording import counted, listing, printable

if TYPE_CHECKING:
    from checkmill.entries.sources import Connection
    from checkmill.suggest.days import Days
    from checkmill.suggest.probe import Probe, Subject
    from checkmill.suggest.rules_file import Draft

_OF_RULES = (".yml", ".yaml")


class Drafts:
    """What it has to say waits for `finish`, since a spinner has the terminal until then."""

    def __init__(self, output: str, *, are_rules: bool, replaces: bool) -> None:
        from checkmill.suggest.portable import Portable

        self._output, self._are_rules, self._replaces = output, are_rules, replaces
        path = Path(output)
        self._is_folder = output != "-" and (output.endswith(os.sep) or path.is_dir() or not path.suffix)
        if self._is_folder and os.path.lexists(path) and not path.is_dir():
            raise ConfigError(f"-o {output} is not a folder")
        if output != "-" and not self._is_folder and are_rules != (path.suffix.lower() in _OF_RULES):
            remedy = "the name of a rules file ends in .yml or .yaml" if are_rules else "for a rules file, add --rules"
            raise ConfigError(f"-o {output}: {remedy}")
        self._portable = Portable(path if self._is_folder else path.parent, os.environ)
        self._written: dict[str, Days | None] = {}
        self._told: list[str] = []
        self._failures: list[str] = []

    def of_source(self, subject: "Subject", probe: "Probe") -> None:
        from checkmill.suggest.findings import examine, slug
        from checkmill.suggest.job_file import job_file
        from checkmill.suggest.probe import SOURCE_ID
        from checkmill.suggest.rules_file import draft_for_file

        place = self._place(slug(subject.name, SOURCE_ID))
        if self._is_taken(place):
            raise ConfigError(f"{place} exists; --force replaces it")
        if self._are_rules:
            self._write(place, draft_for_file(subject, self._portable, probe))
        else:
            write_output(place, [job_file(examine(subject, probe), probe)])
            self._told += [f"Wrote {place}."] * (place != "-")

    def of_tables(
        self,
        subject: "Subject",
        connection: "Connection",
        schema: str | None,
        patterns: Sequence[str],
        probe: "Probe",
    ) -> None:
        from checkmill.databases.connection import DatabaseConnection
        from checkmill.suggest.rules_file import draft_for_table, names_for
        from checkmill.suggest.tables import Database

        assert isinstance(connection, DatabaseConnection)
        database = Database(connection, schema)
        tables = database.choose(patterns)
        if tables[1:] and not self._is_folder:
            raise ConfigError(
                f"each of the {len(tables)} tables ({listing(tables, 5)}) gets a file of its own; "
                "name a folder, as in -o checks/, or one table with --table"
            )
        names, tell = names_for([*database.tables, *tables]), probe.progress
        for number, table in enumerate(tables, 1):
            if self._is_taken(place := self._place(names[table])):
                self._told.append(f"Kept {place}, which exists; --force replaces it.")
                continue
            start = f"{printable(str(table))} ({number} of {len(tables)}): "
            probe.progress = lambda step, start=start: tell(start + step)  # type: ignore[misc]
            try:
                self._write(place, draft_for_table(subject, database, table, names[table], self._portable, probe))
            except CheckmillError as error:
                self._failures.append(f"the table {table} has no file: {error}")

    def finish(self) -> None:
        is_plain = self._output == "-" and not self._portable.to_set and not any(self._written.values())
        advice = [""] * bool(self._told) + self._advice() if self._written and not is_plain else []
        for line in (*self._told, *advice):
            say(printable(line), sys.stderr if self._output == "-" else sys.stdout)
        for failure in self._failures:
            complain(failure)
        if self._failures:
            raise typer.Exit(ExitCode.COULD_NOT_RUN)

    def _place(self, name: str) -> str:
        return (
            str(Path(self._output, name + (".yml" if self._are_rules else ".conf")))
            if self._is_folder
            else self._output
        )

    def _is_taken(self, place: str) -> bool:
        return place != "-" and not self._replaces and os.path.lexists(place)

    def _write(self, place: str, draft: "Draft") -> None:
        write_output(place, [draft.text])
        self._written[place] = draft.days
        if place != "-":
            by_day = f", a day at a time by {draft.days.column}" if draft.days else ""
            self._told.append(f"Wrote {place}: {counted(draft.rules, 'rule')} on {counted(draft.rows, 'row')}{by_day}.")

    def _advice(self) -> list[str]:
        """With commands that find rows, which a run for today does not if the data is old."""
        sliced = {place: days for place, days in self._written.items() if days}
        everything = "FILE.yml" if self._output == "-" else self._output
        lines = [f"Set {name} to {meaning}" for name, meaning in self._portable.to_set.items()]
        lines.append(f"Read the {'drafts' if len(self._written) > 1 else 'draft'}, and then run:")
        if all(days.is_current for days in sliced.values()):
            return [*lines, _command(everything)]
        if common := set.intersection(*(days.run_dates for days in sliced.values())):
            return [*lines, _command(everything, max(common)), "Without -d, a run checks today, which has no rows."]
        for place, days in self._written.items():
            lines.append(_command(place, max(days.run_dates) if days and not days.is_current else None))
        return [*lines, "No day has rows in every table. Without -d, a run checks today."]


def _command(path: str, day: date | None = None) -> str:
    return f"  checkmill run {shlex.quote(path)}" + (f" -d {day}" if day else "")
