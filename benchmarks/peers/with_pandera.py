import json
import sys

import pandera.polars as pa
import polars as pl

RULES = {
    "emails": ("email", pa.Check.str_matches("^[^@]+@[^@]+$", error="emails")),
    "methods": ("method", pa.Check.isin(["card", "cash", "transfer", "voucher"], error="methods")),
    "countries": ("country", pa.Check.isin(["DE", "ES", "FR", "IT", "NL", "PL"], error="countries")),
    "amounts": ("amount", pa.Check.in_range(0, 500, error="amounts")),
    "items": ("items", pa.Check.gt(0, error="items")),
    "shops": ("shop", pa.Check.str_length(9, 9, error="shops")),
}
REQUIRED = {"email": "no_email", "amount": "no_amount", "paid_at": "no_time"}

columns = {name: pa.Column(checks=check, nullable=name not in REQUIRED) for name, check in RULES.values()}
columns |= {"id": pa.Column(unique=True, nullable=True), "paid_at": pa.Column()}
frame = pl.read_parquet(sys.argv[1])
answers = dict.fromkeys([*RULES, *REQUIRED.values(), "repeats"], 0)
try:
    pa.DataFrameSchema(columns).validate(frame, lazy=True)
except pa.errors.SchemaErrors as errors:
    for column, check, rows in errors.failure_cases.group_by("column", "check").len().rows():
        answers[{"not_nullable": REQUIRED.get(column), "field_uniqueness": "repeats"}.get(check, check)] = rows
print(json.dumps(answers | {"rows": len(frame), "mean_amount": frame["amount"].mean()}))
