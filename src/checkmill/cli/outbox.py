"""`checkmill outbox`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import ExitCode, complain, say
from checkmill.cli.failures import worst
from checkmill.cli.jobs import Jobs, LoadedJob
from checkmill.cli.progress import progress
from checkmill.cli.terminal import delivery_lines, undelivered_lines
from checkmill.errors import ConfigError
from checkmill.wording import counted, printable

if TYPE_CHECKING:
    from checkmill.settings import Settings
    from checkmill.storage.ledger import Ledger, Message
    from checkmill.storage.protocol import Store

app = typer.Typer(help="Messages that are not delivered yet.", no_args_is_help=True)

_SHOWN_OF_ID = 12

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Message ids, as `outbox list` shows them.")]
All = Annotated[bool, typer.Option("--all", help="Every message; with -j, of that job.")]


@app.command("list")
def list_messages(
    paths: options.Paths = None,
    app_config: options.SettingsFiles = None,
    job_config: options.JobFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Show the waiting and dead messages of all jobs, or of those that are named."""
    from checkmill.targets.outbox import MOVING

    options.set_verbosity(verbosity)
    with _outboxes(app_config, job_config, extra_vars, paths, writable=False) as (settings, _, messages):
        dates = settings.date_time_options
        for job_id, message in messages:
            date = dates.reference_date_format.format(message.reference_date.astimezone(dates.time_zone))
            say(printable(f"{message.id[:_SHOWN_OF_ID]}  job {job_id}, {message.target}, reference date {date}"))
            if message.is_moving:
                say(f"  held: {MOVING}")
            if message.waiting:
                say(printable(f"  waiting: {', '.join(message.waiting)}: {message.last_error or 'not tried yet'}"))
            for recipient, reason in message.dead.items():
                say(printable(f"  dead: {recipient}: {reason}"))
        if not messages:
            say("The outbox is empty.")


@app.command()
def flush(
    paths: options.Paths = None,
    job_config: options.JobFiles = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Send the waiting messages of jobs. Exits with 4 while any is waiting or dead."""
    from checkmill.storage.backends import open_store
    from checkmill.targets.outbox import OutboxSender

    options.set_verbosity(verbosity)
    if not (paths or job_config):
        raise ConfigError("name the job's file: the outbox holds no credentials")
    jobs, left = Jobs(paths, job_config, app_config, extra_vars), list["Message"]()

    def send(job: LoadedJob) -> None:
        setup, prefix = job.setup, printable(jobs.prefix(job))
        with closing(open_store(setup.settings)) as store, progress(prefix) as step:
            store.verify()
            deliveries = OutboxSender(setup.job.id, setup.job.targets, setup.target_context, store).flush((), step)
            left.extend(store.ledger(setup.job.id).messages)
        for line in delivery_lines(deliveries):
            say(prefix + line)
        for line in undelivered_lines(deliveries):
            complain(prefix + line)

    jobs.each(send)
    if left or not jobs.broken:
        say(f"{counted(len(left), 'message')} left; see `checkmill outbox list`." if left else "The outbox is empty.")
    raise typer.Exit(worst({*jobs.codes, ExitCode.NOT_DELIVERED if left else ExitCode.OK}))


@app.command()
def retry(
    ids: Ids = None,
    everything: All = False,
    app_config: options.SettingsFiles = None,
    job_config: options.JobFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Revive dead messages, and free those of an unfinished copy, for the next run or flush. With no id, all."""
    from checkmill.storage.ledger import Ledger

    options.set_verbosity(verbosity)
    with _outboxes(app_config, job_config, extra_vars, writable=True) as (_, store, messages):
        chosen = _chosen(messages, None if everything else ids)
        _change(store, [(job_id, each) for job_id, each in chosen if each.dead or each.is_moving], Ledger.revived)
    say(f"Revived {counted(sum(bool(each.dead) for _, each in chosen), 'message')}.")
    _tell_of_moving("Freed", chosen)


@app.command()
def drop(
    ids: Ids = None,
    everything: All = False,
    app_config: options.SettingsFiles = None,
    job_config: options.JobFiles = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Discard messages."""
    from checkmill.storage.ledger import Ledger

    options.set_verbosity(verbosity)
    if bool(ids) == everything:
        raise ConfigError("give either the ids of the messages to drop, or --all")
    with _outboxes(app_config, job_config, extra_vars, writable=True) as (_, store, messages):
        chosen = _chosen(messages, ids)
        _change(store, chosen, Ledger.without)
    say(f"Dropped {counted(len(chosen), 'message')}.")
    _tell_of_moving("That includes", chosen)


Messages = list[tuple[str, "Message"]]
"""Each with its job's id."""


@contextmanager
def _outboxes(
    app_config: list[str] | None,
    job_config: list[str] | None,
    extra_vars: list[str] | None,
    paths: list[str] | None = None,
    *,
    writable: bool,
) -> Iterator[tuple["Settings", "Store", Messages]]:
    from checkmill.storage.backends import open_store

    jobs = Jobs(paths, job_config, app_config, extra_vars) if paths or job_config else None
    settings = jobs.settings if jobs else options.settings_of(app_config, extra_vars)
    with closing(open_store(settings)) as store:
        store.verify(writable=writable)
        named = [job.setup.job.id for job in jobs.loaded] if jobs else []
        by_job = {job_id: store.ledger(job_id).messages for job_id in named} if jobs else store.outboxes()
        yield settings, store, [(job_id, message) for job_id in sorted(by_job) for message in by_job[job_id]]
    if jobs and jobs.broken:
        raise typer.Exit(worst(jobs.codes))


def _chosen(messages: Messages, ids: Sequence[str] | None) -> Messages:
    def is_named(message: "Message", name: str) -> bool:
        return name in (message.id, message.id[:_SHOWN_OF_ID])

    if unknown := [name for name in ids or () if not any(is_named(message, name) for _, message in messages)]:
        raise ConfigError(*(f"the outbox has no message '{name}'" for name in unknown))
    return [each for each in messages if not ids or any(is_named(each[1], name) for name in ids)]


def _tell_of_moving(opening: str, messages: Messages) -> None:
    if moving := sum(message.is_moving for _, message in messages):
        held = f"{counted(moving, 'message')} that `storage copy` was moving"
        say(f"{opening} {held}. The other storage may have the same; drop any that it lists as held.")


def _change(store: "Store", messages: Messages, rule: Callable[..., "Ledger"]) -> None:
    for job_id in dict.fromkeys(job_id for job_id, _ in messages):
        store.change_ledger(job_id, partial(rule, message_ids={each.id for job, each in messages if job == job_id}))
