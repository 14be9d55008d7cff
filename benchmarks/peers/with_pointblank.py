import json
import sys

import pointblank as pb
import polars as pl

NAMES = ("repeats", "no_email", "no_amount", "no_time", "emails", "methods", "countries", "amounts", "items", "shops")

frame = pl.read_parquet(sys.argv[1])
validation = (
    pb.Validate(frame)
    .rows_distinct(columns_subset="id")
    .col_vals_not_null(["email", "amount", "paid_at"])
    .col_vals_regex("email", "^[^@]+@[^@]+$", na_pass=True)
    .col_vals_in_set("method", ["card", "cash", "transfer", "voucher"])
    .col_vals_in_set("country", ["DE", "ES", "FR", "IT", "NL", "PL"])
    .col_vals_between("amount", 0, 500, na_pass=True)
    .col_vals_gt("items", 0)
    .col_vals_expr(pl.col("shop").str.len_chars() == 9)
    .interrogate()
)
answers = dict(zip(NAMES, validation.n_failed().values(), strict=True))
print(json.dumps(answers | {"rows": len(frame), "mean_amount": frame["amount"].mean()}))
