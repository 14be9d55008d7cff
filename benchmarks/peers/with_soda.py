import json
import sys
from pathlib import Path

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

cursor = duckdb.connect().cursor()
cursor.execute("set enable_progress_bar = false")
cursor.read_parquet(sys.argv[1]).create_view("payments")
session = verify_contract_locally(
    data_sources=[DuckDBDataSource.from_existing_cursor(cursor, name="files")],
    contract_file_path=str(Path(__file__).with_name("soda.yml")),
)
(contract,) = session.contract_verification_results
print(json.dumps({each.check.name: each.threshold_value for each in contract.check_results}))
