"""The ways to run that docs/spark.md describes, with its examples."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import free_port
from tests.support.spark import LOOPBACK, QUICK_JVM, spark_options
from tests.test_docs import examples

# The others start a JVM of their own, so they need not wait for the worker that has the shared one.
on_shared_spark = pytest.mark.xdist_group("spark")

SCRIPT, OWN_SESSION = examples("docs/spark.md", "python")
REMOTE, HIVE_JOB = examples("docs/spark.md", "hocon")

MORE = """
appConfig {
  dateTimeOptions.referenceDateFormat: "yyyy-MM-dd"
  enablers.checkFailureTolerance: all
  storage {dbType: hive, schema: dq}
}
jobConfig {
  metrics.regular {
    medianValue: [{id: median, source: orders, columns: [amount]}]
    avgNumber: [{id: mean, source: orders, columns: [amount]}]
    nullValues: [{id: unknown, source: orders, columns: [amount]}]
    duplicateValues: [{id: repeats, source: orders, columns: [id]}]
  }
  checks.trend.averageBoundFull: [{id: steady, metric: rows, rule: record, windowSize: 1, threshold: 0.5}]
  targets.results.hive {resultTypes: [checks], schema: dq, table: checks}
}
"""
# The second run is the submitted script's own, and its exit code is that of spark-submit.
PRELUDE = """
import atexit, json
import checkmill
from checkmill.storage.hive.ddl import targets_table_ddl
from pyspark.sql import SparkSession

spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.sql("create schema shop")
spark.sql("create schema dq")
spark.sql(targets_table_ddl("dq", "checks").rstrip().rstrip(";"))
spark.sql("create table shop.orders (id bigint, amount double) partitioned by (day string) stored as parquet")
for day, rows in (("2026-01-30", 100), ("2026-01-31", 1000)):
    values = f"select id % 990, nullif(id, 0) from range(0, {rows}, 1, 2)"
    spark.sql(f"insert into shop.orders partition (day = '{day}') {values}")
assert checkmill.run(["job.conf", "more.conf"], "more.conf", reference_date="2026-01-30", migrate=True).saved


def look():
    stored = spark.sql("select result from dq.results_metric_regular where metric_id = 'rows' order by 1").collect()
    executors = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1
    with open("seen.json", "w") as file:
        json.dump([executors, stored, spark.table("dq.checks").count()], file)


atexit.register(look)
"""


def of_type(records, entity_type):
    return [record["data"] for record in records if record["entityType"] == entity_type]


def test_spark_submit_to_a_cluster_with_hive_history(project):
    import pyspark

    project.write("job.conf", HIVE_JOB)
    project.write("more.conf", MORE)
    project.write("returns", "id,amount\n1,2.5\n")
    project.write("run.py", PRELUDE + SCRIPT)
    options = spark_options(project.path) | {"spark.executor.extraJavaOptions": QUICK_JVM, "spark.log.level": "ERROR"}
    options["spark.sql.shuffle.partitions"] = "2"
    # A worker keeps its files below SPARK_HOME.
    home, real = project.path / "home", Path(pyspark.__file__).parent
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(real / name)
    (home / "RELEASE").touch()
    scala = "2.12" if pyspark.__version__ < "4" else "2.13"
    command = [home / "bin/spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += [part for key, value in options.items() for part in ("--conf", f"{key}={value}")]
    command += [
        "run.py",
        "run",
        "-a",
        "more.conf",
        "-j",
        "job.conf,more.conf",
        "-d",
        "2026-01-31",
        "--json",
        "out.json",
    ]
    variables = os.environ | LOOPBACK | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": scala}

    process = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)

    assert (process.returncode, (project.path / "out.json").exists()) == (1, True), process.stdout + process.stderr
    records = json.loads((project.path / "out.json").read_text())
    results = {each["metricId"]: each["result"] for each in of_type(records, "regularMetricResult")}
    assert results == {"rows": 1000, "returned": 1, "median": 500, "mean": 500, "unknown": 1, "repeats": 10}
    (check,) = of_type(records, "checkResult")
    assert (check["status"], check["lowerBound"], check["upperBound"]) == ("Failure", 50, 150)
    assert json.loads((project.path / "seen.json").read_text()) == [2, [[100], [1000]], 2]


def test_the_command_starts_spark_and_keeps_its_output_clean(project):
    own = spark_options(project.path) | {"spark.master": "local[1]"}
    del own["spark.sql.warehouse.dir"], own["spark.ui.showConsoleProgress"]
    options = [f"{key}={value}" for key, value in own.items()]
    project.edit("app.conf", "dbType: sqlite, url: results.db", "dbType: hive, schema: dq")
    project.edit("app.conf", "storage {", f"defaultSparkOptions: {json.dumps(options)}\nstorage {{")
    assert "Hive needs Java" in project.run("-m", "--engine", "duckdb", env={"JAVA_HOME": str(project.path)}).stderr
    assert project.records("--engine", "duckdb", env=LOOPBACK, fresh=True)["summaryReport"]
    assert list(project.path.glob("spark-warehouse/dq.db/job_state/job_id=orders/*.parquet"))


@pytest.fixture(scope="module")
def connect_server(spark):
    """Spark Connect's own service, in the JVM that the tests share."""
    context, port = spark.sparkContext._jsc.sc(), free_port()
    context.conf().set("spark.connect.grpc.binding.address", "127.0.0.1")
    context.conf().set("spark.connect.grpc.binding.port", str(port))
    service = getattr(getattr(spark._jvm.org.apache.spark.sql.connect.service, "SparkConnectService$"), "MODULE$")
    service.start(context)
    yield f"127.0.0.1:{port}"
    service.server().shutdownNow()


@on_shared_spark
def test_the_command_over_spark_connect_needs_no_java(project, connect_server):
    project.write("remote.conf", REMOTE)
    project.edit("job.conf", "path: orders.csv", f'path: "{project.path}/orders.csv", persist: memory_only')
    project.edit("job.conf", "header: true", "header: true, accepted: out/good.csv")
    records = project.records("-a", "remote.conf", env={"SPARK_SERVER": connect_server, "JAVA_HOME": "/nowhere"})
    assert [each["result"] for each in records["regularMetricResult"]] == [3, 1]
    assert [each["rowData"]["id"] for each in records["metricError"]] == ["2", "3"]
    assert [each.read_text() for each in project.path.glob("out/*")] == [(project.path / "orders.csv").read_text()]


@on_shared_spark
def test_frames_of_a_spark_connect_session(connect_server):
    code = f"""
import pyarrow as pa
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote("sc://{connect_server}").getOrCreate()
spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
{OWN_SESSION}
del type(spark).cloneSession  # as before Spark 4.1
table = pa.table({{"email": ["x", None]}})
print(checkmill.run(job, {{}}, sources={{"users": table}}, engine="spark").metrics["no_email"].result)
print(checkmill.run(job, {{}}, sources={{"users": frame.drop("email")}}).problems[0])
print(spark.conf.get("spark.sql.session.timeZone"), spark.sql("show views in global_temp").count(), frame.count())
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    missing = "Metric 'no_email' on source 'users' failed: there is no column 'email' among id"
    assert process.stdout.splitlines() == ["3.0", "1.0", missing, "Asia/Tokyo 0 100"], process.stderr
