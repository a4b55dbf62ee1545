"""Prepares the Dagster instance of `readiness ui`, before its webserver and daemon start.

The *ledger* is the project's store: a SQL catalog and Parquet files. To *refresh* a day (a partition) is to materialize
its assets from the ledger, without ingesting. A `DatasetBinding` has one dataset's settings and Dagster names.
"""

import time
from collections.abc import Callable
from pathlib import Path

import dagster as dg
import yaml

from readiness.common.documents import Document
from readiness.common.errors import ReadinessError, SettingsError
from readiness.common.output_files import write_text
from readiness.common.text import format_count
from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.event_log import write_day_events
from readiness.dagster.overview import Overview
from readiness.dagster.staleness import find_stale_days, read_ledger_versions
from readiness.validation.workers import get_default_worker_count

_REFRESH_TIMEOUT_SECONDS = 60  # For all datasets together. The sensors refresh the remaining days.


def write_instance_config(project_directory: Path, dagster_home: Path) -> None:
    """Merge the project's `dagster.yaml` with defaults into `dagster_home`, the only place where Dagster reads it."""
    config_file = project_directory / "dagster.yaml"
    project_config = (Document.load(config_file, SettingsError).data if config_file.exists() else None) or {}
    if not isinstance(project_config, dict):
        raise SettingsError(f"{config_file}: expected a mapping of Dagster's instance settings")
    defaults: dict[str, object] = {"nux": {"enabled": False}}
    if not project_config.keys() & {"concurrency", "run_queue", "run_coordinator"}:
        defaults["concurrency"] = {"runs": {"max_concurrent_runs": get_default_worker_count()}}
    config_yaml = yaml.safe_dump(defaults | project_config | {"telemetry": {"enabled": False}})
    header = "# Generated at each start. Edit the project's dagster.yaml instead.\n"
    write_text(dagster_home / "dagster.yaml", header + config_yaml)


def prepare_instance(
    dagster_home: Path, bindings: list[DatasetBinding], log_message: Callable[[str], None]
) -> dict[str, Overview]:
    """Fail the runs that the previous process abandoned, and refresh the days that changed in the ledger since.

    Returns:
        By dataset name, the overview of `readiness_report`. A dataset whose refresh is incomplete has none.
    """
    try:
        instance = dg.DagsterInstance.from_config(str(dagster_home))
    except dg.DagsterInvalidConfigError as error:
        # The rest of the message is the whole config schema.
        raise SettingsError(f"dagster.yaml: {error.errors[0].message.partition(' Expected')[0]}") from None
    with instance:
        if isinstance(instance.run_launcher, dg.DefaultRunLauncher):  # The runs of another launcher may still be alive.
            _fail_abandoned_runs(instance)
        deadline, overviews = time.monotonic() + _REFRESH_TIMEOUT_SECONDS, {}
        for binding in bindings:
            if binding.load_error:
                log_message(f"{binding.name} failed to load: {binding.load_error}")
            try:
                if stale_days := find_stale_days(instance, binding, read_ledger_versions(binding)):
                    if time.monotonic() >= deadline:
                        continue
                    log_message(f"{binding.name}: refreshing {format_count(len(stale_days), 'day')} from the ledger")
                    refresh = write_day_events(instance, binding, stale_days, deadline)
                    if refresh.errors:
                        raise next(iter(refresh.errors.values()))
                    if len(refresh.written_days) < len(stale_days):
                        continue
                overviews[binding.name] = Overview.load(instance, binding, "readiness_report")
            except ReadinessError as error:
                log_message(f"{binding.name} could not be refreshed: {error}")
    return overviews


def _fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Their processes are gone, but they would count against the concurrency limit forever."""
    statuses = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        instance.report_run_failed(run, "`readiness ui` stopped during this run. No commit is left half written.")
