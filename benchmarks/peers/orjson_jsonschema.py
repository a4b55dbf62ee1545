"""Validate records with orjson and jsonschema-rs on every core, as a baseline for schemas that allow unlisted keys.

Usage: orjson_jsonschema.py SCHEMA.json ID_KEY[/KEY...] FILE OUT.parquet

The scalars that the schema lists become columns, and the raw line is stored too, so that unlisted keys are not lost.
"""

import gc
import hashlib
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jsonschema_rs
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def get_arrow_type(schema: dict) -> pa.DataType | None:
    if "properties" in schema:
        fields = {name: get_arrow_type(subschema) for name, subschema in schema["properties"].items()}
        return pa.struct({name: field_type for name, field_type in fields.items() if field_type})
    return {"string": pa.string(), "integer": pa.int64()}.get(schema.get("type", "string"))


SCHEMA = orjson.loads(Path(sys.argv[1]).read_bytes())
VALIDATOR = jsonschema_rs.validator_for(SCHEMA, validate_formats=True)
ROW_TYPE = get_arrow_type(SCHEMA)


def validate_lines(lines: list[bytes]) -> pa.RecordBatch:
    gc.disable()
    records, valid_lines = [], []
    for line in lines:
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            continue
        if VALIDATOR.is_valid(record):
            records.append(record)
            valid_lines.append(line)
    rows = pa.array(records, ROW_TYPE)
    batch = pa.RecordBatch.from_struct_array(rows).append_column("json", pa.array(valid_lines, pa.large_string()))
    batch = batch.append_column("key", pc.struct_field(rows, sys.argv[2].split("/")))
    return batch.append_column(
        "digest", pa.array([hashlib.sha256(line).digest() for line in valid_lines], pa.binary(32))
    )


def main(input_path: str, output_path: str) -> None:
    with Path(input_path).open("rb") as file, ProcessPoolExecutor() as pool:
        table = pa.Table.from_batches(pool.map(validate_lines, iter(lambda: file.readlines(2_000_000), [])))
    id_rows = table.select(["key", "digest"]).append_column("row", pa.arange(0, len(table)))
    id_groups = id_rows.group_by("key").aggregate([("digest", "count_distinct"), ("row", "min")])
    # Keep the first row of each id whose rows are all identical.
    kept_rows = table.take(id_groups.filter(pc.field("digest_count_distinct") == 1)["row_min"])
    pq.write_table(kept_rows.drop_columns(["key", "digest"]), output_path, compression="zstd")
    print(len(kept_rows))


if __name__ == "__main__":
    main(*sys.argv[3:])
