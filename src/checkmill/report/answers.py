"""The commands that answer a failure. The pages only read, so they offer these to be copied."""

import shlex
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from checkmill.groups import WHOLE, Group
from checkmill.report.dates import date_key
from checkmill.report.runs import written_group
from checkmill.storage.excerpts import state_of
from checkmill.storage.rows import Row

_LEARN_FROM_MARKS = ("ANOMALY", "DRIFT")
_MUTED_FOR = timedelta(days=7)


class Command(NamedTuple):
    name: str
    purpose: str
    line: str
    """Quoted for a POSIX shell."""


def commands(
    job_id: str, check: Row, date: datetime, zone: tzinfo, now: datetime, group: Group = WHOLE
) -> list[Command]:
    def command(name: str, purpose: str, *options: str) -> Command:
        subjects = [job_id, check["check_id"], *[date_key(date, zone)] * (name == "mark")]
        every = [*options, *(["--group", written_group(group)] if group else [])]
        looks_like_an_option = any(each.startswith("-") for each in subjects)
        words = [*every, "--", *subjects] if looks_like_an_option else [*subjects, *every]
        return Command(name, purpose, shlex.join(["checkmill", name, *words]))

    if state_of(check) == "muted":
        found = [command("unmute", "Let it alert again")]
    else:
        until = (max(now, date) + _MUTED_FOR).astimezone(zone).date().isoformat()
        found = [command("mute", "Mute it for a week", "--until", until, "--why", "a reason")]
    if check["check_name"] in _LEARN_FROM_MARKS and check["status"] == "Failure":
        found.append(command("mark", "It was a false alarm: accept such values", "--as", "normal"))
        found.append(command("mark", "It was an incident: never learn from it", "--as", "incident"))
    return found
