"""A read-only I/O manager, which loads a dataset's tables from the ledger so that Dagster stores no second copy.

The *ledger* is the project's store: a SQL catalog and Parquet files. Each asset is one table, partitioned by day.
`kept_set` has the valid, deduplicated records. A `DatasetBinding` has one dataset's settings and Dagster names.
"""

from datetime import date, timedelta
from typing import cast

import dagster as dg
import pyarrow as pa

from readiness.api.dataset import Dataset
from readiness.common.errors import Refused
from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.redaction import redact_exceptions
from readiness.query.day_table_schemas import TableName, get_table_schema


class LedgerIOManagerDefinition(dg.IOManagerDefinition):
    """Each dataset has one. The job `explain_record` uses them to find the datasets of its definitions."""

    def __init__(self, binding: DatasetBinding) -> None:
        description = f"Loads the tables of {binding.name} from its ledger."
        super().__init__(lambda _: _LedgerIOManager(binding), description=description)
        self.binding = binding


class _LedgerIOManager(dg.IOManager):
    def __init__(self, binding: DatasetBinding) -> None:
        self._binding = binding

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        raise TypeError("this I/O manager is read-only: only an ingest writes to the ledger")

    @redact_exceptions
    def load_input(self, context: dg.InputContext) -> pa.Table | pa.RecordBatchReader:
        """Return a table, or a stream if the input is annotated as `pa.RecordBatchReader`."""
        dataset, table_name = self._binding.open_dataset(), cast(TableName, context.asset_key.path[-1])
        days = sorted(map(date.fromisoformat, context.asset_partition_keys))
        if table_name == "kept_set":
            allow_failed = (context.definition_metadata or {}).get("allow_failed") is True
            reader = _stream_kept_rows(dataset, days, allow_failed)
        else:
            batches = [batch for day in days for batch in _read_day_table(dataset, day, table_name).to_batches()]
            reader = pa.RecordBatchReader.from_batches(get_table_schema(table_name), batches)
        return reader if context.dagster_type.typing_type is pa.RecordBatchReader else reader.read_all()


def _read_day_table(dataset: Dataset, day: date, table_name: TableName) -> pa.Table:
    with dataset.inspector.open_day_tables(day) as tables:
        return tables.read_table(table_name)


def _stream_kept_rows(dataset: Dataset, days: list[date], allow_failed: bool) -> pa.RecordBatchReader:
    try:
        readers = [
            dataset.kept(start=first_day, end=last_day, allow_failed=allow_failed)
            for first_day, last_day in _merge_consecutive_days(days)
        ]
    except Refused as error:
        hint = 'In Dagster, use AssetIn(..., metadata={"allow_failed": True}).'
        raise Refused(f"{error}\n{hint}", parameters=error.parameters) from None
    schema = readers[0].schema if readers else get_table_schema("kept_set", dataset.contract)
    return pa.RecordBatchReader.from_batches(schema, (batch for reader in readers for batch in reader))


def _merge_consecutive_days(sorted_days: list[date]) -> list[tuple[date, date]]:
    """Return the first and last day of each range of consecutive days."""
    ranges: list[tuple[date, date]] = []
    for day in sorted_days:
        is_consecutive = bool(ranges) and ranges[-1][1] + timedelta(days=1) == day
        first_day = ranges.pop()[0] if is_consecutive else day
        ranges.append((first_day, day))
    return ranges
