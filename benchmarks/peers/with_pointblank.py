import json
import sys

import pointblank as pb
import polars as pl
from rules import rules_for, used_columns

rules = rules_for(file := sys.argv[1])
frame = (pl.read_csv if file.endswith(".csv") else pl.read_parquet)(file, columns=used_columns(rules))
plan = pb.Validate(frame)
steps = {
    "unique": lambda columns, _: plan.rows_distinct(columns_subset=columns),
    "notNull": lambda column, _: plan.col_vals_not_null(column),
    "matches": lambda column, regex: plan.col_vals_regex(column, f"^{regex}$", na_pass=True),
    "oneOf": plan.col_vals_in_set,
    "between": lambda column, ends: plan.col_vals_between(column, *ends, na_pass=True),
    "length": lambda column, length: plan.col_vals_expr(pl.col(column).str.len_chars() == length),
}
counted = {name: steps[kind](column, allowed) for name, (kind, column, allowed) in rules.items() if kind in steps}
answers = dict(zip(counted, plan.interrogate().n_failed().values(), strict=True))
means = {name: frame[column].mean() for name, (kind, column, _) in rules.items() if kind == "mean"}
print(json.dumps(answers | means | {"rows": len(frame)}))
