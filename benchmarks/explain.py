"""Time a failed run with `explainBy` beside the same run without it, on 10 columns of 10 million rows.

Each is a whole process, and they take turns, after a turn each that warms the caches. `auto` also meets a column of
ids and one of amounts. For a moved count, the rows are those of 40 days, or else all are in the six slices
that are compared.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

MOST_TIMES, DAYS = 2, 40
VALUES = {"origin": 3, "carrier": 16, "dest": 100, "gate": 200, "kind": 2, "tier": 5, "desk": 50}
NUMBERS = {"hour": 24, "seats": 12, "version": 31}
COLUMNS = [*VALUES, *NUMBERS]
PAIR, SINGLE = {"carrier": "carrier 3", "dest": "dest 7"}, {"origin": "origin 1"}
LAST_DAY = "2026-02-09"

_CELLS = [
    *(f"'{name} ' || hash(hash(n, '{name}')) % {count} as {name}" for name, count in VALUES.items()),
    *(f"(hash(hash(n, '{name}')) % {count})::int as {name}" for name, count in NUMBERS.items()),
]
ROWS = f"""
select *, if(carrier = 'carrier 3' and dest = 'dest 7' or dice = 0, null, n) as few,
    if(origin = 'origin 1' and dice < 80000 or dice < 500, null, n) as many, if(dice < 10000, null, n) as even
from (
    select n, {", ".join(_CELLS)}, hash(hash(n, 'dice')) % 100000 as dice, hash(n) % 100000 / 100 as amount,
        date '{LAST_DAY}' - (n * {DAYS} // {{rows}})::int as day
    from range({{rows}}) as numbers(n)
)
"""
KEPT = f"n as id, {', '.join(COLUMNS)}, amount, day"
LOADED = f"day < '{LAST_DAY}' or origin <> 'origin 1'"
WEEKLY = f"date '{LAST_DAY}' - 7 * ((date '{LAST_DAY}' - day)::int * 6 // {DAYS})"
FILES = {
    "few": f"select {KEPT}, few as cell from rows",
    "many": f"select {KEPT}, many as cell from rows",
    "even": f"select {KEPT}, even as cell from rows",
    "repeated": f"select {KEPT}, coalesce(few, -1) as cell from rows",
    "missing": f"select {KEPT} from rows where {LOADED}",
    "weekly": f"select * from (select * replace ({WEEKLY} as day) from (select {KEPT} from rows)) where {LOADED}",
}


def timed(folder, rules):
    """Seconds on the clock and of the processor."""
    command = [sys.executable, "-m", "checkmill", "run", rules, "-d", LAST_DAY, "--json", f"{rules}.json"]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode != 1:
        sys.exit(f"The run was to fail a check, and ended with {process.returncode}: {process.stderr}")
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def race(title, folder, table, expected, runs):
    """Whether explaining was quick enough, with a list and with `auto`."""
    ways = {"plain": {}, "list": {"explainBy": COLUMNS}, "auto": {"explainBy": "auto"}}
    for name, keys in ways.items():
        Path(folder, f"{name}.yml").write_text(json.dumps({"tables": {"data": table | keys}}))
    turns = [{name: timed(folder, f"{name}.yml") for name in ways} for _ in range(runs + 1)][1:]
    clock, processor = ({name: statistics.median(each[name][at] for each in turns) for name in ways} for at in (0, 1))
    for name in ("list", "auto"):
        records = json.loads(Path(folder, f"{name}.yml.json").read_text())
        (check,) = (each["data"] for each in records if each["entityType"] == "checkResult")
        if (named := [each["segment"] for each in check.get("explanation") or ()]) != expected:
            sys.exit(f"{title}, {name}: it named {named}, and not {expected}")
        print(
            f"{title}, {name}: {clock[name]:.2f} s, {clock[name] / clock['plain']:.2f} times the run alone "
            f"({clock['plain']:.2f} s); {processor[name] / processor['plain']:.2f} times its processor time"
        )
    return max(clock.values()) <= MOST_TIMES * clock["plain"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect() as db:
            db.execute(f"set enable_progress_bar = false; create table rows as {ROWS.format(rows=given.rows)}")
            for name, query in FILES.items():
                db.execute(f"copy ({query}) to '{folder}/{name}.{given.format}'")
        nulls = {"rules": [{"notNull": "cell"}]}

        def volume(days):
            return {"slice": "day", "rules": [{"value": "rows", "atLeast": given.rows // days * 0.9}]}

        cases = [
            ("Few failing rows", "few", nulls, [PAIR]),
            ("Many failing rows", "many", nulls, [SINGLE]),
            ("Repeated keys", "repeated", {"rules": [{"unique": "cell"}]}, [PAIR]),
            ("Failing rows spread evenly", "even", nulls, []),
            ("A moved count, 40 days", "missing", volume(DAYS), [SINGLE]),
            ("A moved count, six slices", "weekly", volume(6), [SINGLE]),
        ]
        are_quick = [
            race(title, folder, {"path": f"{name}.{given.format}", **keys}, expected, given.runs)
            for title, name, keys, expected in cases
        ]
    sys.exit(None if all(are_quick) else f"Explaining took a run to more than {MOST_TIMES} times its length")


if __name__ == "__main__":
    main()
