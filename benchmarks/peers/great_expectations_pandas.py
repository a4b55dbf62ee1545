"""Validate flat records with Great Expectations. Usage: great_expectations_pandas.py FILE OUT.parquet"""

import os
import sys

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import great_expectations as gx
import pandas as pd
from great_expectations import expectations

input_path, output_path = sys.argv[1:]
frame = pd.read_json(input_path, lines=True, engine="pyarrow").drop_duplicates()
suite = [
    expectations.ExpectTableColumnsToMatchSet(
        column_set=["event_id", "at", "user", "kind", "amount", "discount", "paid"]
    ),
    expectations.ExpectColumnValuesToBeUnique(column="event_id"),
    expectations.ExpectColumnValueLengthsToBeBetween(column="event_id", max_value=32),
    expectations.ExpectColumnValuesToBeInSet(column="kind", value_set=["view", "cart", "order", "refund"]),
    expectations.ExpectColumnPairValuesAToBeGreaterThanB(
        column_A="amount", column_B="discount", or_equal=True, ignore_row_if="either_value_is_missing"
    ),
    *(expectations.ExpectColumnValuesToBeBetween(column=name, min_value=0) for name in ("user", "amount", "discount")),
    *(expectations.ExpectColumnValuesToNotBeNull(column=name) for name in frame.columns if name != "discount"),
]
asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("events").add_dataframe_asset("events")
batch = asset.add_batch_definition_whole_dataframe("day").get_batch({"dataframe": frame})
if not batch.validate(gx.ExpectationSuite("events", expectations=suite)).success:
    sys.exit("validation failed")
frame.to_parquet(output_path, compression="zstd")
print(len(frame))
