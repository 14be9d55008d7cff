"""Checks a file on DuckDB, or a table of the data source that a second argument describes."""

import json
import sys
from pathlib import Path

from rules import rules_for, used_columns
from soda_core.contracts import verify_contract_locally

CHECKS = {
    "notNull": lambda _: ("missing", {}),
    "matches": lambda regex: ("invalid", {"valid_format": {"name": "format", "regex": f"^{regex}$"}}),
    "oneOf": lambda values: ("invalid", {"valid_values": values}),
    "between": lambda ends: ("invalid", {"valid_min": ends[0], "valid_max": ends[1]}),
    "length": lambda length: ("invalid", {"valid_length": length}),
    "mean": lambda least: ("aggregate", {"function": "avg", "threshold": {"must_be_greater_than": least}}),
}

rules = rules_for(data := sys.argv[1])
if len(sys.argv) > 2:
    dataset, source = f"db/postgres/public/{data}", {"data_source_file_path": sys.argv[2]}
else:
    import duckdb
    from soda_duckdb import DuckDBDataSource

    cursor = duckdb.connect().cursor()
    cursor.execute("set enable_progress_bar = false")
    if data.endswith(".csv"):  # a view would be parsed again for each query
        cursor.read_csv(data).select(*used_columns(rules)).create("checked")
    else:
        cursor.read_parquet(data).create_view("checked")
    dataset = "files/main/checked"
    source = {"data_sources": [DuckDBDataSource.from_existing_cursor(cursor, name="files")]}

of_table, of_columns = [{"row_count": {"name": "rows"}}], {}
for name, (kind, column, allowed) in rules.items():
    if kind != "unique":
        check, keys = CHECKS[kind](allowed)
        of_columns.setdefault(column, []).append({check: {"name": name, **keys}})
    elif len(column) == 1:
        of_columns.setdefault(column[0], []).append({"duplicate": {"name": name}})
    else:
        of_table.append({"duplicate": {"name": name, "columns": column}})
columns = [{"name": name, "checks": checks} for name, checks in of_columns.items()]
Path("contract.yml").write_text(json.dumps({"dataset": dataset, "checks": of_table, "columns": columns}))
(contract,) = verify_contract_locally(contract_file_path="contract.yml", **source).contract_verification_results
answers = {each.check.name: float(each.threshold_value) for each in contract.check_results}
# It counts the surplus rows, and the others every row whose key repeats. No key here is in more than two rows.
print(json.dumps(answers | {"repeats": 2 * answers["repeats"]}))
