import json
import sys

import pandera.polars as pa
import polars as pl
from rules import rules_for, used_columns

CHECKS = {
    "matches": lambda regex, **keys: pa.Check.str_matches(f"^{regex}$", **keys),
    "oneOf": pa.Check.isin,
    "between": lambda ends, **keys: pa.Check.in_range(*ends, **keys),
    "length": lambda length, **keys: pa.Check.str_length(length, length, **keys),
}

rules = rules_for(file := sys.argv[1])
frame = (pl.read_csv if file.endswith(".csv") else pl.read_parquet)(file, columns=used_columns(rules))
required = {column: name for name, (kind, column, _) in rules.items() if kind == "notNull"}
checks = {
    column: CHECKS[kind](allowed, error=name) for name, (kind, column, allowed) in rules.items() if kind in CHECKS
}
columns = {name: pa.Column(checks=checks.get(name), nullable=name not in required) for name in checks | required}
key, unique = rules["repeats"][1], None
if len(key) == 1:
    columns[key[0]] = pa.Column(unique=True, nullable=True)
else:
    unique = key
answers = {name: frame[column].mean() if kind == "mean" else 0 for name, (kind, column, _) in rules.items()}
try:
    pa.DataFrameSchema(columns, unique=unique).validate(frame, lazy=True)
except pa.errors.SchemaErrors as errors:
    for column, check, rows in errors.failure_cases.group_by("column", "check").len().rows():
        answers["repeats" if "uniqueness" in check else required[column] if check == "not_nullable" else check] = rows
print(json.dumps(answers | {"rows": len(frame)}))
