"""`checkmill mute`, `unmute`, `mark` and `unmark`."""

import getpass
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkmill.cli import options
from checkmill.cli.console import say
from checkmill.errors import ConfigError
from checkmill.wording import counted, printable

if TYPE_CHECKING:
    from checkmill.cli.stored_check import StoredCheck

_log = logging.getLogger(__name__)

_LONGEST_TEXT = 2000
_ACCEPTED, _NOT_LEARNT = "such values are accepted from now on", "the check will not learn from it"
_EFFECTS = {
    "ANOMALY": (_ACCEPTED, _NOT_LEARNT),
    "DRIFT": (_ACCEPTED, _NOT_LEARNT),
    "AVERAGE_BOUND_": ("such values are accepted while that is in the check's window", _NOT_LEARNT),
    "TOP_N_RANK": ("it passes if it is run again with these values", "the next run is still compared with it"),
}
"""By how a check's stored name starts: what it means to be marked as normal, and as an incident."""

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id, as `checkmill history` lists it.")]
CheckId = Annotated[str, typer.Argument(metavar="CHECK", help="The id of the check or rule.")]
Date = Annotated[str, typer.Argument(metavar="DATE", help="The reference date; a day is taken whole.")]
To = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last reference date of a period.")]
OneGroup = Annotated[
    list[str] | None,
    typer.Option("--group", metavar="COLUMN=VALUE", help="Only this group. Repeat it for more columns."),
]
Who = Annotated[str | None, typer.Option(metavar="NAME", help="Who says so. Default: your login name.")]


def mute(
    job: JobId,
    check: CheckId,
    until: Annotated[str, typer.Option(metavar="DATE", help="The last reference date; a day is taken whole.")],
    why: Annotated[str, typer.Option(metavar="TEXT", help="For whoever looks at the check next.")],
    group: OneGroup = None,
    who: Who = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Keep a check from alerting and from failing runs, unless it gets twice as bad."""
    from checkmill.feedback import Mute

    options.set_verbosity(verbosity)
    if not why.strip():
        raise ConfigError("--why takes a reason, such as a ticket's number")
    with _stored(job, check, app_config, extra_vars) as stored:
        _, last = stored.period("--until", until, None)
        latest, chosen = stored.latest(), stored.group(group)
        badness = stored.badness(latest, chosen)
        muted = Mute(check_id=check, group=chosen, until=last, badness=badness, **_signed(who, why))
        stored.change(lambda feedback: feedback.with_mute(muted))
        than = f"on {stored.show(latest)}" if badness else "its first failure from now on"
        say(printable(f"Muted {stored.name(chosen)} until {until}, unless it gets twice as bad as {than}."))
        if last < latest:
            _log.warning(
                "The job's last run is of %s, which is after --until, so no new run is muted", stored.show(latest)
            )


def unmute(
    job: JobId,
    check: CheckId,
    group: OneGroup = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """End the mutes of a check and of all its groups, or that of one group."""
    options.set_verbosity(verbosity)
    with _stored(job, check, app_config, extra_vars) as stored:
        own = [each for each in stored.feedback().mutes if each.check_id == check]
        if not (ending := stored.replies_for(group, own)):
            if group and any(not each.group for each in own):
                raise ConfigError(f"all of {check} is muted, and not one group of it; leave out --group")
            stored.latest()
            say(printable(f"{'That group of ' if group else ''}{check} is not muted."))
            return
        stored.change(lambda feedback: feedback.without(ending))
        for each in ending:
            say(printable(f"Unmuted {stored.name(each.group)}."))


def mark(
    job: JobId,
    check: CheckId,
    date: Date,
    kind: Annotated[
        str,
        typer.Option(
            "--as",
            metavar="normal|incident",
            help="normal: a false alarm, so such values are accepted. incident: it never trains the range.",
        ),
    ],
    to: To = None,
    why: Annotated[str, typer.Option(metavar="TEXT", help="For whoever looks at the check next.")] = "",
    group: OneGroup = None,
    who: Who = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Say that a check's result on a date was normal, or an incident."""
    from checkmill.feedback import Mark
    from checkmill.model import choose

    options.set_verbosity(verbosity)
    is_normal = options.parsed("--as", kind, lambda text: choose(text, ("normal", "incident"))) == "normal"
    with _stored(job, check, app_config, extra_vars) as stored:
        first, last = stored.period("DATE", date, to)
        effects = next((each for start, each in _EFFECTS.items() if stored.kind().startswith(start)), None)
        dates, period = stored.dates(first, last), f"{date} to {to}" if to else date
        if is_normal and not effects:
            raise ConfigError(f"{check} does not learn what is normal, so it would fail again; edit it, or mute it")
        if is_normal and not dates:
            raise ConfigError(f"{check} has no result for {period}; its last is of {stored.show(stored.latest())}")
        chosen = stored.group(group, *((first, last) if dates else ()))
        marked = Mark(
            check_id=check,
            group=chosen,
            kind="normal" if is_normal else "incident",
            first=first,
            last=last,
            **_signed(who, why),
        )
        if is_normal and not (marked := stored.with_accepted(marked)).accepted:
            raise ConfigError(f"{stored.name(chosen)} had no value to judge on {period}, so none can be accepted")
        stored.change(lambda feedback: feedback.with_mark(marked))
        marked_as = f"{'normal' if is_normal else 'an incident'}{f': {effects[not is_normal]}' if effects else ''}"
        results = counted(len(dates), "stored result") if dates else "no stored result yet"
        say(printable(f"Marked {stored.name(chosen)} on {period} ({results}) as {marked_as}."))
        if stored.kind() == "ANOMALY" and any(0 in own.values() for own in marked.accepted.values()):
            say("A result of 0 is accepted, so an outage may pass too. If it was a one-off, mark it as an incident.")


def unmark(
    job: JobId,
    check: CheckId,
    date: Date,
    to: To = None,
    group: OneGroup = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Take back each mark of a check, or of one of its groups, that covers a date."""
    options.set_verbosity(verbosity)
    with _stored(job, check, app_config, extra_vars) as stored:
        first, last = stored.period("DATE", date, to)
        own = [each for each in stored.feedback().marks if each.check_id == check]
        if not (
            ending := stored.replies_for(group, [each for each in own if each.first <= last and first <= each.last])
        ):
            stored.latest()
            raise ConfigError(f"{check} has no such mark; `checkmill history {job}` lists the job's marks")
        stored.change(lambda feedback: feedback.without(ending))
        for each in ending:
            start, end = (stored.show_day(moment) for moment in (each.first, each.last))
            say(printable(f"Unmarked {stored.name(each.group)} on {start}{f' to {end}' if end != start else ''}."))


@contextmanager
def _stored(
    job_id: str, check_id: str, app_config: Sequence[str] | None, extra_vars: Sequence[str] | None
) -> Iterator["StoredCheck"]:
    from checkmill.cli.stored_check import StoredCheck
    from checkmill.storage.backends import open_store

    settings = options.settings_of(app_config, extra_vars)
    with closing(open_store(settings)) as store:
        yield StoredCheck(store, settings, job_id, check_id)


def _signed(who: str | None, why: str) -> dict[str, Any]:
    from checkmill.results import storable

    try:
        name = who or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        raise ConfigError("your login name cannot be found; give --who NAME") from None
    if max(len(name), len(why)) > _LONGEST_TEXT:
        raise ConfigError(f"--why and --who take at most {_LONGEST_TEXT:,} characters")
    return {"who": storable(name), "when": datetime.now(UTC), "why": storable(why.strip())}
