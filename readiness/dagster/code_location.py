"""Builds the `Definitions` of a project from its settings."""

import dagster as dg

from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.config.loading import load_config
from readiness.dagster.assets import build_assets
from readiness.dagster.dataset_binding import load_dataset_bindings
from readiness.dagster.explain_job import EXPLAIN_RESOURCES, explain_record
from readiness.dagster.io_manager import LedgerIOManagerDefinition
from readiness.dagster.schedules import build_schedules
from readiness.dagster.sensor import build_ledger_sensor
from readiness.dagster.task_assets import build_task_definitions


def definitions(project: PathLike | None = None, *, backfill_days: int = 7) -> dg.Definitions:
    """Build the assets, checks, jobs, schedules and sensors of a project.

    Args:
        project: The project's directory or settings file. By default, the nearest above the working directory.
        backfill_days: The number of past days that the backfill schedule ingests again.

    Returns:
        Definitions with no executor and no default I/O manager, so `Definitions.merge` can join them to any others.

    Raises:
        SettingsError: If there is no `readiness.yaml`, or it is invalid.
        UsageError: If `backfill_days` is less than 1.
    """
    if backfill_days < 1:
        raise UsageError(f"`backfill_days` must be at least 1, got {backfill_days}")
    bindings = load_dataset_bindings(project)
    io_managers = {binding.io_manager_key: LedgerIOManagerDefinition(binding) for binding in bindings}
    dataset_definitions = dg.Definitions(
        assets=[build_assets(binding) for binding in bindings],
        jobs=[explain_record],
        schedules=[schedule for binding in bindings for schedule in build_schedules(binding, backfill_days)],
        sensors=[build_ledger_sensor(binding) for binding in bindings],
        resources=io_managers | EXPLAIN_RESOURCES,
    )
    settings_file = bindings[0].settings_file
    tasks = load_config(settings_file).settings.tasks
    task_definitions = [build_task_definitions(settings_file, name, task) for name, task in tasks.items()]
    return dg.Definitions.merge(dataset_definitions, *task_definitions) if tasks else dataset_definitions


def build_code_location(project: PathLike | None) -> dg.Definitions:
    """Build a standalone code location. A run has only one step, so it needs no multiprocess executor."""
    return dg.Definitions.merge(definitions(project), dg.Definitions(executor=dg.in_process_executor))
