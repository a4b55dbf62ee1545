"""The rows and content hashes of the six tables that show one day in Dagster.

A snapshot is a view of the stored data at one commit. A read is one attempt to read a source, which the tables call a
`store`. A copy is one occurrence of a record in a source. A record is kept if it is valid and no other content has its
id. Its availability is the time of its first ingestion.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from readiness.model.finding import decode_findings
from readiness.model.read import Read
from readiness.model.report import Report
from readiness.query.day_table_schemas import FINDINGS_TYPE, TableName, get_table_schema
from readiness.query.kept_rows import get_kept_schema
from readiness.query.output_columns import OutputColumns
from readiness.query.resolved_records import ResolvedRecords, resolve_statuses
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.reporting.advice import Advisor
from readiness.storage.audit_log import AuditEntry

# Consecutive reads of a source are one row of `raw_reads` if these attributes are equal.
_get_read_result = attrgetter(
    "source_id",
    "source_name",
    "state",
    "sha256",
    "source_generation_id",
    "damaged_line_count",
    "contract_sha256",
    "idempotency_key",
)


class TableSummary(NamedTuple):
    row_count: int
    content_hash: str


@dataclass(frozen=True)
class DayTables:
    """The tables of a one-day snapshot.

    `kept_set` can be summarized and previewed here. Its rows come from `Dataset.kept`, which refuses a failed day.
    """

    snapshot: Snapshot
    report: Report
    _resolved: ResolvedRecords  # With the copies of other days that share an id with this day's.

    @property
    def day(self) -> date:
        return self.snapshot.days[0]

    def read_table(self, name: TableName) -> pa.Table:
        """Return the rows of any table but `kept_set`."""
        match name:
            case "raw_reads":
                return pa.Table.from_pylist(self._list_reads(), get_table_schema(name))
            case "parsed_stores":
                return pa.Table.from_pylist(self._list_sources(), get_table_schema(name))
            case "readiness_report":
                rows = [{"check": check.id, "result": check.result, "seen": check.seen} for check in self.report.checks]
                return pa.Table.from_pylist(rows, get_table_schema(name))
        table = self._resolved.fetch_day_table(name, self.day)
        if name == "validated_records":
            table = table.drop_columns("findings").append_column("findings", _decode_findings_column(table["findings"]))
        return table.cast(get_table_schema(name))

    def summarize_table(self, name: TableName) -> TableSummary:
        """Count and hash the rows. A table that grows with the record count is hashed in DuckDB, and not loaded."""
        if name not in ("validated_records", "conflict_index", "kept_set"):
            rows = self.read_table(name).to_pylist()
            return TableSummary(len(rows), _hash_json(rows))
        row_count, row_hash = self._resolved.hash_day_table(name, self.day)
        columns = self._describe_record_columns() if name == "kept_set" else None
        return TableSummary(row_count, _hash_json([row_count, row_hash, columns]))

    def read_kept_preview(self, limit: int) -> pa.Table:
        """Return the id, position and availability of the first kept records."""
        table = self._resolved.fetch_day_table("kept_set", self.day, limit).select(
            ["id", "read", "line", "available_at"]
        )
        table = table.rename_columns([f"_rd_{name}" for name in table.column_names])
        kept_schema = get_kept_schema(self.snapshot.contract.schema_tree)
        return table.cast(pa.schema(map(kept_schema.field, table.column_names)))

    def read_latest_audit_entry(self) -> AuditEntry:
        """Return the entry of the day's latest read, or an empty one if the day has no read."""
        commits = [read.commit for read in self.snapshot.reads_by_day[self.day][-1:]]
        return next(iter(self.snapshot.catalog.read_audit_entries(commits)), {})

    def _describe_record_columns(self) -> list[object]:
        """The MAJOR version is included after a migration, which can change a column's values and not its type."""
        contract = self.snapshot.contract
        has_migration = any(other.spec.migration for other, _ in self.snapshot.catalog.contracts.values())
        major_version = (contract.spec.version or "").partition(".")[0]
        columns = [f"{field.name} {field.type}" for field in OutputColumns(contract.schema_tree).schema]
        return [columns, has_migration and major_version]

    @cached_property
    def _first_equal_reads(self) -> dict[int, Read]:
        """By read id, the first of the consecutive reads with the same result. An unchanged source adds no row."""
        reads = sorted(self.snapshot.reads_by_day[self.day], key=attrgetter("source_id", "id"))
        groups = [list(group) for _, group in groupby(reads, _get_read_result)]
        return {read.id: group[0] for group in groups for read in group}

    def _list_reads(self) -> list[dict[str, Any]]:
        first_reads, withdrawn_ids = self._first_equal_reads, self.snapshot.withdrawn_read_ids
        withdrawn_first_ids = {first_reads[read_id].id for read_id in withdrawn_ids & first_reads.keys()}
        return [
            {
                "read": read.id,
                "store": read.source_name,
                "state": read.state,
                "change": read.change,
                "start_byte": read.start_byte,
                "end_byte": read.end_byte,
                "sha256": read.sha256,
                "ingested_at": read.ingested_at,
                "provenance": read.provenance,
                "supplied": read.is_supplied,
                "withdrawn": read.id in withdrawn_first_ids,
                "commit": read.commit,
            }
            for read_id, read in sorted(first_reads.items())
            if read_id == read.id
        ]

    def _list_sources(self) -> list[dict[str, Any]]:
        (state,) = self.snapshot.get_day_states()
        advisor = Advisor(self.report)
        hints = {
            source.read: ". ".join(filter(None, [source.hint, advisor.get_source_advice(source).text])) or None
            for source in self.report.stores
        }
        return [
            {
                "store": read.source_name,
                "read": self._first_equal_reads[read.id].id,
                "state": read.state,
                "lines_opened": read.parsed_line_count,
                "lines_damaged": read.own_damaged_line_count,
                "awaits_decision": read.id in state.undecided_read_ids,
                "hint": hints.get(read.id, read.display_hint),
            }
            for read in sorted(state.reads, key=attrgetter("source_name", "id"))
        ]


@contextmanager
def open_day_tables(snapshot: Snapshot, report: Report | None = None) -> Iterator[DayTables]:
    """Yield the tables of a one-day snapshot. `report` is reused if it is of the snapshot's commit."""
    if not report or report.commit != snapshot.commit:
        report = build_snapshot_report(snapshot)
    with resolve_statuses(replace(snapshot.resolution_input, day_range=None)) as resolved:
        yield DayTables(snapshot, report, resolved)


def _decode_findings_column(encoded: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct_values = encoded.unique()
    findings = [[finding._asdict() for finding in decode_findings(text)] for text in distinct_values.to_pylist()]
    return pa.array(findings, FINDINGS_TYPE).take(pc.index_in(encoded, distinct_values))


def _hash_json(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
