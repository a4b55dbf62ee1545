"""Validate flat records with dataframely, as a baseline. Usage: dataframely_polars.py FILE OUT.parquet"""

import sys

import dataframely as dy
import polars as pl


class Event(dy.Schema):
    event_id = dy.String(primary_key=True, max_length=32)
    at = dy.Datetime(time_zone="UTC", nullable=False)
    user = dy.Int64(min=0, nullable=False)
    kind = dy.Enum(["view", "cart", "order", "refund"], nullable=False)
    amount = dy.Float64(min=0, nullable=False)
    discount = dy.Float64(min=0, nullable=True)
    paid = dy.Bool(nullable=False)

    @dy.rule()
    def discount_within_amount(cls) -> pl.Expr:
        return pl.col("discount") <= pl.col("amount")


input_path, output_path = sys.argv[1:]
# Parsing the timestamps as a column is ten times as fast as parsing them in `read_ndjson`.
string_columns = {"at": pl.String, "kind": pl.String}
events = pl.read_ndjson(input_path, schema=dict(Event.create_empty().schema) | string_columns, ignore_errors=True)
events = events.with_columns(pl.col("at").str.to_datetime("%+", strict=False))
valid_events, _ = Event.filter(events.unique(), cast=True)
valid_events.write_parquet(output_path, compression="zstd")
print(len(valid_events))
