"""What error rows, many metrics and many rows cost. Each figure is of whole processes, run in turns."""

import argparse
import json

from payments import DATA, checkmill_command, duckdb_command, generated, in_turns, payments

COLUMNS = 200


def error_rows(rows, runs):
    """The Python API collects up to 10,000 rows for every metric that has any."""
    for keys in ("integer", "repeated integer", "repeated text"):
        file = payments(rows, keys)
        commands = {
            "no error rows": checkmill_command(file, settings="enablers.errorDumpSize: 0", by_api=True),
            "collected": checkmill_command(file, by_api=True),
            "collected and saved": checkmill_command(file, settings="storage.saveErrorsToStorage: true", by_api=True),
        }
        _report(f"error rows, {keys} keys", in_turns(commands, runs))


def many_metrics(rows, runs):
    """Five metrics on each of 200 columns, half of them numbers and half text."""
    numbers = [f"n{place}" for place in range(COLUMNS // 2)]
    texts = [f"t{place}" for place in range(COLUMNS // 2)]
    cells = [f"nullif(hash(n, '{name}') % 1000, 0)::int as {name}" for name in numbers]
    cells += [f"'v' || nullif(hash(n, '{name}') % 1000, 0) as {name}" for name in texts]
    file = generated(f"wide-{rows}", f"select {', '.join(cells)} from range({rows}) as numbers(n)")
    kinds = [
        ("nullValues", numbers + texts, {}, "count(*) - count({0})"),
        ("minNumber", numbers, {}, "min({0})"),
        ("maxNumber", numbers, {}, "max({0})"),
        ("avgNumber", numbers, {}, "avg({0})"),
        ("numberLessThan", numbers, {"compareValue": 990}, "count_if({0} < 990)"),
        ("emptyValues", texts, {}, "count_if({0} = '')"),
        ("maxString", texts, {}, "max(length({0}))"),
        ("stringLength", texts, {"length": 4, "compareRule": "eq"}, "count_if(length({0}) = 4)"),
        ("stringInDomain", texts, {"domain": ["v1", "v2", "v3"]}, "count_if({0} in ('v1', 'v2', 'v3'))"),
    ]
    metrics = {
        kind: [{"id": f"{kind}_{name}", "source": "wide", "columns": [name], "params": params} for name in names]
        for kind, names, params, _ in kinds
    }
    source = {"id": "wide", "kind": "parquet", "path": file.name}
    job = DATA / "wide.conf"
    job.write_text(
        json.dumps({"jobConfig": {"jobId": "wide", "sources": {"file": [source]}, "metrics": {"regular": metrics}}})
    )
    aggregates = [form.format(name) for _, names, _, form in kinds for name in names]
    commands = {
        "a hand-written query": duckdb_command(f"select {', '.join(aggregates)} from '{file.name}'"),
        "Checkmill": checkmill_command(file, job=job),
    }
    _report(f"{len(aggregates):,} metrics on {COLUMNS} columns of {rows:,} rows", in_turns(commands, runs))


def many_rows(rows, runs):
    for keys, settings in (("integer", ""), ("text", "engine.memoryLimit: 1GB")):
        files = {f"{size:,} rows": payments(size, keys) for size in (rows, rows * 10)}
        commands = {name: checkmill_command(file, settings=settings) for name, file in files.items()}
        _report(f"{keys} keys {settings}", in_turns(commands, runs))


def _report(title, timings):
    print(title)
    first = next(iter(timings.values()))
    for name, timing in timings.items():
        print(
            f"  {name:30}{timing.seconds:7.2f} s{timing.megabytes:7.0f} MB{timing.seconds / first.seconds:7.2f} times"
        )


def main():
    cases = {case.__name__.replace("_", "-"): case for case in (error_rows, many_metrics, many_rows)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=cases)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name, case in cases.items():
        if arguments.only in (None, name):
            case(arguments.rows, arguments.runs)


if __name__ == "__main__":
    main()
