"""A running dashboard, and much history for it in PostgreSQL."""

import subprocess
import threading
from contextlib import closing, contextmanager

import httpx
import sqlalchemy as sa
import uvicorn

from checkmill.job.loading import load_settings
from checkmill.report.reader import Reader
from checkmill.report.server import build_app, listen
from checkmill.storage.backends import open_store
from tests.support.project import COMMAND

ROUTES = [
    "/",
    "/job?job=job1",
    "/check?job=job1&id=check1",
    "/metric?job=job1&id=metric1",
    "/run?job=job1&date=2025-01-02",
    "/api/storage/jobs",
    "/api/storage/jobs?start-dt=2025-01-01&end-dt=2025-12-31",
    "/api/storage/jobs/job1/state",
    "/api/storage/jobs/job1/results?dt=2025-01-02",
    "/metrics",
    "/healthz",
    "/openapi.json",
]
"""Every page and GET route, for the data of `history_statements`."""
GROUP_ROUTES = [
    "/check?job=job0&id=by_shop",
    "/check?job=job0&id=by_shop&map=2&from=2025-01-02",
    "/run?job=job0&date=2025-01-02",
    "/job?job=job0",
    "/?owner=team0&status=failed",
]
"""For that of `group_statements`."""


@contextmanager
def serving(settings, token=None, show_rows=False):
    """A client of a real server, on a free loopback port in this process."""
    settings = load_settings(settings, {})
    with closing(open_store(settings)) as store, listen("127.0.0.1", 0) as listener:
        app = build_app(Reader(store, settings), token, show_rows)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def serve_command(*arguments, **options):
    """A client of `checkmill serve` on a free loopback port, and its process."""
    command = [*COMMAND, "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            address = process.stdout.readline().split()[-1]
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                client.get("/healthz")  # answered once the server has started
                yield client, process
        finally:
            process.terminate()


@contextmanager
def counting_queries():
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        yield statements
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def history_statements(jobs, runs, checks, schema=""):
    """Daily runs of the jobs in this range, with a metric for each check. One check in 50 fails.

    Rows go in day by day, as they would in use, so that a job's rows lie scattered. Each job's configuration
    names the date, and changes once. Each run has ten error rows.
    """
    date = "timestamp '2025-01-01' + d * interval '1 day'"

    def insert(table, values, each=1):
        columns = {"job_id": "'job' || j", "reference_date": date, "execution_date": date, **values}
        return (
            f"insert into {schema}{table} ({', '.join(columns)}) select {', '.join(columns.values())} "
            f"from generate_series(0, {runs * len(jobs) * each - 1}) n, lateral (select n / {len(jobs) * each} as d, "
            f"{jobs.start} + mod(n / {each}, {len(jobs)}) as j, mod(n, {each}) as c) run"
        )

    value = f"900 + mod((d * {checks} + c + 7 * j) * 7919::bigint, 103)"
    entries = ",".join(f'{{"id":"check{n}","metric":"metric{n}","threshold":1001}}' for n in range(checks))
    config = (
        f"""'{{"jobDescription":"Orders of one day","sources":{{"file":[{{"id":"orders","path":"in/' || """
        f"""to_char({date}, 'YYYY-MM-DD') || '"}}]}},"jobMetadata":["tier=' || d / {runs // 2 + 1} || """
        f"""'"],"checks":{{"snapshot":{{"lessThan":[{entries}]}}}}}}'"""
    )
    about = {"source_id": """'["orders"]'"""}
    metric = {"metric_id": "'metric' || c", "metric_name": "'ROW_COUNT'", **about, "result": value}
    check = {"check_id": "'check' || c", "check_name": "'LESS_THAN'", **about, "base_metric": "'metric' || c"}
    check |= {"metadata": """'["owner=team' || mod(j + c, 8) || '"]'"""}
    check |= {"compared_threshold": "1001", "upper_bound": "1001", "is_critical": "c = 0"}
    check |= {"status": f"case when {value} < 1001 then 'Success' else 'Failure' end"}
    check |= {"message": f"'metric' || c || ' is ' || {value} || '; expected less than 1001.'"}
    error = {"metric_id": "'metric1'", "status": "'Failure'", "message": "'Expected a value.'"}
    error |= {"row_data": """'{"id":"' || n || '"}'""", "error_hash": "md5(n::text)"}
    return [
        f"insert into {schema}checkmill_jobs select 'job' || j, '{{}}', 1 "
        f"from generate_series({jobs.start}, {jobs.stop - 1}) j",
        insert("checkmill_runs", {"is_complete": "true"}),
        insert("job_state", {"config": config, "version_info": "'{}'"}),
        insert("results_metric_regular", metric, checks),
        insert("results_check", check, checks),
        insert("results_metric_error", error, 10),
    ]


def group_statements(groups):
    """After those. Each run of job0 gets a check of groups, of which one in 50 fails.

    Every tenth job has a muted check.
    """
    run = "job_id, reference_date, execution_date"
    runs = "from checkmill_runs where job_id = 'job0'"
    value = "900 + mod((g + extract(doy from reference_date)::int * 31) * 7919::bigint, 103)"
    each = f"from checkmill_runs, generate_series(1, {groups}) g where job_id = 'job0' order by reference_date"
    group = """md5(g::text), '{"shop":"' || g || '"}'"""
    return [
        f"insert into results_metric_regular ({run}, metric_id, metric_name, source_id, result) "
        f"select {run}, 'sales', 'ROW_COUNT', '[]', 1e6 {runs}",
        f"insert into results_check ({run}, check_id, check_name, source_id, base_metric, status, is_critical, "
        f"""metadata) select {run}, 'by_shop', 'LESS_THAN', '[]', 'sales', 'Failure', true, '["owner=team0"]' {runs}""",
        f"insert into results_metric_group ({run}, metric_id, metric_name, metric_kind, group_hash, group_values, "
        f"group_rows, result) select {run}, 'sales', 'ROW_COUNT', 'regular', {group}, 9, {value} {each}",
        f"insert into results_check_group ({run}, check_id, group_hash, group_values, upper_bound, status, message) "
        f"select {run}, 'by_shop', {group}, 1001, case when {value} < 1001 then 'Success' else 'Failure' end, "
        f"'sales is ' || {value} || '; expected less than 1001.' {each}",
        """update checkmill_runs set check_marks = '{"check2":["is_muted"]}' where job_id like '%0'""",
    ]
