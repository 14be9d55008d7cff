"""Routes for machines that watch: Prometheus's text format, and a health check."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from fastapi import APIRouter
from fastapi.responses import JSONResponse, PlainTextResponse

from checkmill.errors import StorageError
from checkmill.report.reader import OWNED, VALUES, Reader
from checkmill.report.runs import TROUBLES, RunView, owner_of
from checkmill.storage.excerpts import Span, state_of
from checkmill.storage.ledger import Message
from checkmill.storage.tables import rank_of

_STATUSES = {"Success": 0, "Failure": 1}
_ERROR = 2
_CRITICAL = {True: 'critical="true"', False: 'critical="false"'}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[str, float]
"""The labels as they are written, and the value."""


def router(reader: Reader) -> APIRouter:
    routes = APIRouter(tags=["monitoring"], responses={503: {"description": "The storage cannot be used."}})

    @routes.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics() -> PlainTextResponse:
        """Each job's latest metric values, check statuses and run time, for Prometheus."""

        def read(own: Reader) -> Iterator[str]:
            return _exposition(own.runs(Span(latest=1), (*OWNED, *VALUES)), own.store.outboxes(), own.late_jobs(None))

        lines = reader.at_once(None, read)
        return PlainTextResponse("".join(lines), media_type="text/plain; version=0.0.4; charset=utf-8")

    @routes.head("/healthz", include_in_schema=False)  # as many probes ask
    @routes.get("/healthz")
    def health() -> JSONResponse:
        """Whether the storage can be read. It needs no token, so it does not say why not."""
        try:
            reader.store.verify(writable=False)
        except StorageError:
            return JSONResponse({"status": "unavailable"}, 503)
        return JSONResponse({"status": "ok"})

    return routes


def _exposition(
    runs: Sequence[RunView], outboxes: Mapping[str, Sequence[Message]], late: Collection[str]
) -> Iterator[str]:
    """The job's label is `job_id`, since Prometheus sets `job` itself."""
    label = cache(_label)  # ids recur in thousands of lines
    values = (
        (f"{label('job_id', run.job_id)},{label('metric_id', metric_id)}" + (f',rank="{rank}"' if rank else ""), value)
        for run in runs
        for metric_id, rows in run.metrics.items()
        for rank, value in {rank_of(row): row["result"] for row in rows}.items()
    )
    statuses = (
        (
            f"{label('job_id', run.job_id)},{label('check_id', check_id)},{_CRITICAL[bool(row['is_critical'])]}",
            _STATUSES.get(row["status"], _ERROR),
        )
        for run in runs
        for check_id, row in run.checks.items()
    )
    troubles = (
        (
            f"{label('job_id', run.job_id)},{label('check_id', check_id)},"
            f"{label('owner', owner_of(run.checks[check_id]) or '')},{label('state', state_of(run.checks[check_id]))}",
            1,
        )
        for run in runs
        for check_id in run.failing
    )
    counts = (
        (f"{label('job_id', run.job_id)},{label('state', state)}", run.counts[state])
        for run in runs
        for state in (*TROUBLES, "learning", "passed")
    )
    yield from _gauge("metric_value", "A metric in the job's latest run.", values)
    yield from _gauge("check_status", "A check in the job's latest run: 0 Success, 1 Failure, 2 Error.", statuses)
    yield from _gauge("check_trouble", "1 for each check that did not succeed in that run.", troubles)
    yield from _gauge("run_checks", "How many checks are in each state in that run.", counts)
    for name, meaning, numbers in (
        ("job_late", "1 if the job has missed a run, going by its rhythm.", (run.job_id in late for run in runs)),
        ("run_reference_timestamp_seconds", "The latest reference date.", (run.date.timestamp() for run in runs)),
        (
            "run_execution_timestamp_seconds",
            "When it was run.",
            (run.stored.execution_date.timestamp() for run in runs),
        ),
        ("run_complete", "0 if a source or metric failed in that run.", (run.stored.complete for run in runs)),
        ("run_failed_checks", "The checks that did not succeed in that run.", (len(run.failing) for run in runs)),
    ):
        yield from _gauge(name, meaning, zip((label("job_id", run.job_id) for run in runs), numbers, strict=True))
    job_ids = sorted({*outboxes, *(run.job_id for run in runs)})
    waiting = ((label("job_id", job_id), len(outboxes.get(job_id, ()))) for job_id in job_ids)
    yield from _gauge("undelivered_messages", "Waiting and dead messages in the job's outbox.", waiting)


def _label(name: str, text: str) -> str:
    return f'{name}="{text.translate(_ESCAPES)}"'


def _gauge(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP checkmill_{name} {meaning}\n# TYPE checkmill_{name} gauge\n"
    for labels, value in samples:
        number = (
            repr(value + 0) if math.isfinite(value) else "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
        )
        yield f"checkmill_{name}{{{labels}}} {number}\n"
