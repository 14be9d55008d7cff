"""Time Checkmill and four peers on the same 12 checks, as whole processes, after confirming that they agree."""

import argparse
import json
import math
import os
import subprocess
import sys

from payments import DATA, HERE, checkmill_command, in_turns, payments, timed

PEERS = {
    "Pandera on Polars": ("with_pandera", "pandera[polars]==0.37.1", "pyarrow"),
    "Pointblank on Polars": ("with_pointblank", "pointblank[pl]==1.1.1", "importlib_resources"),
    "Soda on DuckDB": ("with_soda", "soda-duckdb==4.28.0"),
    "Great Expectations on pandas": ("with_great_expectations", "great-expectations==1.25.0", "pyarrow"),
}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "SODA_CORE_TELEMETRY_ENABLED": "false",
}


def installed(script, *packages):
    """The command that runs a peer's script in an environment of its own."""
    home = DATA / "peers" / script.removeprefix("with_")
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *packages], check=True)
        (home / "ready").touch()
    return [home / "bin/python", HERE / "peers" / f"{script}.py"]


def own_answers(command):
    """As the peers give them: the rows, the mean, and how many values break each rule. They skip nulls."""
    timed([*command, "--json", "answers.json"])
    records = json.loads((DATA / "answers.json").read_text())
    got = {
        each["data"]["metricId"]: each["data"]["result"]
        for each in records
        if each["entityType"] == "regularMetricResult"
    }
    nulls = {"emails": got["no_email"], "amounts": got["no_amount"]}
    counted = ("emails", "methods", "countries", "amounts", "items", "shops")
    return got | {name: got["rows"] - got[name] - nulls.get(name, 0) for name in counted}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--keys", choices=("integer", "text"), default="integer")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    file, environment = payments(arguments.rows, arguments.keys), os.environ | NO_TELEMETRY
    own = checkmill_command(file)
    peers = {name: [*installed(*peer), file.name] for name, peer in PEERS.items()}
    expected = own_answers(own)
    for name, command in peers.items():
        answers = json.loads(timed(command, environment).output.splitlines()[-1])
        if wrong := [key for key, value in expected.items() if not math.isclose(answers[key], value, rel_tol=1e-9)]:
            sys.exit(f"{name} and Checkmill disagree on {', '.join(wrong)}: {answers} against {expected}")

    timings = in_turns({"Checkmill": own} | peers, arguments.runs, environment)
    print(f"{arguments.rows:,} rows with {arguments.keys} keys; all agree; medians of {arguments.runs}")
    for name, timing in timings.items():
        ratio = timing.seconds / timings["Checkmill"].seconds
        print(f"  {name:30}{timing.seconds:7.2f} s{timing.megabytes:7.0f} MB{ratio:7.2f} times Checkmill's")


if __name__ == "__main__":
    main()
