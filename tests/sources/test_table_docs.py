from datetime import date

import pyarrow as pa

import checkmill
from tests.storage.place import AWKWARD_PASSWORD
from tests.support.databases import on_databases
from tests.support.iceberg import iceberg_catalog
from tests.support.tables import results
from tests.test_docs import examples


def run_example(project, page, **variables):
    project.write("job.conf", examples(page, "hocon")[0])
    settings = {"dateTimeOptions": {"referenceDateFormat": "yyyy-MM-dd"}}
    return checkmill.run("job.conf", settings, reference_date="2026-01-31", variables=variables)


@on_databases("postgres")
def test_the_table_example_runs(database, project):
    rows = "(1, null, '2026-01-30'), (2, null, '2026-01-31'), (3, 'a', '2026-01-31')"
    database.sql("create table orders (id int, email text, day date)", f"insert into orders values {rows}")
    place = {"DB_URL": database.connection["url"], "DB_SCHEMA": database.connection["schema"]}
    run = run_example(project, "docs/databases.md", DB_PASSWORD=AWKWARD_PASSWORD, **place)
    assert (results(run), [error.row_data["id"] for error in run.errors]) == ({"no_email": 1}, ["2"])


def test_the_iceberg_example_runs(project):
    rows = pa.table({"day": [date(2026, 1, 30), date(2026, 1, 31)]})
    with iceberg_catalog(project.path) as (catalog, connections):
        catalog.create_namespace("sales")
        catalog.create_table("sales.orders", rows.schema).append(rows)
    uri = connections["iceberg"][0]["catalogUri"]
    assert results(run_example(project, "docs/iceberg.md", CATALOG_URI=uri)) == {"rows": 1}
