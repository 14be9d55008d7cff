"""The data and the job that the scan benchmarks share, and timing a whole process."""

import os
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = HERE / "data"
JOB = HERE / "payments.conf"

_PAYMENTS = """
select {key} as id,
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
from range({rows}) as numbers(n)
"""
_KEYS = {
    "integer": "n",
    "text": "md5(n::text)",
    "repeated integer": "n - (n % 50000 = 7)::int",
    "repeated text": "md5((n - (n % 50000 = 7)::int)::text)",
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str


def generated(name, query):
    """A Parquet file of the query's rows, made once."""
    DATA.mkdir(exist_ok=True)
    file = DATA / f"{name}.parquet"
    if not file.exists():
        # In its own process, because a child inherits its parent's peak memory.
        timed(duckdb_command(f"copy ({query}) to 'unfinished' (format parquet)"))
        (DATA / "unfinished").rename(file)
    return file


def payments(rows, keys="integer"):
    return generated(f"payments-{rows}-{keys.replace(' ', '-')}", _PAYMENTS.format(key=_KEYS[keys], rows=rows))


def duckdb_command(query):
    program = "import duckdb, sys; duckdb.execute('set enable_progress_bar = false;' + sys.argv[1]).fetchall()"
    return [sys.executable, "-c", program, query]


def checkmill_command(file, job=JOB, settings="", by_api=False):
    """A run that saves to an SQLite store, which is ready when this returns."""
    app = DATA / f"settings-{zlib.crc32(settings.encode())}.conf"
    app.write_text(f'appConfig {{\nstorage: {{dbType: "sqlite", url: "results.db"}}\n{settings}\n}}')
    command = [sys.executable, "-m", "checkmill"]
    timed([*command, "storage", "migrate", "-a", app])
    if by_api:
        call = f"run({str(job)!r}, {str(app)!r}, reference_date='2026-03-01', variables={{'file': {file.name!r}}})"
        return [sys.executable, "-c", f"import checkmill; assert checkmill.{call}.complete"]
    options = ["-d", "2026-03-01", "-e", f"file={file.name}", "--fail-on", "none", "--show-rows"]
    return [*command, "run", "-a", app, "-j", job, *options]


def timed(command, environment=None):
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=DATA, stdout=subprocess.PIPE, text=True, env=environment)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))[:300]}")
    return Timing(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output)


def in_turns(commands, runs, environment=None):
    """By name: the run of median time, with the greatest memory of all its runs."""
    rounds = [{name: timed(command, environment) for name, command in commands.items()} for _ in range(runs)]
    medians = {}
    for name in commands:
        own = sorted((each[name] for each in rounds), key=lambda timing: timing.seconds)
        medians[name] = Timing(own[runs // 2].seconds, max(timing.megabytes for timing in own), own[0].output)
    return medians
