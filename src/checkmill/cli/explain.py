"""`checkmill explain`."""

import sys
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from checkmill.cli import options
from checkmill.cli.console import ExitCode, complain, say
from checkmill.cli.failures import worst
from checkmill.cli.jobs import LoadedJob
from checkmill.cli.progress import progress
from checkmill.cli.running import RunOptions
from checkmill.cli.samples import Samples
from checkmill.cli.verdicts import INDENT, Verdict
from checkmill.errors import ConfigError, UnexplainedError
from checkmill.results import CheckResult, Status
from checkmill.wording import printable

if TYPE_CHECKING:
    from checkmill.job.loading import Setup


def explain(
    check: Annotated[list[str], typer.Option(metavar="ID", help="The checks to explain, comma-separated or repeated.")],
    paths: options.Paths = None,
    date: options.ReferenceDate = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="The columns to search, or auto. Default: explainBy, or else auto."),
    ] = None,
    job_config: options.JobFiles = None,
    app_config: options.SettingsFiles = None,
    extra_vars: options.Variables = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="auto, duckdb or spark.")] = None,
    verbosity: options.Verbosity = "warning",
) -> None:
    """Find the segments of the data in which a check fails. Nothing is saved or sent."""
    from checkmill.compute.tracebacks import safe_message
    from checkmill.runs.runner import Runners

    options.set_verbosity(verbosity)
    check_ids, columns = options.check_ids(check), options.file_names(by)
    if columns == []:
        raise ConfigError("--by takes the names of columns, or auto")
    given = RunOptions(job_config=job_config, app_config=app_config, extra_vars=extra_vars, engine=engine)
    jobs, codes = given.jobs(paths, date), set[ExitCode]()
    jobs.keep_those_with(check_ids)

    def explain_job(job: LoadedJob) -> None:
        setup, prefix = _to_explain(job.setup, check_ids, columns), jobs.prefix(job)
        causes: dict[str, Exception] = {}
        with progress(prefix) as step, runners.for_job(setup, step) as runner:
            if columns and (refused := runner.refused_columns(setup)):
                raise ConfigError(*(f"--by: {each}" for each in refused))
            result = runner.run(setup, {}, replace_complete=False, errors_wanted=0, on_unexplained=causes.__setitem__)
        samples = Samples(result, show_rows=False, of_rules=bool(setup.job.origins))
        for each in result.checks:
            cause = causes.get(each.check_id)
            lines = [samples.message(each), *(one.text for one in each.explanation)]
            lines += [] if each.explanation else [_why_not(each, safe_message(cause) if cause else None)]
            say(f"{Verdict.of(each).label(sys.stdout)}  {printable(prefix + each.check_id)}")
            say("\n".join(INDENT + printable(line) for line in lines))
            if each.status is Status.ERROR or not isinstance(cause, UnexplainedError | None):
                codes.add(ExitCode.COULD_NOT_RUN)
        for problem in result.problems:
            complain(prefix + problem)
            codes.add(ExitCode.COULD_NOT_RUN)

    with closing(Runners(migrate=False, saves=False)) as runners:
        jobs.each(explain_job)
    raise typer.Exit(worst(codes | jobs.codes))


def _to_explain(setup: "Setup", check_ids: list[str], columns: list[str] | None) -> "Setup":
    from checkmill.job.dependencies import only_checks, writing_nothing
    from checkmill.runs.explaining.columns import explain_by

    job = writing_nothing(only_checks(setup.job, check_ids))
    asked = "auto" if columns == ["auto"] else tuple(columns or ())
    by = {each.source: asked or explain_by(job, each.source) or "auto" for each in job.regular_metrics}
    sources = [each.model_copy(update={"explain_by": by.get(each.id)}) for each in job.sources]
    return replace(setup, job=replace(job, sources=sources))


def _why_not(check: CheckResult, cause: str | None) -> str:
    if check.passed:
        return "It passes, so there is nothing to explain."
    if check.status is Status.ERROR:
        return "It could not be judged, so it cannot be explained."
    return f"No segment is named, since {cause or 'it is about columns, and not about rows'}."
