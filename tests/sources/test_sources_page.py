import sqlite3

import pyarrow as pa

import checkmill
from tests.support.databases import run_statements
from tests.support.iceberg import iceberg_catalog
from tests.support.kafka import Cluster
from tests.support.tables import results
from tests.test_docs import examples


def test_the_examples_make_one_job(project):
    payments = "create table payments as select 1 as id, 'settled' as status union select 2, 'open'"
    run_statements(lambda: sqlite3.connect("shop.db"), [payments])
    cluster, archived = Cluster(), pa.table({"id": [1, 2, 3, 4]})
    cluster.write("orders", ['{"id": 1}'] * 5)
    with iceberg_catalog(project.path) as (catalog, connections):
        catalog.create_table("default.orders", archived.schema).append(archived)
    expected = {"orders": 3, "payments": 1, "events": 5, "archive": 4, "unpaid": 2}
    counts = ", ".join(f"{{id: {source}, source: {source}}}" for source in expected)
    parts = "".join(examples("docs/sources.md", "hocon"))
    project.write("job.conf", f"jobConfig {{\njobId: all\n{parts}metrics.regular.rowCount: [{counts}]\n}}")
    variables = {"KAFKA_SERVER": cluster.servers[0], "CATALOG_URI": connections["iceberg"][0]["catalogUri"]}
    assert results(checkmill.run("job.conf", {}, variables=variables)) == expected
