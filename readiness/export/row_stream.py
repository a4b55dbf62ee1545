"""The kept records of a snapshot as a stream of Arrow tables, from which every export is written.

The *kept* records are the valid ones, without repeats and without ids that have conflicting contents. `ResolvedRecords`
has that status for each record. A day is a partition, and fails if one of its checks fails.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import groupby

import pyarrow as pa

from readiness.common import timestamps
from readiness.common.errors import Refused
from readiness.model.report import Report
from readiness.query.features import FeatureCutoff
from readiness.query.kept_rows import encode_json_lines, encode_rows_as_objects, get_kept_columns, scan_kept_rows
from readiness.query.output_columns import OutputColumns
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot

_MAX_LISTED_DAYS = 5


@dataclass(frozen=True)
class RowStream:
    schema: pa.Schema
    source_tables: Iterator[pa.Table]  # In order of day, none spanning two. The two functions take them.
    convert_rows: Callable[[pa.Table], pa.Table]  # To the column names of `schema`.
    encode_json_lines: Callable[[pa.Table], bytes]

    @property
    def tables(self) -> Iterator[pa.Table]:
        return map(self.convert_rows, self.source_tables)

    def iterate_batches(self) -> Iterator[pa.RecordBatch]:
        for table in self.tables:
            yield from table.cast(self.schema).to_batches()

    def group_by_day(self) -> Iterator[tuple[date, Iterator[pa.Table]]]:
        for day, day_tables in groupby(self.source_tables, lambda table: table["_rd_day"][0].as_py()):
            yield day, map(self.convert_rows, day_tables)


def stream_kept_rows(
    snapshot: Snapshot, resolved: ResolvedRecords, *, history: bool = False, cutoff: FeatureCutoff | None = None
) -> RowStream:
    """Stream the kept rows or, with `history`, every row that was ever kept.

    `resolved` must have been computed with the same `history`. `cutoff` removes the values that became known later
    than a number of milliseconds into the request that a record describes.
    """
    tables, schema_tree = scan_kept_rows(resolved, snapshot.read_part, history=history), snapshot.contract.schema_tree
    if cutoff is None:
        columns, encode_table = get_kept_columns(schema_tree, history=history), partial(encode_json_lines, schema_tree)
    else:
        columns, encode_table = cutoff.columns, partial(_encode_columns, cutoff.columns)
        tables = cutoff.prune_tables(tables)
    return RowStream(
        columns.schema.with_metadata(get_snapshot_metadata(snapshot)), tables, columns.convert_rows, encode_table
    )


def get_snapshot_metadata(snapshot: Snapshot) -> dict[str, str]:
    metadata = {
        "readiness.dataset": snapshot.repository.name,
        "readiness.commit": str(snapshot.commit),
        "readiness.contract": snapshot.contract.sha256,
    }
    if snapshot.as_of_time is not None:
        metadata["readiness.as_of"] = timestamps.format_timestamp(snapshot.as_of_time)
    return metadata


def _encode_columns(columns: OutputColumns, table: pa.Table) -> bytes:
    return b"\n".join([*encode_rows_as_objects(columns.convert_rows(table)), b""])


def require_no_failed_days(report: Report) -> None:
    """Raise Refused, with the failed checks of the first few days, if any day in the report fails."""
    if not (failed_days := report.failed_days):
        return
    lines = [f"{report.dataset} has failed days in this range:"]
    for day in failed_days[:_MAX_LISTED_DAYS]:
        lines.append(f"  {day.day}: {', '.join(check.id for check in day.checks if check.result == 'fail')}")
    if len(failed_days) > _MAX_LISTED_DAYS:
        lines.append(f"  and {len(failed_days) - _MAX_LISTED_DAYS} more")
    lines.append("`readiness report` says why. To take the kept rows anyway, use `allow_failed`.")
    raise Refused("\n".join(lines), parameters=["allow_failed"])
