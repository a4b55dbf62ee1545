"""Typed queries over resolved records: one row for each copy (occurrence) of a record, with its status.

`open_resolution_session` lists the statuses and the columns of the DuckDB view.
A `part` id and an `ordinal` locate a record in a stored rows file.
A read is one attempt to read a source, an index row is one validation of one line, and a finding is one validation
problem. `digest` is a record's content hash, and its availability is the time of its first ingestion.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from readiness.common.timestamps import MAX_TIMESTAMP
from readiness.formats.arrow.text_arrays import get_content
from readiness.model.finding import Finding, decode_findings
from readiness.model.statistics import MAX_EXAMPLES, RowPosition
from readiness.query.resolution import ResolutionInput, open_resolution_session
from readiness.storage.duckdb_session import DuckDBSession, load_query

DayQueryName = Literal["validated_records", "conflict_index", "kept_set"]
_KEPT = "from resolved_records where status = 'kept'"


class CopyGroup(NamedTuple):
    """Copies that are equal in every attribute that a report counts."""

    day: date | None
    status: str
    is_valid: bool
    is_complete: bool
    provenance: str | None
    findings: tuple[Finding, ...]
    is_available: bool
    has_timestamp: bool  # One of its reads has an ingestion time.
    copy_count: int
    first_read_id: int
    example_positions: list[RowPosition]


class ExcludedCopy(NamedTuple):
    position: RowPosition
    id: str | None
    is_conflict: bool
    findings: tuple[Finding, ...]


class DuplicateValues(NamedTuple):
    day: date | None
    record_count: int
    first_read_id: int
    example_ids: dict[RowPosition, str | None]


class NewRecordGroup(NamedTuple):
    """A row of `statistics/count_new_records.sql`."""

    day: date
    part: int
    findings: str | None
    age_bucket: int | None
    record_count: int
    content_hash: int


class TimeBucketCount(NamedTuple):
    event_time: int | None  # Both are rounded down to the bucket size.
    available_at: int | None
    record_count: int
    future_dated_count: int


@contextmanager
def resolve_statuses(resolution_input: ResolutionInput, *, history: bool = False) -> Iterator[ResolvedRecords]:
    """With `history`, the result has instead one row for each interval in which a record was kept."""
    with open_resolution_session(resolution_input, history=history) as session:
        yield ResolvedRecords(session)


class ResolvedRecords:
    def __init__(self, session: DuckDBSession) -> None:
        self._session = session

    # Statistics

    def count_groups(self) -> list[CopyGroup]:
        rows = self._session.fetch_rows(load_query("statistics/count_groups"), {"max_examples": MAX_EXAMPLES})
        groups = []
        for row in rows:
            values = dict(zip(CopyGroup._fields, row, strict=True))
            values["findings"] = decode_findings(values["findings"])
            values["example_positions"] = list(map(_decode_position, values["example_positions"] or ()))
            groups.append(CopyGroup(**values))
        return groups

    def count_conflicting_ids(self) -> tuple[int, dict[date | None, int]]:
        """Return the number of ids with conflicting copies in all, and by day."""
        rows = self._session.fetch_rows(
            """select grouping(day), day, count(distinct id_hash) from resolved_records
               where status = 'conflict' group by rollup (day)"""
        )
        total = next(count for is_total, _, count in rows if is_total)
        return total, {day: count for is_total, day, count in rows if not is_total}

    def count_distinct_ids(self) -> dict[date, int]:
        return dict(self._session.fetch_rows("select day, count(distinct id_hash) from resolved_records group by day"))

    def count_earlier_day_repeats(self) -> dict[date, int]:
        """Return, by day, the number of repeats whose first copy is on an earlier day."""
        sql = """select day, count(*) from (from resolved_records where status = 'repeat')
                 anti join (from resolved_records where status <> 'repeat') using (day, digest) group by day"""
        return dict(self._session.fetch_rows(sql))

    def count_new_records(self, start_times: Mapping[date, int]) -> list[NewRecordGroup]:
        """Count the records of the days in `start_times`, which has the time at which each begins."""
        self._session.connection.register(
            "day_starts", pa.table([[*start_times], [*start_times.values()]], ["day", "start_time"])
        )
        return list(map(NewRecordGroup._make, self._session.fetch_rows(load_query("statistics/count_new_records"))))

    def find_sequential_ids(self, *, by_day: bool) -> set[date | None]:
        """Return the days on which measured ids are a counter. None stands for the whole range."""
        rows = self._session.fetch_rows(load_query("statistics/find_sequential_ids"), {"by_day": by_day})
        return {day for (day,) in rows}

    def count_duplicate_values(self, repeated_values: pa.Table) -> list[DuplicateValues]:
        """Count the kept records whose value an earlier one has. `repeated_values` has `part`, `ordinal`, `value`."""
        self._session.execute("drop table if exists repeated_values")
        self._session.create_table("repeated_values", repeated_values)
        rows = self._session.fetch_rows(load_query("statistics/count_duplicate_values"), {"max_examples": MAX_EXAMPLES})
        return [
            DuplicateValues(
                day, count, first_read_id, {_decode_position(position): text for position, text in examples}
            )
            for day, count, first_read_id, examples in rows
        ]

    def get_ids(self, positions: Collection[RowPosition]) -> dict[RowPosition, str]:
        """Return the id of each copy that has one, by the position of its latest validation."""
        return self._fetch_by_position("id", positions)

    def get_result_positions(self, positions: Collection[RowPosition]) -> dict[RowPosition, RowPosition]:
        """Return, for the copies that `get_ids` returns, the position of the index row that the id comes from."""
        encoded_positions = self._fetch_by_position("result_position", positions)
        return {position: _decode_position(encoded) for position, encoded in encoded_positions.items()}

    def _fetch_by_position(self, column: str, positions: Collection[RowPosition]) -> dict[RowPosition, Any]:
        if not positions:
            return {}
        rows = self._session.fetch_rows(
            f"""select (validated_read << 32) + validated_line as position, {column} from resolved_records
                where id is not null and position in (select unnest(?))""",
            [[(read_id << 32) + line for read_id, line in positions]],
        )
        return {_decode_position(position): value for position, value in rows}

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 of the kept records' digests, sorted and concatenated."""
        sha256 = hashlib.sha256()
        # The first 128 bits give the same order, and a key of fixed width sorts twice as fast.
        for batch in self._session.fetch_batches(f"select digest {_KEPT} order by digest[:16]::uuid"):
            sha256.update(get_content(batch["digest"].cast(pa.large_binary())))
        return sha256.hexdigest()

    def count_by_time(self, bucket_micros: int) -> list[TimeBucketCount]:
        # Unlike `//`, this rounds down for times before 1970 too.
        buckets = ", ".join(
            f"{column} - ({column} % {bucket_micros:d} + {bucket_micros:d}) % {bucket_micros:d}"
            for column in ("event_time", "available_at")
        )
        sql = f"select {buckets}, count(*), count(*) filter (event_time > available_at) {_KEPT} group by 1, 2"
        return list(map(TimeBucketCount._make, self._session.fetch_rows(sql)))

    def compute_lag_seconds(self) -> tuple[float, float, float] | None:
        """Return the median, 95th percentile and maximum of availability minus event time."""
        lag = "(available_at - event_time) / 1e6"
        ((quantiles, maximum),) = self._session.fetch_rows(
            f"select quantile_cont({lag}, [0.5, 0.95]), max({lag}) {_KEPT}"
        )
        return None if maximum is None else (quantiles[0], quantiles[1], maximum)

    # Scans

    def sample_conflicts(self, max_id_count: int, max_copy_count: int) -> pa.Table:
        """Return the first copies of the first conflicting ids, grouped by `id_hash` and in order of arrival."""
        parameters = {"max_id_count": max_id_count, "max_copy_count": max_copy_count}
        return self._session.fetch_table(load_query("statistics/sample_conflicts"), parameters)

    def get_corrected_lines(self) -> dict[int, list[int]]:
        """Return, by read id, the line numbers of the invalid copies in conflict with a later valid copy."""
        return dict(self._session.fetch_rows(load_query("statistics/select_corrected_lines")))

    def scan_kept(self, *, history: bool = False) -> Iterator[pa.RecordBatch]:
        """Yield `part`, `ordinal` and the `_rd_` columns of kept records, by day, read and line. Digests are bytes."""
        history_columns = ", kept_from as _rd_kept_from, kept_until as _rd_kept_until" if history else ""
        return self._session.fetch_batches(
            f"""select part, ordinal, id as _rd_id, digest as _rd_digest, day as _rd_day, read as _rd_read,
                       line as _rd_line, event_time as _rd_event_time, available_at as _rd_available_at,
                       complete as _rd_complete{history_columns}
                {_KEPT} order by day, validated_read, validated_line"""
        )

    def scan_versions(self, status: Literal["kept", "superseded"]) -> Iterator[pa.RecordBatch]:
        """Yield the valid copies with `status` by `part`. `version` is the value of `latest_by`."""
        has_versions = self._session.fetch_value("select exists (from index_rows where version is not null)")
        versions = "select part, ordinal, version from index_rows" + ("" if has_versions else " limit 0")
        return self._session.fetch_batches(
            f"""select part, ordinal, id, digest, day, read, line, event_time, available_at, version
                from resolved_records left join ({versions}) using (part, ordinal)
                where valid and status = ? order by part, ordinal""",
            [status],
        )

    def scan_first_other_copies(self, *, include_superseded: bool) -> Iterator[pa.RecordBatch]:
        """Yield each `id` that was read with a content that is not kept, with that first `read` and `available_at`."""
        return self._session.fetch_batches(
            """select id, min(read) as read, min(ingested_at) as available_at from index_rows
               anti join (from resolved_records where status = 'kept' or valid and status = 'superseded' and not ?)
                   using (digest)
               where id is not null group by id""",
            [include_superseded],
        )

    def scan_kept_intervals(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows of a history by `part`. Without an event time, a record counts as happening when available."""
        return self._session.fetch_batches(
            f"""select part, ordinal, read, line, id, coalesce(event_time, available_at) as event_time, available_at,
                       greatest(event_time, kept_from) as visible_from,
                       coalesce(kept_until, {MAX_TIMESTAMP:d}) as kept_until
                {_KEPT} and kept_from is not null order by part"""
        )

    def scan_new_records(self, parts: Collection[tuple[date, int]]) -> Iterator[pa.RecordBatch]:
        """Yield `_rd_day`, `part` and `ordinal` of the records that `count_new_records` counts in these parts."""
        self._session.connection.register(
            "day_parts", pa.table(list(map(list, zip(*parts, strict=True))), ["day", "part"])
        )
        return self._session.fetch_batches(
            """select day as _rd_day, part, ordinal from resolved_records semi join day_parts using (day, part)
               where valid and status in ('kept', 'superseded') order by part, day, ordinal"""
        )

    def scan_excluded(self) -> Iterator[ExcludedCopy]:
        sql = """select validated_read, validated_line, id, status, findings from resolved_records
                 where status in ('excluded', 'conflict') order by validated_read, validated_line"""
        for batch in self._session.fetch_batches(sql):
            for read_id, line, record_id, status, findings in zip(*batch.to_pydict().values(), strict=True):
                yield ExcludedCopy(
                    RowPosition(read_id, line), record_id, status == "conflict", decode_findings(findings)
                )

    def scan_excluded_records(self) -> Iterator[pa.RecordBatch]:
        """Yield the `id`, `read`, `line` and `event_time` of the excluded copies, with only the first of each id."""
        return self._session.fetch_batches(
            """select id, read, line, event_time from resolved_records where status in ('excluded', 'conflict')
               qualify id_hash is null or row_number() over (partition by id_hash order by read, line) = 1"""
        )

    def get_rejected_lines(self) -> dict[int, list[int]]:
        """Return the line numbers of the invalid copies that no version supersedes, by read id."""
        sql = """select validated_read, list(validated_line) from resolved_records
                 where not valid and status not in ('deleted', 'superseded') group by validated_read"""
        return dict(self._session.fetch_rows(sql))

    def get_available_since(self, timestamp: int) -> pa.Table:
        """Return the `read` and `line` of the copies that became available at or after `timestamp`."""
        return self._session.fetch_table("select read, line from resolved_records where available_at >= ?", [timestamp])

    def count_kept(self) -> int:
        return int(self._session.fetch_value(f"select count(*) {_KEPT}"))

    def get_unchecked_defective_copies(self) -> pa.Table:
        """Return the `read` and `line` of the copies that are not kept, and are incomplete or have no availability."""
        return self._session.fetch_table(
            "select read, line from resolved_records where status <> 'kept' and (not complete or available_at is null)"
        )

    def omit_copies(self, positions: pa.Table) -> None:
        """Leave the copies at these `read` and `line` values out of every later query. Call it at most once."""
        self._session.create_table("omitted_copies", positions)
        self._session.execute(
            """alter view resolved_records rename to all_resolved_records;
               create temp view resolved_records as
               from all_resolved_records anti join omitted_copies using (read, line)"""
        )

    # One day's tables

    def fetch_day_table(self, name: DayQueryName, day: date, limit: int | None = None) -> pa.Table:
        sql = f"from ({load_query(f'day_tables/{name}')}) order by read, line" + (f" limit {limit:d}" if limit else "")
        return self._session.fetch_table(sql, {"day": day})

    def hash_day_table(self, name: DayQueryName, day: date) -> tuple[int, int | None]:
        """Return the row count and an order-independent hash, without fetching the rows."""
        # The outer hash mixes in the last column, which the inner one only XORs.
        sql = f"select count(*), sum(hash(hash(unpack(columns(*))))) from ({load_query(f'day_tables/{name}')})"
        ((row_count, hash_sum),) = self._session.fetch_rows(sql, {"day": day})
        return row_count, hash_sum


def _decode_position(position: int) -> RowPosition:
    """Queries encode a position as `read << 32 | line`, since DuckDB compares one integer faster than a struct."""
    return RowPosition(position >> 32, position & 0xFFFFFFFF)
