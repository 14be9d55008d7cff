"""Time `sameAs` beside a full join by hand in DuckDB, and `references` beside an anti join by hand in PostgreSQL.

Each is a whole process, and they take turns, after a turn each that warms the caches. The rules also fetch their
failing rows, which the queries by hand do not. An anti join of 10 million rows takes little longer than Checkmill's
start-up, so `references` is also timed on three times the rows, and it is that which must meet the limit.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import duckdb

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from postgres_table import timed

from tests.storage.place import AWKWARD_PASSWORD
from tests.support.databases import connect_to_postgres, postgres_program, postgres_server, run_statements

MOST_TIMES, MEMORY_LIMIT = 1.5, "1GB"
KEYS = {"number": "(hash(n) >> 1)::bigint", "text": "md5(n::text)"}
LEDGER = """
select {key} as id, hash(n, 1) % 100000 / 100 as amount, ['EUR', 'USD', 'GBP'][1 + n % 3] as currency,
    'payer' || hash(n, 2) % 1000000 || '@example.org' as email, date '2026-01-01' + (n % 365)::int as day, n
from range({rows}) as numbers(n)
"""
# In another order. Of each 10,000 rows one is missing, one changed and one extra.
EXPORT = """
select * replace (amount + (n % 10000 = 1)::int as amount) from ledger where n % 10000 <> 2
union all select * replace ({key} as id) from (select * replace (-n as n) from ledger where n % 10000 = 3)
"""
FULL_JOIN = f"""
import duckdb
changed = " or ".join(f"a.{{each}} is distinct from b.{{each}}" for each in ("amount", "currency", "email", "day", "n"))
query = f"select count(*) from 'ledger.parquet' a full join 'export.parquet' b using (id) where {{changed}}"
print(duckdb.connect(config={{"memory_limit": "{MEMORY_LIMIT}"}}).execute(query).fetchone()[0])
"""
TABLES = (
    "create unlogged table customers as select n::bigint as id, md5(n::text) as name "
    "from generate_series(1, {rows} / 10) as n",
    "alter table customers add primary key (id)",
    "create unlogged table orders as select n::bigint as id, 1 + n::bigint * 7919 % ({rows} / 10 + {rows} / 100000) "
    "as customer_id, (n % 5000 / 100.0)::numeric(10, 2) as amount from generate_series(1, {rows}) as n",
    "analyze",
)
ANTI_JOIN = (
    "select count(*) from orders o where customer_id is not null "
    "and not exists (select from customers c where c.id = o.customer_id)"
)


def race(title, folder, by_hand, rules, runs):
    """Whether the rule, whose id is `rule`, was quick enough."""
    Path(folder, "rules.yml").write_text(json.dumps(rules))
    Path(folder, "app.conf").write_text(f'appConfig.engine.memoryLimit: "{MEMORY_LIMIT}"')
    run = [sys.executable, "-m", "checkmill", "run", "rules.yml", "-a", "app.conf", "--json", "out.json"]
    expected = int(subprocess.run(by_hand, cwd=folder, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
    turns = [[timed(each, folder) for each in (by_hand, run)] for _ in range(runs + 1)][1:]
    records = [each["data"] for each in json.loads(Path(folder, "out.json").read_text())]
    if (found := next(each["result"] for each in records if each.get("metricId") == "rule")) != expected:
        sys.exit(f"The rule found {found} rows, and the query by hand {expected}")
    bare, seconds = (statistics.median(turn[place][0] for turn in turns) for place in (0, 1))
    megabytes = max(turn[1][1] for turn in turns)
    print(
        f"{title}: {seconds:.2f} s, {seconds / bare:.2f} times the query by hand ({bare:.2f} s), "
        f"peak {megabytes:,.0f} MB, {expected:,} failing rows"
    )
    return seconds <= MOST_TIMES * bare


def same_as(key, rows, runs):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as db:
        db.execute(f"create table ledger as {LEDGER.format(key=KEYS[key], rows=rows)}")
        db.execute(f"copy ledger to '{folder}/ledger.parquet'")
        db.execute(f"copy (from ({EXPORT.format(key=KEYS[key])}) order by hash(n, 3)) to '{folder}/export.parquet'")
        db.execute("drop table ledger")
        tables = {name: {"path": f"{name}.parquet"} for name in ("ledger", "export")}
        tables["ledger"] |= {"key": ["id"], "rules": [{"id": "rule", "sameAs": "export", "level": "warn"}]}
        return race(f"sameAs, {key} key", folder, [sys.executable, "-c", FULL_JOIN], {"tables": tables}, runs)


def references(rows, runs):
    with postgres_server() as port, tempfile.TemporaryDirectory() as folder:
        run_statements(lambda: connect_to_postgres(port), [each.format(rows=rows) for each in TABLES])
        url = f"postgresql://dq:{quote(AWKWARD_PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        tables = {name: {"connection": "db", "compute": "database"} for name in ("orders", "customers")}
        tables["orders"]["rules"] = [{"id": "rule", "references": {"customer_id": "customers.id"}, "warn": 0}]
        by_hand = [postgres_program("psql"), "-XAt", url, "-c", ANTI_JOIN]
        return race(f"references, {rows:,} rows", folder, by_hand, {"connections": {"db": url}, "tables": tables}, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["sameAs", "references"])
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows; medians of {arguments.runs} runs")
    met = [same_as(each, arguments.rows, arguments.runs) for each in KEYS if arguments.only != "references"]
    if arguments.only != "sameAs":
        references(arguments.rows, arguments.runs)
        met.append(references(3 * arguments.rows, arguments.runs))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
