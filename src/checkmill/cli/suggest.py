"""`checkmill suggest`."""

import re
from contextlib import closing
from pathlib import PurePath
from typing import Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import warn_only_once
from checkmill.cli.drafts import Drafts
from checkmill.cli.progress import progress
from checkmill.errors import ConfigError

_OWN_PLACE = re.compile(r"^the jobConfig mapping: (jobConfig\.sources\.\w+\[0\][.:] ?)?")


def _only(option: str, given: list[str] | None, remedy: str) -> str | None:
    if given and given[1:]:
        raise ConfigError(f"{option} is given {len(given)} times, but {remedy}")
    return given[0] if given else None


def suggest(
    path: Annotated[
        str | None, typer.Argument(metavar="PATH_OR_URL", help="A file, a folder, a glob, or a database's URL.")
    ] = None,
    rules: Annotated[bool, typer.Option("--rules", help="Draft rules files, and not a job file.")] = False,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="PATH", help="A folder or a file to write; - prints it.")
    ] = "-",
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    schema: Annotated[
        str | None, typer.Option(metavar="NAME", help="The database's schema. Default: that of the login.")
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="NAME", help="A table or a view. With --rules, repeatable, and may hold *."),
    ] = None,
    job_config: Annotated[
        list[str] | None, typer.Option("-j", "--job-config", metavar="FILES", help="Files that hold the connection.")
    ] = None,
    connections: Annotated[
        list[str] | None,
        typer.Option("--connection", metavar="ID", help="The connection in those files, or a name for the URL."),
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="NAME", help="delimited, json, parquet, orc or avro. Default: guessed.")
    ] = None,
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether the first row has names. Default: guessed.")
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="An option of the file or table, such as encoding=cp1252; repeatable."),
    ] = None,
    app_config: Annotated[
        list[str] | None,
        typer.Option("-a", "--app-config", metavar="FILE", help="Settings of the engine and the zone."),
    ] = None,
    extra_vars: options.Variables = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Profile a file or the tables of a database, and draft the rules or the job that checks them."""
    from checkmill.compute.catalog import Catalog
    from checkmill.compute.choice import start_engine
    from checkmill.job.loading import Setup, load
    from checkmill.job.variables import BUILT_IN
    from checkmill.model import choose
    from checkmill.suggest.probe import Probe, Subject, Tree
    from checkmill.suggest.subjects import KINDS, file_subject, is_database_url, table_subject, url_subject

    options.set_verbosity(verbosity)
    warn_only_once()
    variables = options.variables_of(extra_vars)
    connection = _only("--connection", connections, "one is read at a time; run it for each")
    url, path = (path, None) if path and is_database_url(path) else (None, path)
    if not rules:
        _only("--table", tables, "a job is suggested for one table; run it for each, or add --rules")
        if url or schema:
            raise ConfigError(f"{'a URL of a database' if url else '--schema'} needs --rules")
    of_file, of_tables = (path, kind, header is not None), (url, job_config, connection, tables, schema)
    has_database = not job_config if url else job_config and connection and (rules or tables)
    if not (path and not any(of_tables)) and not (has_database and not any(of_file)):
        raise ConfigError(
            "give either a path and its options, or --rules and a database's URL, "
            "or -j CONNECTIONS.conf --connection ID --table NAME"
        )
    kind = kind and options.parsed("--kind", kind, lambda given: choose(given, KINDS))
    drafts = Drafts(output, are_rules=rules, replaces=force)

    def setup_of(job: Tree) -> Setup:
        try:
            return load(job, options.file_names(app_config), None, variables)
        except ConfigError as error:  # the user has not written this job, so its key paths would tell them nothing
            raise ConfigError(*(_OWN_PLACE.sub("", fault) for fault in error.faults)) from None

    if url:
        connection = connection or _name_of_database(url)
        subject = url_subject(url, connection, option or ())
    elif connection:
        known, table = {**variables, **dict.fromkeys(BUILT_IN, "")}, tables[0] if tables and not rules else "any"
        subject = table_subject(options.job_files(job_config), known, connection, table, option or ())
    else:
        subject = Subject("", "file", {"kind": "delimited", "path": path, "header": True, "options": option or []})
    setup = setup_of(subject.job)
    with progress() as step, closing(start_engine(setup.settings)) as engine:
        probe = Probe(Catalog(engine), setup_of, step)
        if rules and connection:
            drafts.of_tables(subject, setup.job.connections[connection], schema, tables or (), probe)
        else:
            drafts.of_source(file_subject(path, kind, header, option or (), probe) if path else subject, probe)
    drafts.finish()


def _name_of_database(url: str) -> str:
    from checkmill.suggest.findings import slug
    from checkmill.syntax.addresses import AddressError, parse_sqlalchemy_url

    try:
        return slug(PurePath(parse_sqlalchemy_url(url).database or "").stem, "database")
    except AddressError as error:
        raise ConfigError(f"the database's URL is wrong: {error}") from None
