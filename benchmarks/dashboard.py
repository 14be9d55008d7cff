"""Time every page and route of `checkmill serve` on a large history in PostgreSQL, and count their queries."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.storage import on_postgres, opened, postgres
from tests.support.dashboard import (
    GROUP_ROUTES,
    ROUTES,
    counting_queries,
    group_statements,
    history_statements,
    serve_command,
    serving,
)
from tests.support.project import JOB, SETTINGS

REPEATS = 5
POSTS = {"/api/validation/app-config": SETTINGS, "/api/validation/job-config": JOB}
EVERY_ROUTE = (*ROUTES, *GROUP_ROUTES, *POSTS)


def filled(port, name, jobs, runs, checks, groups):
    storage = on_postgres(port, name)
    with opened(storage) as store:
        store.migrate()
    with psycopg.connect(f"postgresql://dq@{storage['url']}", autocommit=True) as connection:
        # Autovacuum would have done the last long before a real store had grown this much.
        for statement in (*history_statements(range(jobs), runs, checks), *group_statements(groups), "vacuum analyze"):
            connection.execute(statement)
    return {"storage": storage}


def ask(client, route):
    (client.post(route, content=POSTS[route]) if route in POSTS else client.get(route)).raise_for_status()


def timed(settings):
    """The seconds that the command takes for each route, again and again, its first answer included."""
    seconds = {route: [] for route in EVERY_ROUTE}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.conf").write_text(json.dumps({"appConfig": settings}))
        with serve_command("-a", "app.conf", "--show-rows", cwd=folder) as (client, _):
            for route in list(seconds) * REPEATS:
                started = time.perf_counter()
                ask(client, route)
                seconds[route].append(time.perf_counter() - started)
    return seconds


def counted(settings):
    """Statements for each route, those that open a transaction included."""
    counts = {}
    with serving(settings, show_rows=True) as client:
        for route in EVERY_ROUTE:
            with counting_queries() as queries:
                ask(client, route)
            counts[route] = len(queries)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 200), ("runs", 365), ("checks", 50), ("groups", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with postgres() as port:
        shape = size.runs, size.checks, size.groups
        large = filled(port, "many", size.jobs, *shape)
        seconds, many, few = timed(large), counted(large), counted(filled(port, "few", 2, *shape))
    print(f"{size.jobs} jobs of {size.runs} runs, each with {size.checks} checks and {size.checks} metrics")
    print(f"job0 also has a check of {size.groups} groups")
    print(f"{'':57} median  slowest  queries  with 2 jobs")
    for route, each in seconds.items():
        print(f"{route:57}{statistics.median(each):5.2f} s{max(each):7.2f} s{many[route]:9}{few[route]:13}")
    sys.exit(many != few or any(max(each) >= 1 for each in seconds.values()))


if __name__ == "__main__":
    main()
