"""One run that feeds every section and channel of Checkita's format."""

import hashlib
import json
import uuid

import pytest
from pyarrow import orc

from checkmill.storage.hive.ddl import targets_table_ddl

pytestmark = pytest.mark.xdist_group("spark")

ABOUT = {"metadata": [], "sourceId": ["t"]}
METRIC = {
    "metricId": "no_email",
    "metricName": "NULL_VALUES",
    **ABOUT,
    "columnNames": ["email"],
    "result": 1,
    "errorCount": 1,
}
COMPOSED = {"metricId": "twice", "metricName": "COMPOSED", **ABOUT, "formula": "2 * {{no_email}}", "result": 2}
LOAD_CHECK = {
    "checkId": "wide",
    "checkName": "MIN_COLUMN_NUM",
    "metadata": [],
    "sourceId": "t",
    "expected": "3",
    "status": "Failure",
    "message": "t has 2 columns; expected at least 3 columns.",
    "isCritical": False,
}
CHECK = {
    "checkId": "emails_present",
    "checkName": "EQUAL_TO",
    **ABOUT,
    "baseMetric": "no_email",
    "comparedMetric": [],
    "status": "Failure",
    "comparedThreshold": 0,
    "lowerBound": 0,
    "upperBound": 0,
    "message": "no_email is 1; expected exactly 0.",
    "isCritical": False,
}
ERROR = {
    "metricId": "no_email",
    "sourceId": ["t"],
    "sourceKeyFields": ["id"],
    "metricColumns": ["email"],
    "status": "Failure",
    "message": "Expected email not to be null.",
    "rowData": {"id": "private-1", "email": ""},
    "errorHash": hashlib.md5(b'no_emailFailureExpected email not to be null.{"id":"private-1","email":""}').hexdigest(),
}
RESULTS = {
    "regularMetricResult": METRIC,
    "composedMetricResult": COMPOSED,
    "loadCheckResult": LOAD_CHECK,
    "checkResult": CHECK,
}


@pytest.fixture
def schema(spark):
    name = f"Targets_{uuid.uuid4().hex[:8]}"
    spark.sql(f"create schema {name}")
    return name


def test_every_target_in_one_run(job, project, spark, schema, kafka, mail, mattermost):
    spark.sql(targets_table_ddl(schema, "DQ_TARGETS").rstrip().rstrip(";"))
    job.config["metrics"]["composed"] = [{"id": "twice", "formula": "2 * {{no_email}}"}]
    job.config["loadChecks"] = {"minColumnNum": [{"id": "wide", "source": "t", "option": 3}]}
    kinds, errors = (
        ["regularMetrics", "composedMetrics", "loadChecks", "checks"],
        {"metrics": ["no_email"], "dumpSize": 10},
    )
    job.config["targets"] = {
        "results": {
            "file": {
                "resultTypes": ["checks", "loadChecks"],
                "save": {"kind": "delimited", "path": "results", "header": True},
            },
            "hive": {"resultTypes": [*kinds, "jobState"], "schema": schema, "table": "DQ_TARGETS"},
            "kafka": {"resultTypes": kinds, "connection": "broker", "topic": "results"},
        },
        "errorCollection": {
            "file": {**errors, "save": {"kind": "orc", "path": "errors"}},
            "hive": {**errors, "schema": schema, "table": "DQ_TARGETS"},
            "kafka": {**errors, "connection": "broker", "topic": "errors", "options": ["addParam=true"]},
        },
        "summary": {
            "email": {**errors, "attachMetricErrors": True, "recipients": ["all@example.com"]},
            "mattermost": {**errors, "attachMetricErrors": True, "recipients": ["@someUser", "#someChannel"]},
            "kafka": {"connection": "broker", "topic": "summary"},
        },
        "checkAlerts": {
            "email": [
                {"id": "a1", "checks": ["emails_present"], "recipients": ["one@example.com"]},
                {"id": "a2", "checks": ["wide"], "recipients": ["two@example.com"]},
            ],
            "mattermost": [
                {"id": "a3", "checks": ["emails_present"], "recipients": ["@someUser"]},
                {"id": "a4", "checks": ["wide"], "recipients": ["#someChannel"]},
            ],
        },
    }

    result = job.run()

    assert [each.error for each in result.deliveries] == [None] * 14
    executed = result.execution_date.isoformat(timespec="milliseconds")[:-6]
    heading = {"jobId": "my_orders", "referenceDate": "2026-01-01", "executionDate": executed}

    def data_by_type(records, flat=True):
        assert all(record.items() >= heading.items() and len(record) == 5 for record in records)
        assert len({record["entityType"] for record in records}) == len(records)
        return {record["entityType"]: json.loads(record["data"]) if flat else record["data"] for record in records}

    (csv_file,), (orc_file,) = project.path.glob("results/*/*"), project.path.glob("errors/my_orders_metricErrors_*/*")
    from_csv = [row.asDict() for row in spark.read.csv(str(csv_file), header=True).collect()]
    assert data_by_type(from_csv) == {"loadCheckResult": LOAD_CHECK, "checkResult": CHECK}
    assert data_by_type(orc.read_table(orc_file).to_pylist()) == {"metricError": ERROR}
    in_hive = data_by_type([row.asDict() for row in spark.table(f"{schema}.dq_targets").collect()])
    assert in_hive.pop("jobState")["config"] == json.loads(
        json.dumps({"jobConfig": job.config}).replace("addParam=true", "addParam=***")
    )
    assert in_hive == RESULTS | {"metricError": ERROR}
    assert data_by_type(kafka.values("results"), flat=False) == RESULTS
    assert data_by_type(kafka.values("errors"), flat=False) == {"metricError": ERROR}
    assert data_by_type(kafka.values("summary"), flat=False)["summaryReport"] == {
        **heading,
        "jobStatus": "Failure",
        "numSources": 1,
        "numMetrics": 2,
        "numChecks": 1,
        "numLoadChecks": 1,
        "numMetricsWithErrors": 1,
        "numFailedChecks": 1,
        "numFailedLoadChecks": 1,
        "listMetricsWithErrors": ["no_email"],
        "listFailedChecks": ["emails_present"],
        "listFailedLoadChecks": ["wide"],
    }

    def attached(files, data):
        ((name, content),) = files.items()
        (row,) = job.tsv(content)
        expected = heading | data
        assert {k: v if isinstance(expected[k], str) else json.loads(v) for k, v in row.items() if v} == expected
        return name

    messages = [(*each.recipients, each.text, each.files) for each in mail.mails]
    messages += [(post["to"], post["text"], post["files"]) for post in mattermost.posts]
    summary = ("my_orders: 2 checks failed", "metricErrors.tsv", ERROR)
    first, second = (
        (CHECK["message"], "failedChecks.tsv", CHECK),
        (LOAD_CHECK["message"], "failedLoadChecks.tsv", LOAD_CHECK),
    )
    expected = [("all@example.com", *summary), ("one@example.com", *first), ("two@example.com", *second)]
    expected += [
        ("@someuser", *summary),
        ("#data/somechannel", *summary),
        ("@someuser", *first),
        ("#data/somechannel", *second),
    ]
    for (recipient, text, files), (to, words, name, data) in zip(messages, expected, strict=True):
        assert (recipient, words in text, attached(files, data)) == (to, True, name)


def test_a_hive_table_must_have_the_unified_schema(job, spark, schema):
    spark.sql(f"create table {schema}.other (jobId string, data int) using parquet")
    turned = "(data string, entityType string, executionDate string, referenceDate string)"
    spark.sql(f"create table {schema}.turned {turned} partitioned by (jobId string) stored as parquet")
    spark.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    errors = []
    for table in ("absent", "other", "turned", "turned"):
        job.target("results", "hive", resultTypes=["checks"], schema=schema, table=table)
        errors.append(job.run().deliveries[0].error)
    assert "absent does not exist; it needs: CREATE" in errors[0]
    assert "has other columns (jobId string, data int); it needs: CREATE" in errors[1]
    assert [tuple(row) for row in spark.sql(f"select jobId, entityType from {schema}.turned").collect()] == [
        ("my_orders", "checkResult")
    ] * 2
