"""The asset of a prediction task, with its checks, and the sensor that materializes it when its datasets change.

The asset has no partitions, because a task is assessed over all days. `kept_set` is a dataset's asset of valid,
deduplicated records.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

import readiness
from readiness.config.task_settings import TaskSettings
from readiness.dagster.check_evaluations import DetailedCheck, build_evaluations, fetch_latest_record
from readiness.dagster.metadata import build_table_value
from readiness.dagster.redaction import redact_exceptions
from readiness.model.assessment import CHECK_DESCRIPTIONS, Assessment
from readiness.model.scores import ScoreResult
from readiness.storage.task_records import hash_definition

_SENSOR_INTERVAL_SECONDS = 3600  # A run reads the whole history of the task's datasets.
_MAX_SCORE_ROWS = 100


def build_task_definitions(settings_file: Path, name: str, settings: TaskSettings) -> dg.Definitions:
    asset_key, prefix = dg.AssetKey(["tasks", name]), f"task_{name.replace('-', '_')}"

    @dg.multi_asset(
        name=f"{prefix}_assessment",
        specs=[
            dg.AssetSpec(
                asset_key,
                deps=[dg.AssetKey([dataset_name, "kept_set"]) for dataset_name in settings.dataset_names],
                description="Whether the records could support a fair test of a prediction, and the scores.",
                group_name="tasks",
            )
        ],
        check_specs=[
            dg.AssetCheckSpec(check_id, asset=asset_key, description=description)
            for check_id, description in CHECK_DESCRIPTIONS.items()
        ],
        can_subset=True,
    )
    def materialize_task(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckEvaluation]:
        assessment, result = _evaluate_task(settings_file, name)
        if asset_key in context.selected_asset_keys:
            score_metadata = _build_score_metadata(name, result) if result else {}
            metadata = score_metadata | _build_assessment_metadata(assessment) | score_metadata  # Scores come first.
            yield dg.MaterializeResult(asset_key=asset_key, metadata=metadata)
        record = fetch_latest_record(context.instance, asset_key)
        for evaluation in build_evaluations(asset_key, None, map(DetailedCheck, assessment.checks), record):
            if evaluation.asset_check_key in context.selected_asset_check_keys:
                yield evaluation

    @dg.sensor(
        name=f"{prefix}_changes",
        job=dg.define_asset_job(f"{prefix}_assess", [asset_key], executor_def=dg.in_process_executor),
        minimum_interval_seconds=_SENSOR_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Assesses and scores the task if its definition, its datasets or the date has changed.",
    )
    def request_task_run() -> dg.RunRequest:
        return dg.RunRequest(run_key=_compute_run_key(settings_file, name))

    return dg.Definitions(assets=[materialize_task], sensors=[request_task_run])


@redact_exceptions
def _compute_run_key(settings_file: Path, name: str) -> str:
    """Dagster launches each run key once. The date is part of it, because a day that ends can close a window."""
    project = readiness.open(settings_file)
    settings, commits = project.get_task(name).settings, [0]
    for dataset_name in settings.dataset_names:
        with project[dataset_name].context.repository.read_catalog() as catalog:
            commits += catalog.get_invalidating_commits().values()
    return f"{hash_definition(settings)}.{max(commits)}.{project[settings.dataset].context.get_today()}"


@redact_exceptions
def _evaluate_task(settings_file: Path, name: str) -> tuple[Assessment, ScoreResult | None]:
    """A task that is not ready is not scored, since that would reveal results on its holdout."""
    task = readiness.open(settings_file).get_task(name)
    if not task.settings.predictions:
        return task.assess(), None
    result = task.score(allow_failed=True)
    return result.assessment, None if result.assessment.status == "not_ready" else result


def _build_assessment_metadata(assessment: Assessment) -> dict[str, Any]:
    counts = [{"side": side, **getattr(assessment, side).model_dump()} for side in ("train", "holdout")]
    return {
        "status": assessment.status,
        "commit": assessment.commit,
        "examples": build_table_value(counts, list(counts[0])),
        "left_out": dg.MetadataValue.json(assessment.left_out.model_dump()),
        "definition": dg.MetadataValue.json(assessment.definition.model_dump()),
        **{f"{check.id} not assessed": check.seen for check in assessment.checks if check.result == "not_assessed"},
        "notes": " ".join(assessment.notes),
    }


def _build_score_metadata(task_name: str, result: ScoreResult) -> dict[str, Any]:
    """The scores of groups are omitted, because a group is named by values of records."""
    rows: list[dict[str, Any]] = []
    plotted_values: dict[str, float] = {}  # Dagster plots numeric metadata over time.
    for score in [score for score in result.scores if not score.group][:_MAX_SCORE_ROWS]:
        metrics = {name: value for name, value in score if isinstance(value, float)}
        rounded_metrics = {name: float(f"{value:.4g}") for name, value in metrics.items()}
        rows.append({"model": score.model, "row_count": score.row_count, **rounded_metrics})
        plotted_values |= {f"{name} of {score.model or 'the model'}": value for name, value in metrics.items()}
    column_names = list(dict.fromkeys(name for row in rows for name in row))
    return {
        "status": result.status,
        "notes": " ".join(result.notes),
        "scores": build_table_value(rows, column_names) if rows else f"See `readiness score {task_name}`.",
        "score_checks": build_table_value([check.model_dump() for check in result.checks], ["id", "result", "seen"]),
        "counts": dg.MetadataValue.json(result.counts.model_dump()),
        "frozen": dg.MetadataValue.json(result.frozen.model_dump()),
        **plotted_values,
    }
