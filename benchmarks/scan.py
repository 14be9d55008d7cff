"""Time a 12-check job on generated Parquet rows as a whole process, with error rows collected and results saved."""

import argparse
import os
import sqlite3
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
MOST_MEGABYTES = 1500
SHOULD_FAIL = {"emails_present", "amounts_present", "emails_valid", "methods_known", "amounts_in_range"}

GENERATE = """
import duckdb, sys
duckdb.execute('set enable_progress_bar = false')
duckdb.execute('''copy (
select n as id,
    case when hash(n, 'email') % 80 > 0
        then 'payer' || hash(n, 'payer') % 400000 || if(hash(n, 'at') % 900 = 0, ' at ', '@') || 'example.org'
    end as email,
    if(hash(n, 'odd') % 4000 = 0, 'other', ['card', 'cash', 'transfer', 'voucher'][1 + (hash(n) % 4)::int]) as method,
    ['DE', 'ES', 'FR', 'IT', 'NL', 'PL'][1 + (hash(n, 'country') % 6)::int] as country,
    case when hash(n, 'refund') % 2500 = 0 then -5
        when hash(n, 'unknown') % 250 > 0 then hash(n, 'amount') % 50000 / 100
    end::double as amount,
    (1 + hash(n, 'items') % 12)::int as items,
    'shop' || (10000 + hash(n, 'shop') % 30000) as shop,
    timestamp '2026-03-01' + to_seconds((hash(n, 'time') % 86400)::bigint) as paid_at
from range($1) as numbers(n)
) to $2 (format parquet)''', [int(sys.argv[1]), sys.argv[2]])
"""


def timed(command):
    """Wall seconds, cores in use and peak megabytes."""
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=DATA, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit("The job failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, (usage.ru_utime + usage.ru_stime) / seconds, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()

    DATA.mkdir(exist_ok=True)
    file = DATA / f"payments-{arguments.rows}.parquet"
    if not file.exists():
        # In its own process, because a child inherits its parent's peak memory.
        subprocess.run([sys.executable, "-c", GENERATE, str(arguments.rows), file], check=True)
    (DATA / "results.db").unlink(missing_ok=True)
    conf = HERE / "scan.conf"
    command = [sys.executable, "-m", "checkmill", "run", "-a", conf, "-j", conf, "-e", f"file={file.name}"]
    timed([*command, "-m", "-d", "2026-03-01"])
    seconds, cores, megabytes = zip(
        *(timed([*command, "-d", "2026-03-02"]) for _ in range(arguments.runs)), strict=True
    )

    stored = sqlite3.connect(DATA / "results.db").execute(
        "select check_id from results_check where status <> 'Success'"
    )
    if (failed := {check for (check,) in stored}) != SHOULD_FAIL and arguments.rows >= 100_000:
        sys.exit(f"The wrong checks failed: {sorted(failed)}")
    print(
        f"{arguments.rows:,} rows, 12 checks: median {statistics.median(seconds):.2f} s of {arguments.runs} runs "
        f"({min(seconds):.2f} to {max(seconds):.2f}), {statistics.median(cores):.2f} cores busy, "
        f"peak {max(megabytes):.0f} MB"
    )
    sys.exit(max(megabytes) > MOST_MEGABYTES)


if __name__ == "__main__":
    main()
