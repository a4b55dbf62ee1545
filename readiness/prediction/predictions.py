"""Build the DuckDB table `predictions`, which has each prediction of a task with its example and its status.

An *example* is one record of the task's dataset. An *example key* is the parts of its id as a JSON list, with each time
as microseconds, so that a prediction need not spell a time as its example does. The inputs of the table are:

- `kept_predictions`: the valid and deduplicated records, with `example_key`, `model`, `group_values` (a JSON list of
  the `by` values), `prediction`, the quantile `level`, and `forecast_id`, which the quantiles of one forecast share.
- `excluded_predictions`: one row for each id that is invalid or in conflict, and for each such record without an id.
- `example_keys`: the key and `example_id` of every record that the task's dataset has. `record_state` is `holdout`,
  `outside_holdout`, or `excluded` if the record is invalid, in conflict or without a decision time.
- `own_reads`: the reads of predictions that the ledger timed itself, with `ingested_at`.
"""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa

from readiness.common import timestamps
from readiness.common.timestamps import MAX_TIMESTAMP, MICROSECOND
from readiness.config.task_settings import PredictionSettings
from readiness.model.report import Report
from readiness.model.scores import ForecastType
from readiness.prediction import kept_records
from readiness.prediction.examples import Examples
from readiness.prediction.kept_records import ColumnReader, load_kept_records
from readiness.prediction.task_view import TaskView
from readiness.query.snapshot import Snapshot
from readiness.storage.duckdb_session import DuckDBSession, load_query

_MEMORY_LIMIT_BYTES = 400_000_000  # Several joins or sorts run at once, and each needs a minimum in order to spill.
_RECORD_STATES = """select id, if(decision_time is null, 'excluded', 'outside_holdout') as record_state
    from current_records anti join (from examples where is_holdout) using (id)
    union all select id, 'holdout' from examples where is_holdout
    union all select id, 'excluded' from excluded_examples"""


class PredictionColumns:
    """The column readers of a task's predictions. Creating it raises SettingsError for a key that does not bind."""

    def __init__(self, view: TaskView, settings: PredictionSettings) -> None:
        self.settings, self._view, self._contract = settings, view, view.contracts[settings.dataset]
        self.readers: dict[str, ColumnReader] = {}
        self.forecast_type: ForecastType = "quantile" if settings.quantile else "value"
        if settings.probability:
            self.forecast_type = "probability"
        with view.locate_errors("predictions", "dataset"):
            if not self._contract.spec.event_time:
                raise ValueError(
                    f"the contract `{self._contract.name}` has no `event_time`, which is when a prediction was made"
                )
        for name, key in (("prediction", "probability"), ("prediction", "value"), ("level", "quantile")):
            if path := getattr(settings, key):
                with view.locate_errors("predictions", key):
                    self.readers[name] = kept_records.make_number_reader(self._contract, path)
        if settings.model:
            with view.locate_errors("predictions", "model"):
                self.readers["model"] = kept_records.make_text_reader(self._contract, settings.model)
        for index, path in enumerate(settings.by):
            with view.locate_errors("predictions", "by"):
                is_typed = kept_records.parse_scalar_path(self._contract, path)[1] in ("integer", "number", "boolean")
            make_reader = kept_records.make_field_reader if is_typed else kept_records.make_text_reader
            self.readers[f"group_{index}"] = make_reader(self._contract, path)
        with view.locate_errors("predictions", "record_id"):
            self._bind_record_id()

    def _bind_record_id(self) -> None:
        """Add a reader for each path of `record_id`, which has the parts of the examples' id or its `_rd_id` text."""
        example_contract, paths = self._view.contracts[self._view.settings.dataset], self.settings.record_id
        id_paths = example_contract.id_paths
        if not id_paths:
            raise ValueError(f"the contract `{example_contract.name}` has no `id` that a prediction could name")
        if len(paths) not in (1, len(id_paths)):
            raise ValueError(
                f"give one path for each part of the examples' id: {', '.join(example_contract.spec.id)}; "
                "or one path that holds their `_rd_id`"
            )
        self._is_time_part = [example_contract.schema_tree.get_node(path).kind == "time" for path in id_paths]
        if len(paths) < len(id_paths):
            self.readers["id_0"] = kept_records.make_text_reader(self._contract, paths[0])
            is_id_text = f"try(json_array_length(id_0)) = {len(id_paths)}"
            self._key_sql = f"case when {is_id_text} then {self.format_key_sql('id_0')} end"
            return
        for index, path in enumerate(paths):
            self._is_time_part[index] |= kept_records.parse_scalar_path(self._contract, path)[1] == "time"
            make_reader = kept_records.make_time_reader if self._is_time_part[index] else kept_records.make_text_reader
            self.readers[f"id_{index}"] = make_reader(self._contract, path)
        parts = f"[{', '.join(f'id_{index}::text' for index in range(len(paths)))}]"
        self._key_sql = f"case when list_count({parts}) = {len(paths)} then to_json({parts})::text end"

    def format_key_sql(self, id_column: str) -> str:
        """Return the SQL for the example key, given a column of `_rd_id` texts."""
        parts = []
        for index, is_time in enumerate(self._is_time_part):
            part = id_column if len(self._is_time_part) == 1 else f"({id_column} ->> {index})"
            parts.append(f"epoch_us(try_cast({part} as timestamptz))::text" if is_time else part)
        return f"to_json([{', '.join(parts)}])::text"

    def build_query(self) -> str:
        """Return the query for `kept_predictions`, from the table `prediction_records` of the readers' columns."""
        group_columns = ", ".join(f"group_{index}" for index in range(len(self.settings.by)))
        return f"""select id, read, line, event_time, prediction,
                {"level" if "level" in self.readers else "null::double"} as level,
                {"model" if "model" in self.readers else "null::text"} as model,
                json_array({group_columns})::text as group_values, {self._key_sql} as example_key,
                md5_number(json_array(example_key, model, group_values, event_time)) as forecast_id
            from prediction_records"""


def create_predictions_table(examples: Examples, columns: PredictionColumns) -> Report:
    """Create `predictions` in the session of `examples`, and return the report of the predictions' dataset."""
    session, view, task = examples.session, examples.view, examples.view.settings
    with view.open_snapshot(columns.settings.dataset) as snapshot:
        report = load_kept_records(session, "prediction_records", snapshot, columns.readers)
        _load_read_times_and_exclusions(session, snapshot, report)
    record_states = _RECORD_STATES
    with view.open_snapshot(task.dataset) as snapshot:
        read_until, zone_name = _get_read_horizon(snapshot), snapshot.settings.timezone
        if view.first_day or view.last_day:  # The outcomes of the other days are not missing.
            load_kept_records(session, "all_records", snapshot, {})
            record_states += (
                " union all select id, 'outside_holdout' from all_records anti join current_records using (id)"
            )
        session.execute("set timezone = ?", [snapshot.contract.spec.zone or "UTC"])
    session.raise_memory_limit(_MEMORY_LIMIT_BYTES)
    session.execute(f"create temp table kept_predictions as {columns.build_query()}; drop table prediction_records")
    session.execute(
        f"""create temp table example_keys as
            select {columns.format_key_sql("id")} as example_key, id as example_id, record_state from ({record_states})
            qualify row_number() over (
                partition by example_key order by record_state <> 'holdout', record_state desc, id
            ) = 1"""
    )
    session.execute(
        f"create temp table predictions as {load_query('scoring/classify_predictions')}",
        {
            "forecast_type": columns.forecast_type,
            "tolerance": task.decision_time and task.decision_time.tolerance // MICROSECOND,
            "longer_than": task.duration.longer_than // MICROSECOND if task.duration else 0,
            "read_until": read_until,
            "holdout_start": view.holdout_start,
            "first_day": view.first_day or date.min,
            "last_day": view.last_day or date.max,
            "zone": zone_name,
        },
    )
    return report


def _load_read_times_and_exclusions(session: DuckDBSession, snapshot: Snapshot, report: Report) -> None:
    reads = [read for read in snapshot.resolution_input.reads if not read.is_supplied]
    read_columns = {"read": [read.id for read in reads], "ingested_at": [read.ingested_at for read in reads]}
    session.create_table("own_reads", pa.table(read_columns, pa.schema(dict.fromkeys(read_columns, pa.int64()))))
    session.execute("create table excluded_predictions (id text, read bigint, line bigint, event_time bigint)")
    if report.counts.excluded:
        with snapshot.resolve_statuses() as resolved:
            for batch in resolved.scan_excluded_records():
                session.insert_rows("excluded_predictions", pa.table(batch))


def _get_read_horizon(snapshot: Snapshot) -> int:
    """Return the start of the latest read or, if today has no usable read yet, at most the start of today."""
    reads = [read for day_reads in snapshot.reads_by_day.values() for read in day_reads]
    horizon = max((read.start_time for read in reads), default=-MAX_TIMESTAMP)
    today = snapshot.settings.get_day(snapshot.current_time)
    if today in snapshot.days and not any(read.is_usable and read.day == today for read in reads):
        return min(horizon, timestamps.get_day_end(today - timedelta(days=1), ZoneInfo(snapshot.settings.timezone)))
    return horizon
