"""Write `rejects` and `accepted` for ever more rows, and report the peak memory. Nine rows in ten are rejected."""

import argparse
import json
import sys

from payments import DATA, checkmill_command, duckdb_command, payments, timed

MOST_GROWTH = 150
"""In megabytes, from the second size to the last. The first is too small to fill the engine's buffers."""

RULES = {
    "nullRows": {"columns": ["email"]},
    "unlistedRows": {"columns": ["method"], "params": {"values": ["card", "cash", "transfer", "voucher"]}},
    "outOfRangeRows": {"columns": ["amount"], "params": {"low": 0, "high": 50}},
}
FAILING = "email is null or method = 'other' or amount not between 0 and 50"


def job(file, extension, unique):
    files = {key: f"{key}.{extension}" for key in ("rejects", "accepted")}
    rules = RULES | ({"repeatedRows": {"columns": ["id"]}} if unique else {})
    return {
        "jobId": "rejects",
        "sources": {"file": [{"id": "payments", "kind": "parquet", "path": file.name, **files}]},
        "metrics": {"regular": {name: [{"id": name, "source": "payments"} | keys] for name, keys in rules.items()}},
    }


def require_right_counts(file, extension):
    failing = f"(select count_if({FAILING}) from '{file.name}')"
    rejected, accepted, every = (
        f"(select count(*) from '{name}')" for name in (f"rejects.{extension}", f"accepted.{extension}", file.name)
    )
    right = f"{rejected} = {failing} and {rejected} + {accepted} = {every}"
    timed(duckdb_command(f"select case when not ({right}) then error('the files have the wrong rows') end"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--unique", action="store_true", help="add a rule that compares rows with each other")
    parser.add_argument("--limit", type=int, help="engine.memoryLimit, in MB")
    arguments = parser.parse_args()

    conf, has_grown = DATA / "rejects.conf", False
    settings = f"engine.memoryLimit: {arguments.limit}MB" if arguments.limit else ""
    for extension in arguments.formats:
        peaks = []
        for rows in arguments.rows:
            file = payments(rows)
            conf.write_text(json.dumps({"jobConfig": job(file, extension, arguments.unique)}))
            timing = timed(checkmill_command(file, job=conf, settings=settings))
            require_right_counts(file, extension)
            peaks.append(timing.megabytes)
            print(
                f"{rows:>10,} rows to {extension}: {timing.seconds:.1f} s, peak {timing.megabytes:.0f} MB", flush=True
            )
        has_grown |= len(peaks) > 2 and peaks[-1] - peaks[1] > MOST_GROWTH
    sys.exit(has_grown)


if __name__ == "__main__":
    main()
