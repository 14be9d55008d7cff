"""Time jobs of 10 and of 200 metrics on Spark, beside a hand-written query for the same aggregates in one session."""

import argparse
import math
import os
import statistics
import sys
import time
import tracemalloc

from payments import payments
from pyspark.sql import SparkSession

import checkmill

MOST_RATIO, MOST_GROWTH = 1.5, 1.25
METHODS = ["card", "cash", "transfer", "voucher"]
EMAIL = "[^@ ]+@[^@ ]+"
TEN = [
    ("rowCount", None, {}, "count(*)"),
    ("nullValues", "email", {}, "count_if(email is null)"),
    ("regexMatch", "email", {"regex": EMAIL}, f"count_if(email rlike '^{EMAIL}$')"),
    ("stringInDomain", "method", {"domain": METHODS}, f"count_if(method in {tuple(METHODS)})"),
    ("stringLength", "country", {"length": 2, "compareRule": "eq"}, "count_if(length(country) = 2)"),
    ("numberGreaterThan", "amount", {"compareValue": 0}, "count_if(amount > 0)"),
    ("avgNumber", "amount", {}, "avg(amount)"),
    ("stdNumber", "amount", {}, "stddev_pop(amount)"),
    ("sumNumber", "items", {}, "sum(items)"),
    ("maxNumber", "id", {}, "max(id)"),
]


def counting(n):
    """The nth of any number of different counting metrics."""
    return [
        ("numberLessThan", "amount", {"compareValue": n}, f"count_if(amount < {n})"),
        ("stringValues", "shop", {"compareValue": f"shop{10000 + n}"}, f"count_if(shop = 'shop{10000 + n}')"),
        ("numberGreaterThan", "id", {"compareValue": n * 1000}, f"count_if(id > {n * 1000})"),
        ("numberInDomain", "items", {"domain": [n % 12, n]}, f"count_if(items in ({n % 12}, {n}))"),
    ][n % 4]


def run(file, metrics, dump_size):
    regular = {}
    for number, (name, column, params, _) in enumerate(metrics):
        keys = {"columns": [column] if column else [], "params": params}
        regular.setdefault(name, []).append({"id": f"m{number}", "source": "payments", **keys})
    source = {"id": "payments", "kind": "parquet", "path": str(file), "keyFields": ["id"]}
    job = {"jobId": "payments", "sources": {"file": [source]}, "metrics": {"regular": regular}}
    result = checkmill.run(job, {"enablers": {"errorDumpSize": dump_size}}, engine="spark")
    if result.problems:
        sys.exit(result.problems[0])
    return [result.metrics[f"m{number}"].result for number in range(len(metrics))]


def by_hand(spark, file, metrics):
    return list(spark.read.parquet(str(file)).selectExpr(*(sql for *_, sql in metrics)).collect()[0])


def jobs_of(spark, action, *arguments):
    """The number of Spark jobs that it takes, and the bytes that their tasks send to the driver."""
    context = spark.sparkContext._jsc.sc()
    first = context.dagScheduler().numTotalJobs()
    action(*arguments)
    context.listenerBus().waitUntilEmpty()
    jobs = range(first, context.dagScheduler().numTotalJobs())
    stages = {stage for job in jobs for stage in spark.sparkContext.statusTracker().getJobInfo(job).stageIds}
    return len(jobs), sum(context.statusStore().lastStageAttempt(stage).resultSize() for stage in stages)


def seconds_of(action, *arguments):
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def compare(spark, file, metrics, runs):
    """Whether the job is quick enough, and its number of Spark jobs. The first run of each warms the JVM."""
    ours, theirs = run(file, metrics, 0), by_hand(spark, file, metrics)
    if not all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(ours, theirs, strict=True)):
        sys.exit("The job and the query disagree.")
    jobs, _ = jobs_of(spark, run, file, metrics, 0)
    rounds = [(seconds_of(run, file, metrics, 0), seconds_of(by_hand, spark, file, metrics)) for _ in range(runs)]
    job, query = map(statistics.median, zip(*rounds, strict=True))
    print(f"{len(metrics)} metrics: {job:.2f} s in {jobs} Spark jobs; by hand {query:.2f} s; ratio {job / query:.2f}")
    return job <= MOST_RATIO * query, jobs


def all_in_error(spark, rows):
    """What reaches the driver's JVM, and the peak of its Python process, when every row fails three metrics."""
    metrics = [("numberLessThan", "id", {"compareValue": -n}, "") for n in range(3)]
    file = payments(rows)
    tracemalloc.start()
    jobs, received = jobs_of(spark, run, file, metrics, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{rows:,} rows, all in error: {jobs} Spark jobs, {received / 1e6:.2f} MB received, peak {peak / 1e6:.1f} MB")
    return received, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()

    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    options = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    spark = SparkSession.builder.master("local[*]").config(map=options).getOrCreate()
    file = payments(arguments.rows)
    few_are_quick, few_jobs = compare(spark, file, TEN, arguments.runs)
    many_are_quick, many_jobs = compare(spark, file, [*TEN, *map(counting, range(190))], arguments.runs)
    small, large = all_in_error(spark, arguments.rows // 10), all_in_error(spark, arguments.rows)
    is_flat = all(after <= MOST_GROWTH * before for before, after in zip(small, large, strict=True))
    sys.exit(not (few_are_quick and many_are_quick and few_jobs == many_jobs and is_flat))


if __name__ == "__main__":
    main()
