"""Report the drift of flat records with Evidently. Usage: evidently_drift.py REFERENCE.parquet DAY.jsonl OUT.json"""

import os
import sys

os.environ["DO_NOT_TRACK"] = "1"  # Evidently's telemetry.

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.presets import DataDriftPreset

DEFINITION = DataDefinition(numerical_columns=["user", "amount", "discount"], categorical_columns=["kind", "paid"])
COLUMNS = DEFINITION.numerical_columns + DEFINITION.categorical_columns

reference_path, day_path, output_path = sys.argv[1:]
reference = pd.read_parquet(reference_path, columns=COLUMNS)
current = pd.read_json(day_path, lines=True, engine="pyarrow")[COLUMNS]
snapshot = Report([DataDriftPreset()]).run(
    Dataset.from_pandas(current, data_definition=DEFINITION), Dataset.from_pandas(reference, data_definition=DEFINITION)
)
snapshot.save_json(output_path)
print(f"{len(snapshot.dict()['metrics'])} metrics of {len(current)} records against {len(reference)}")
