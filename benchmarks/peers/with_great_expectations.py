import json
import sys

import great_expectations as gx
import great_expectations.expectations as expect
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from rules import rules_for, used_columns

EXPECTATIONS = {
    "unique": lambda columns, _: (
        expect.ExpectCompoundColumnsToBeUnique(column_list=columns)
        if len(columns) > 1
        else expect.ExpectColumnValuesToBeUnique(column=columns[0])
    ),
    "notNull": lambda column, _: expect.ExpectColumnValuesToNotBeNull(column=column),
    "matches": lambda column, regex: expect.ExpectColumnValuesToMatchRegex(column=column, regex=f"^{regex}$"),
    "oneOf": lambda column, values: expect.ExpectColumnValuesToBeInSet(column=column, value_set=values),
    "between": lambda column, ends: expect.ExpectColumnValuesToBeBetween(
        column=column, min_value=ends[0], max_value=ends[1]
    ),
    "length": lambda column, length: expect.ExpectColumnValueLengthsToEqual(column=column, value=length),
    "mean": lambda column, least: expect.ExpectColumnMeanToBeBetween(column=column, min_value=least),
}

rules = rules_for(file := sys.argv[1])
expected = {name: EXPECTATIONS[kind](column, allowed) for name, (kind, column, allowed) in rules.items()}
expected["rows"] = expect.ExpectTableRowCountToBeBetween(min_value=1)
for name, each in expected.items():
    each.meta = {"name": name}
context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = ProgressBarsConfig(globally=False)
whole = context.data_sources.add_pandas("files").add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")
used = used_columns(rules)
frame = (
    pd.read_csv(file, usecols=used, engine="pyarrow") if file.endswith(".csv") else pd.read_parquet(file, columns=used)
)
results = whole.get_batch({"dataframe": frame}).validate(gx.ExpectationSuite("rules", list(expected.values()))).results
answers = {
    each.expectation_config.meta["name"]: float(each.result.get("observed_value", each.result.get("unexpected_count")))
    for each in results
}
print(json.dumps(answers))
