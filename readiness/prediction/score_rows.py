"""Write the Parquet file of `score -o`, which has one row for each prediction of the holdout."""

import pyarrow as pa

from readiness.common.output_files import PathLike, write_atomically, write_parquet
from readiness.contract.schema_tree import TIMESTAMP_TYPE
from readiness.model.scores import LOSS_NAMES, ScoreResult
from readiness.storage.duckdb_session import DuckDBSession

_LOSS_COLUMNS = {"mae": "absolute_error", "rmse": "squared_error"}  # A row has no mean and no root.
_TIME_COLUMNS = ("predicted_at", "decision_time", "outcome_time")


def write_score_rows(session: DuckDBSession, result: ScoreResult, path: PathLike) -> None:
    """`session` has the tables of `prediction.predictions` and `prediction.metrics`."""
    losses = ", ".join(f"{name} as {_LOSS_COLUMNS.get(name, name)}" for name in LOSS_NAMES[result.forecast_type])
    # The join and the sort are separate statements, so that each has all the memory.
    session.execute(
        f"""create temp table score_rows as
            select id as _rd_id, read as _rd_read, line as _rd_line,
                coalesce(example_id, if(json_array_length(example_key) = 1, example_key ->> 0, example_key))
                    as record_id,
                model, group_values as "group", event_time as predicted_at, own.prediction, own.level as quantile,
                status, cause, proof, decision_time, outcome_time, own.label, weight, {losses}
            from predictions as own
            left join forecasts on if(status = 'scored', own.forecast_id, null) = forecasts.forecast_id
            where status <> 'outside_holdout'"""
    )
    fields = session.fetch_table("from score_rows limit 0").schema
    schema = pa.schema(
        [field.with_type(TIMESTAMP_TYPE) if field.name in _TIME_COLUMNS else field for field in fields],
        metadata={"readiness.task": result.task, "readiness.commit": str(result.commit)},
    )
    with write_atomically(path) as file:
        write_parquet(file, schema, map(pa.table, session.fetch_batches("from score_rows order by _rd_read, _rd_line")))
