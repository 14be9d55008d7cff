"""Time Checkmill and its peers on the same checks, as whole processes, and confirm that they agree.

The cases are generated payments in Parquet, and real flights in Parquet, in CSV and in a PostgreSQL table.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

from payments import DATA, HERE, checkmill_command, duckdb_command, generated, in_turns, payments, timed
from peers.rules import RULES

PEERS = {
    "pandera": ("Pandera on Polars", "pandera[polars]==0.37.1", "pyarrow"),
    "pointblank": ("Pointblank on Polars", "pointblank[pl]==1.1.1", "importlib_resources"),
    "soda": ("Soda", "soda-duckdb==4.28.0", "soda-postgres==4.28.0"),
    "great_expectations": ("Great Expectations on pandas", "great-expectations==1.25.0", "pyarrow"),
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "SODA_CORE_TELEMETRY_ENABLED": "false",
}
FLIGHTS = HERE.parent / "examples/flights"
YEARS_OF_FLIGHTS = """
select flights.* replace (year + n as year, time_hour + to_years(n::int) as time_hour)
from range({rows} // 336776 + 1) as years(n), '{file}' as flights order by n, month, day, sched_dep_time limit {rows}
"""
FLIGHTS_TABLE = """
create table flights (
    year int, month int, day int, dep_time int, sched_dep_time int, dep_delay int, arr_time int, sched_arr_time int,
    arr_delay int, carrier text, flight int, tailnum text, origin text, dest text, air_time int, distance int,
    hour int, minute int, time_hour timestamptz
)
"""


def installed(peer):
    """The command that runs a peer's script in an environment of its own."""
    home, packages = DATA / "peers" / peer, PEERS[peer][1:]
    if not (home / "ready").exists() or (home / "ready").read_text().split() != list(packages):
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *packages], check=True)
        (home / "ready").write_text(" ".join(packages))
    return [home / "bin/python", HERE / "peers" / f"with_{peer}.py"]


def flights(rows, extension):
    """The flights from New York in 2013, again for each later year."""
    subprocess.run([sys.executable, FLIGHTS / "unpack.py"], check=True)
    parquet = generated(f"flights-{rows}", YEARS_OF_FLIGHTS.format(rows=rows, file=FLIGHTS / "data/flights.parquet"))
    if not (file := parquet.with_suffix(extension)).exists():
        timed(duckdb_command(f"copy (from '{parquet.name}') to 'unfinished' (format csv)"))
        (DATA / "unfinished").rename(file)
    return file


def rules_file(table, **more):
    rules = [{"id": "rows", "value": "rows", "atLeast": 1}]
    for name, (kind, column, allowed) in RULES["flights"].items():
        rule = {kind: column if allowed is None else {column: allowed}}
        rules.append({"id": name} | ({"value": f"avg({column})", "atLeast": allowed} if kind == "mean" else rule))
    (file := DATA / "flights.json").write_text(json.dumps({"tables": {"flights": table | {"rules": rules}}, **more}))
    return file


@contextmanager
def postgres_table(file):
    """A server with the file's rows. The answer is Checkmill's rules file for it, and Soda's data source."""
    from postgres_table import AWKWARD_PASSWORD, postgres_program, postgres_server

    with postgres_server() as port:
        url = f"postgresql://dq:{quote(AWKWARD_PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        steps = [FLIGHTS_TABLE, rf"\copy flights from '{file.name}' csv header", "vacuum analyze flights", "checkpoint"]
        timed([postgres_program("psql"), "-X", "-v", "ON_ERROR_STOP=1", *(f"--command={each}" for each in steps), url])
        login = {"host": "127.0.0.1", "port": port, "user": "dq", "password": AWKWARD_PASSWORD, "database": "postgres"}
        (DATA / "soda.yml").write_text(json.dumps({"type": "postgres", "name": "db", "connection": login}))
        yield rules_file({"connection": "db"}, connections={"db": url}), "soda.yml"


def own_answers(command):
    """As the peers give them: the rows, the mean, and how many rows break each rule."""
    timed([*command, "--json", "answers.json"])
    records = json.loads((DATA / "answers.json").read_text())
    got = {
        each["data"]["metricId"]: each["data"]["result"]
        for each in records
        if each["entityType"] == "regularMetricResult"
    }
    if records[0]["jobId"] == "payments":  # its metrics count the values that are right
        nulls = {"emails": got["no_email"], "amounts": got["no_amount"]}
        for name in ("emails", "methods", "countries", "amounts", "items", "shops"):
            got[name] = got["rows"] - got[name] - nulls.get(name, 0)
    return got


def compare(title, own, peers, arguments, runs):
    commands = {"Checkmill": own} | {PEERS[each][0]: [*installed(each), *arguments] for each in peers}
    expected = own_answers(own)
    timings = in_turns(commands, runs, os.environ | NO_TELEMETRY)
    for name, timing in list(timings.items())[1:]:
        answers = json.loads(timing.output.splitlines()[-1])
        if wrong := [key for key, value in expected.items() if not math.isclose(answers[key], value, rel_tol=1e-9)]:
            sys.exit(f"{name} and Checkmill disagree on {', '.join(wrong)}: {answers} against {expected}")
    print(f"{expected['rows']:,.0f} {title}; all agree on {len(expected)} answers; medians of {runs}")
    for name, timing in timings.items():
        ratio = timing.seconds / timings["Checkmill"].seconds
        print(f"  {name:30}{timing.seconds:7.2f} s{timing.megabytes:7.0f} MB{ratio:7.2f} times Checkmill's", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=("generated", "parquet", "csv", "postgres"), default="generated")
    parser.add_argument("--rows", type=int, help="by default 10 million generated ones, or 5 million flights")
    parser.add_argument("--keys", choices=("integer", "text"), default="integer", help="of the generated rows")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="on files")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()

    if given.case == "generated":
        file = payments(given.rows or 10_000_000, given.keys)
        compare(f"generated rows with {given.keys} keys", checkmill_command(file), given.peers, [file.name], given.runs)
        return
    file = flights(given.rows or 5_000_000, ".parquet" if given.case == "parquet" else ".csv")
    if given.case == "postgres":
        with postgres_table(file) as (rules, source):
            own = checkmill_command(file, rules)
            compare("flights in PostgreSQL (the client's memory)", own, ["soda"], ["flights", source], given.runs)
    else:
        own = checkmill_command(file, rules_file({"path": file.name}))
        compare(f"flights from {file.name}", own, given.peers, [file.name], given.runs)


if __name__ == "__main__":
    main()
