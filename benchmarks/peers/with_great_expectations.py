import json
import sys

import great_expectations as gx
import great_expectations.expectations as expect
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

RULES = {
    "rows": expect.ExpectTableRowCountToBeBetween(min_value=1),
    "mean_amount": expect.ExpectColumnMeanToBeBetween(column="amount", min_value=200),
    "repeats": expect.ExpectColumnValuesToBeUnique(column="id"),
    "no_email": expect.ExpectColumnValuesToNotBeNull(column="email"),
    "no_amount": expect.ExpectColumnValuesToNotBeNull(column="amount"),
    "no_time": expect.ExpectColumnValuesToNotBeNull(column="paid_at"),
    "emails": expect.ExpectColumnValuesToMatchRegex(column="email", regex="^[^@]+@[^@]+$"),
    "methods": expect.ExpectColumnValuesToBeInSet(column="method", value_set=["card", "cash", "transfer", "voucher"]),
    "countries": expect.ExpectColumnValuesToBeInSet(column="country", value_set=["DE", "ES", "FR", "IT", "NL", "PL"]),
    "amounts": expect.ExpectColumnValuesToBeBetween(column="amount", min_value=0, max_value=500),
    "items": expect.ExpectColumnValuesToBeBetween(column="items", min_value=0, strict_min=True),
    "shops": expect.ExpectColumnValueLengthsToEqual(column="shop", value=9),
}

context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = ProgressBarsConfig(globally=False)
whole = (
    context.data_sources.add_pandas("files").add_dataframe_asset("payments").add_batch_definition_whole_dataframe("all")
)
for name, rule in RULES.items():
    rule.meta = {"name": name}
batch = whole.get_batch({"dataframe": pd.read_parquet(sys.argv[1])})
answers = {
    each.expectation_config.meta["name"]: float(each.result.get("observed_value", each.result.get("unexpected_count")))
    for each in batch.validate(gx.ExpectationSuite("payments", list(RULES.values()))).results
}
print(json.dumps(answers))
