"""Find kept records that share a value in a field that must be unique, such as a checksum.

Check plugins declare those fields, each with the finding (validation problem) to report. A record is kept if it is
valid and no other content has its id.
"""

from collections.abc import Collection, Iterable
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from readiness.checks.extension import get_check_extensions
from readiness.common.output_files import concatenate_tables
from readiness.contract import Contract
from readiness.model.finding import Finding
from readiness.model.statistics import RangeStatistics
from readiness.query.resolved_records import ResolvedRecords
from readiness.storage.duckdb_session import open_session

# Parquet files of valid records, each with its part id. A part id and an ordinal locate one stored row.
RowFiles = Iterable[tuple[int, Path | pa.BufferReader]]
# A query costs as much as reading some thousands of values, so small files share one.
QUERY_INPUT_BYTES = 16 << 20


def get_unique_fields(contract: Contract) -> dict[str, Finding]:
    return {
        field_name: finding
        for extension in get_check_extensions()
        for field_name, finding in extension.get_unique_fields(contract).items()
    }


def find_repeated_values(field_name: str, row_files: RowFiles) -> pa.Table:
    """Return the `part`, `ordinal` and `value` of each stored row whose value another row has too."""
    tables = (_add_part_column(read_field_values(field_name, file), part) for part, file in row_files)
    with open_session() as session:
        session.execute("create temp table field_values (part bigint, ordinal bigint, value text)")
        for values in concatenate_tables(tables, QUERY_INPUT_BYTES):
            session.insert_rows("field_values", values)
        return session.fetch_table(
            """from field_values
               where hash(value) in (select hash(value) from field_values group by 1 having count(*) > 1)"""
        )


def add_duplicate_findings(
    statistics: RangeStatistics,
    resolved: ResolvedRecords,
    repeated_values: pa.Table,
    finding: Finding,
    days: Collection[date | None],
) -> None:
    """Add `finding` for each kept record of `days` that was read after another record with its value."""
    for duplicates in resolved.count_duplicate_values(repeated_values) if repeated_values else ():
        if duplicates.day in days:
            statistics.example_ids |= {
                position: record_id for position, record_id in duplicates.example_ids.items() if record_id is not None
            }
            statistics.add_finding(
                duplicates.day, finding, duplicates.record_count, duplicates.first_read_id, duplicates.example_ids
            )


def read_field_values(field_name: str, file: Path | pa.BufferReader) -> pa.Table:
    """Return the `ordinal` and, as text, the `value` of each row that has one."""
    parquet_file = pq.ParquetFile(file, pre_buffer=False)
    if field_name not in parquet_file.schema_arrow.names:
        return pa.table({"ordinal": pa.array([], pa.int64()), "value": pa.array([], pa.string())})
    rows = parquet_file.read(["_rd_ordinal", field_name], use_threads=False).drop_null()
    return pa.table({"ordinal": rows["_rd_ordinal"], "value": rows[field_name].cast(pa.string())})


def _add_part_column(values: pa.Table, part: int) -> pa.Table:
    return values.add_column(0, "part", pa.repeat(pa.scalar(part, pa.int64()), len(values)))
