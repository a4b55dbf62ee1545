"""Estimate metrics with percentile intervals from a seeded bootstrap over days.

Rows of one day are not independent, so whole days are resampled. A *series* is a set of rows that is estimated apart.
Every metric is a function of sums, so the rows are reduced to one row of sums for each series and day, and the cost of
resampling does not depend on their number.
"""

from collections.abc import Mapping
from itertools import batched
from random import Random
from typing import NamedTuple

import pyarrow as pa

from readiness.model.scores import CONFIDENCE_LEVEL, REPLICATE_COUNT, SEED, Interval
from readiness.storage.duckdb_session import DuckDBSession, load_query

_SERIES_PER_QUERY = 100  # DuckDB cannot spill the input of a quantile.
_DAYS_PER_INSERT = 1000


class MetricFormulas(NamedTuple):
    sums: Mapping[str, str]  # By NAME, an expression over one row. Its sum is the column `sum_NAME`.
    metrics: Mapping[str, str]  # By name, an expression over those columns.


class Estimates(NamedTuple):
    values: dict[str, float | None]  # By metric. None if it is undefined.
    intervals: dict[str, Interval]  # Empty for a series of one day.


def estimate_metrics(session: DuckDBSession, rows_query: str, formulas: MetricFormulas) -> dict[int, Estimates]:
    """Return the estimates by series id. `rows_query` has `series_id`, `day` and the inputs of `formulas.sums`."""
    sums = ", ".join(f"fsum({expression}) as sum_{name}" for name, expression in formulas.sums.items())
    session.execute(
        f"""create or replace temp table daily_sums as
            select series_id, row_number() over (partition by series_id order by day) - 1 as day_index,
                   count(*) over (partition by series_id) as day_count, {sums}
            from ({rows_query}) group by series_id, day"""
    )
    expressions = list(map(format_finite_sql, formulas.metrics.values()))
    totals = "select series_id, fsum(columns('^sum_')) from daily_sums group by series_id"
    estimates = {
        series_id: Estimates(dict(zip(formulas.metrics, values, strict=True)), {})
        for series_id, *values in session.fetch_rows(
            f"select series_id, {', '.join(expressions)} from ({totals}) order by series_id"
        )
    }
    _create_draws(session, session.fetch_value("select coalesce(max(day_count), 0) from daily_sums"))
    tail = (1 - CONFIDENCE_LEVEL) / 2
    quantiles = ", ".join(f"quantile_cont({expression}, [{tail}, {1 - tail}])" for expression in expressions)
    sql = f"select series_id, {quantiles} from ({load_query('scoring/resample_days')}) group by series_id"
    for series_ids in batched(estimates, _SERIES_PER_QUERY, strict=False):
        parameters = {"first_series_id": series_ids[0], "last_series_id": series_ids[-1]}
        for series_id, *intervals in session.fetch_rows(sql, parameters):
            for (name, value), bounds in zip(estimates[series_id].values.items(), intervals, strict=True):
                if bounds and value is not None:
                    estimates[series_id].intervals[name] = tuple(bounds)
    return estimates


def format_finite_sql(expression: str) -> str:
    """Return SQL that is null where `expression` is infinite or NaN, neither of which JSON has."""
    return f"if(isfinite({expression}), {expression}, null)"


def _create_draws(session: DuckDBSession, day_count: int) -> None:
    """Create the table `draws`. Its rows for one day index do not depend on `day_count`, and so not on other series."""
    session.execute("create or replace table draws (replicate usmallint, day_index integer, draw uinteger)")
    random = Random(SEED)  # DuckDB's own generator depends on the order in which its threads run.
    for first_day_index in range(0, day_count, _DAYS_PER_INSERT):
        draw_count = min(_DAYS_PER_INSERT, day_count - first_day_index) * REPLICATE_COUNT
        draws = pa.Array.from_buffers(pa.uint32(), draw_count, [None, pa.py_buffer(random.randbytes(4 * draw_count))])
        session.connection.from_arrow(pa.table({"index": pa.arange(0, draw_count), "draw": draws})).select(
            f"index % {REPLICATE_COUNT}, {first_day_index} + index // {REPLICATE_COUNT}, draw"
        ).insert_into("draws")
