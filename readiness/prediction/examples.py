"""Build the DuckDB table of a task's examples, which `assess` and `score` query.

An *example* is one kept (valid and deduplicated) record of the task's dataset. The *holdout* has those of the view
whose decision time is from `holdout_from` on. *Train* has the earlier ones, as the snapshot of that time shows them.

The table `examples` has one row for each. Times and durations are BIGINT microseconds.

- `row_index`: unique. `id`, `day`, `read`, `event_time`, `available_at`: as the `_rd_` columns of an export.
- `digest`: the 32 bytes of the record's hash. `is_holdout`, `decision_time`.
- `state`: `settled`; `ended`, before the decision; `pending`; `censored`, if it was recorded while it was running and
  below `longer_than`; or `invalid`, if its outcome cannot be computed. `is_running` is false for `ended` only.
- `label`: a double, 0 or 1 for a boolean. Null unless it is `settled`.
- `outcome_time`: when the outcome was decided, or the example was censored. `outcome_read` is the id of the read that
  brought the outcome, and `outcome_available_at` its time. They are null if it is `pending` or `invalid`.
- `duration`, `ended`: for a task with `duration`. Otherwise null and true.
- `group_key`: the value of `group` as text. `content_hash`: of the record without its id and times.

`excluded_examples` has each `id` that is invalid or in conflict. `example_records` has, by `row_index`, the
columns that `ExampleColumns` reads, and `earlier_features` the result of the query of that name.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from readiness.common.timestamps import MAX_TIMESTAMP, MICROSECOND
from readiness.config.task_settings import MICROS_BY_UNIT, TaskSettings
from readiness.model.assessment import OmittedCounts
from readiness.model.report import Report
from readiness.prediction import earlier_copies
from readiness.prediction.event_coverage import build_coverage_table
from readiness.prediction.example_columns import ExampleColumns
from readiness.prediction.kept_records import create_record_table
from readiness.prediction.task_view import TaskView
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import build_snapshot_report
from readiness.storage.duckdb_session import DuckDBSession, load_query, open_session

_COUNT_LATE = """select count(*) from current_records as record anti join train_records as known
    on coalesce(record.id, record.read || ':' || record.line) = coalesce(known.id, known.read || ':' || known.line)
        and known.decision_time is not null
    where record.decision_time < ?"""


@dataclass(frozen=True)
class Examples:
    view: TaskView
    columns: ExampleColumns
    session: DuckDBSession
    report: Report  # Of the task's dataset, in the view.
    event_report: Report | None  # Of the `label_event` dataset.
    omitted: OmittedCounts


@contextmanager
def open_examples(
    view: TaskView, *, with_own_features: bool = False, with_unusable_copies: bool = False
) -> Iterator[Examples]:
    """Yield a session with the tables.

    Args:
        with_own_features: Add the struct `own_features` to `example_records`.
        with_unusable_copies: Date `outcome_read` and `outcome_available_at` by a record's rejected copies too.
    """
    with open_session() as session:
        yield _ExampleLoader(
            session, view, with_own_features=with_own_features, with_unusable_copies=with_unusable_copies
        ).load_examples()


class _ExampleLoader:
    def __init__(
        self, session: DuckDBSession, view: TaskView, *, with_own_features: bool, with_unusable_copies: bool
    ) -> None:
        self._session, self._view, self._columns = session, view, ExampleColumns(view)
        self._loads_unusable_copies = with_unusable_copies and not view.settings.label_event
        self._readers = dict(self._columns.readers)
        if with_own_features and self._columns.feature_cutoff:
            self._readers["own_features"] = self._columns.read_own_features
        self._outcomes_query, self._outcome_parameters = _get_outcomes_query(view.settings)

    def load_examples(self) -> Examples:
        session, view = self._session, self._view
        boundary = -MAX_TIMESTAMP if view.holdout_start is None else view.holdout_start
        records_query = f"select * from current_records where decision_time >= {boundary:d}"
        report, event_report = self._load_holdout(records_query)
        late_count = 0
        if view.holdout_start is not None:
            train_query = f"select * from train_records where decision_time < {boundary:d}"
            self._load_train(train_query, min(boundary, view.current_time))
            records_query += f" union all {train_query}"
            late_count = session.fetch_value(_COUNT_LATE, [boundary])
        session.execute(f"create view example_records as {records_query}")
        omitted = OmittedCounts(
            late=late_count,
            no_decision_time=session.fetch_value("select count(*) from current_records where decision_time is null"),
            excluded=report.counts.excluded,
            deleted=report.counts.deleted,
        )
        return Examples(view, self._columns, session, report, event_report, omitted)

    def _load_holdout(self, records_query: str) -> tuple[Report, Report | None]:
        """Create `examples`, and return the reports of the examples and of the events."""
        session, view = self._session, self._view
        with view.open_example_snapshot() as snapshot, snapshot.resolve_statuses() as resolved:
            self._load_records("current_records", snapshot, resolved, 0)
            if self._loads_unusable_copies:
                earlier_copies.load_first_copies(session, resolved, include_superseded=not view.has_versions)
            session.execute("create table excluded_examples (id text)")
            for batch in resolved.scan_excluded_records():
                session.insert_rows("excluded_examples", pa.table(batch.select(["id"])))
            report = build_snapshot_report(snapshot, resolved)
        event_report = self._load_events(None)
        self._add_side(records_query, None)
        if self._loads_unusable_copies:
            earlier_copies.backdate_outcomes(session)
        if not event_report and view.has_versions:
            earlier_copies.backdate_version_outcomes(session, self._outcomes_query, self._outcome_parameters)
        return report, event_report

    def _load_train(self, records_query: str, cutoff_time: int) -> None:
        first_row_index = self._session.fetch_value("select coalesce(max(row_index) + 1, 0) from current_records")
        with self._view.open_example_snapshot(cutoff_time) as snapshot, snapshot.resolve_statuses() as resolved:
            self._load_records("train_records", snapshot, resolved, first_row_index)
        self._load_events(cutoff_time)
        self._add_side(records_query, cutoff_time)

    def _load_records(self, table_name: str, snapshot: Snapshot, resolved: ResolvedRecords, first_index: int) -> None:
        session, readers = self._session, self._readers
        create_record_table(session, table_name, snapshot, resolved.scan_versions("kept"), readers, first_index)
        if self._view.has_versions:
            create_record_table(session, "superseded_records", snapshot, resolved.scan_versions("superseded"), readers)
            outside_range = "decision_time < ? or decision_time >= ?"
            session.execute(f"delete from {table_name} where {outside_range}", self._view.decision_range)

    def _load_events(self, cutoff_time: int | None) -> Report | None:
        """Create or replace `event_records` and `covered_periods` for a `label_event`, and return their report."""
        if not (event := self._view.settings.label_event):
            return None
        session, readers = self._session, self._columns.event_readers
        with self._view.open_snapshot(event.dataset, cutoff_time) as snapshot, snapshot.resolve_statuses() as resolved:
            create_record_table(session, "event_records", snapshot, resolved.scan_versions("kept"), readers)
            earlier_copies.load_first_copies(session, resolved, include_superseded=True)
            earlier_copies.backdate_events(session)
            report = build_snapshot_report(snapshot, resolved)
            first_event_time = session.fetch_value("select min(event_time) from event_records")
            session.execute("drop table if exists covered_periods")
            session.create_table("covered_periods", build_coverage_table(snapshot, report, first_event_time))
        return report

    def _add_side(self, records_query: str, cutoff_time: int | None) -> None:
        """Create `examples` and `earlier_features` from the holdout or, with a `cutoff_time`, add train to them."""
        is_holdout = cutoff_time is None
        statement = "create table {} as" if is_holdout else "insert into {}"
        side = {"is_holdout": is_holdout, "cutoff_time": MAX_TIMESTAMP if cutoff_time is None else cutoff_time}
        self._session.execute(
            f"""{statement.format("examples")}
                with side_records as ({records_query}), side_outcomes as ({self._outcomes_query})
                from ({load_query("assessment/select_examples")})""",
            self._outcome_parameters | side,
        )
        if self._view.has_versions and "own_features" in self._readers:
            self._session.execute(
                f"""{statement.format("earlier_features")}
                    with side_records as ({records_query}) from ({load_query("assessment/earlier_features")})""",
                {"has_time_versions": self._view.contracts[self._view.settings.dataset].has_time_versions},
            )


def _get_outcomes_query(task: TaskSettings) -> tuple[str, dict[str, int]]:
    """Return the query that derives the task's outcomes, and its parameters."""
    if duration := task.duration:
        parameters = {"unit_micros": MICROS_BY_UNIT[duration.unit], "longer_than": duration.longer_than // MICROSECOND}
        return load_query("assessment/duration_outcomes"), parameters
    if event := task.label_event:
        return load_query("assessment/event_outcomes"), {"within": event.within // MICROSECOND}
    return load_query("assessment/label_outcomes"), {}
