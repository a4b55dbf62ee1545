"""Join with Feast's DuckDB store, as a baseline. Usage: feast_duckdb.py RECORDS.parquet [ENTITIES.parquet OUT.parquet]

With one argument, it registers the features in the working directory, as `feast apply` does.
"""

import sys

import pandas as pd
import pyarrow.parquet as pq
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Bool, Float64, String

FEATURE_TYPES = {"event_id": String, "kind": String, "amount": Float64, "discount": Float64, "paid": Bool}

records_path, *join_paths = sys.argv[1:]
config = RepoConfig(project="bench", provider="local", registry="registry.db", offline_store="duckdb", repo_path=".")
store = FeatureStore(config=config)
if join_paths:
    entities_path, output_path = join_paths
    rows = store.get_historical_features(
        pd.read_parquet(entities_path),
        [f"events:{name}" for name in FEATURE_TYPES],
        full_feature_names=True,
        filter_by_created_timestamp=True,
    ).to_arrow()
    pq.write_table(rows, output_path, compression="zstd")
    print(len(rows))
else:
    user = Entity(name="user", value_type=ValueType.INT64)
    source = FileSource(
        path=records_path, file_format=ParquetFormat(), timestamp_field="at", created_timestamp_column="available_at"
    )
    schema = [Field(name=name, dtype=dtype) for name, dtype in FEATURE_TYPES.items()]
    store.apply([user, FeatureView(name="events", entities=[user], schema=schema, source=source, online=False)])
