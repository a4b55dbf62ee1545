"""Run a task's `features`: point-in-time joins of its running examples, each at its decision time."""

from typing import NamedTuple

import pyarrow as pa

from readiness.config.task_settings import FeatureJoinSettings
from readiness.model.assessment import FeatureJoinCounts
from readiness.model.report import Report
from readiness.prediction.examples import Examples
from readiness.prediction.join import PointInTimeJoin
from readiness.query.snapshot_report import build_snapshot_report


class FeatureJoin(NamedTuple):
    settings: FeatureJoinSettings
    table_name: str  # It has `row_index` and `schema`, for the examples that have a match.
    schema: pa.Schema
    counts: FeatureJoinCounts
    report: Report  # Of the joined dataset.


def run_feature_joins(examples: Examples) -> list[FeatureJoin]:
    view, session, joins = examples.view, examples.session, []
    session.execute(
        """create or replace view running_records as
           from example_records semi join (from examples where is_running) using (row_index)"""
    )
    for index, (settings, keys) in enumerate(zip(view.settings.features, examples.columns.join_keys, strict=True)):
        table_name = f"joined_features_{index}"
        with view.open_snapshot(settings.dataset) as snapshot:
            join = PointInTimeJoin(snapshot, settings.on, settings.columns, settings.max_age)
            counts = join.create_matches(session, "running_records", "decision_time", table_name, keys)
            report = build_snapshot_report(snapshot)
        summary = FeatureJoinCounts(
            dataset=settings.dataset, matched=counts.matched, unmatched=counts.rows - counts.matched
        )
        joins.append(FeatureJoin(settings, table_name, join.schema, summary, report))
    return joins
