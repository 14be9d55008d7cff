"""Check a generated CSV file and one ten times as large under a memory limit, and report time and peak memory."""

import argparse
import json
import sys

from payments import DATA, checkmill_command, duckdb_command, timed

BYTES_A_ROW = 119
MOST_TIMES = 12

ROWS = """
select n as id, md5(n::text) as token,
    case when n % 100 > 0 then 'payer' || hash(n) % 400000 || '@example.org' end as email,
    (n % 1000 / 4)::decimal(9, 2) as amount,
    timestamp '2026-03-01' + to_seconds(n % 86400) as paid_at,
    'parcel ' || hash(n, 'parcel') % 90000 || ', left at door' as note
from range({rows}) as numbers(n)
"""
TYPES = {"id": "long", "token": "string", "email": "string", "amount": "decimal(9, 2)", "paid_at": "timestamp"}
METRICS = {
    "rowCount": {},
    "duplicateValues": {"columns": ["token"]},
    "nullValues": {"columns": ["email"]},
    "regexMatch": {"columns": ["email"], "params": {"regex": "[^@]+@[^@]+"}},
    "avgNumber": {"columns": ["amount"]},
    "medianValue": {"columns": ["id"]},
    "completeness": {"columns": ["paid_at", "note"]},
}


def job(file, typed):
    source = {"id": "payments", "kind": "delimited", "path": file.name, "header": True, "keyFields": ["id"]}
    fields = [{"name": name, "type": kind} for name, kind in (TYPES | {"note": "string"}).items()]
    return {
        "jobId": "large_csv",
        "schemas": [{"id": "payment", "kind": "delimited", "schema": fields}],
        "sources": {"file": [source | ({"schema": "payment"} if typed else {})]},
        "metrics": {"regular": {name: [{"id": name, "source": "payments"} | keys] for name, keys in METRICS.items()}},
    }


def checked(megabytes, limit, typed):
    rows = (megabytes * 2**20 // BYTES_A_ROW // 1000 + 1) * 1000
    DATA.mkdir(exist_ok=True)
    file = DATA / f"large-{rows}.csv"
    if not file.exists():
        timed(duckdb_command(f"copy ({ROWS.format(rows=rows)}) to 'unfinished.csv'"))
        (DATA / "unfinished.csv").rename(file)
    conf = DATA / "large_csv.conf"
    conf.write_text(json.dumps({"jobConfig": job(file, typed)}))
    settings = f"engine.memoryLimit: {limit}MB"
    timing = timed([*checkmill_command(file, job=conf, settings=settings), "--json", "-"])

    records = [each["data"] for each in json.loads(timing.output)]
    found = {each["metricId"]: each["result"] for each in records if "result" in each}
    expected = dict(zip(METRICS, (rows, 0, rows // 100, rows - rows // 100, 124.875, (rows - 1) / 2, 1), strict=True))
    if found != expected:
        sys.exit(f"The metrics are {found}, and should be {expected}")
    print(
        f"{file.stat().st_size / 2**20:,.0f} MB of CSV, {rows:,} rows, every column used, "
        f"engine.memoryLimit {limit} MB: {timing.seconds:.1f} s, peak {timing.megabytes:.0f} MB"
    )
    return timing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=4096, help="the larger file's size, roughly")
    parser.add_argument("--limit", type=int, default=512, help="engine.memoryLimit, in MB")
    parser.add_argument("--typed", action="store_true", help="declare a schema, so that every value is checked")
    given = parser.parse_args()

    small, large = (checked(size, given.limit, given.typed) for size in (given.megabytes // 10, given.megabytes))
    print(f"{large.seconds / small.seconds:.1f} times as long")
    sys.exit(large.megabytes > given.limit or large.seconds > MOST_TIMES * small.seconds)


if __name__ == "__main__":
    main()
