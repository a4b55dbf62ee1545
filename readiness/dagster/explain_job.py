"""The job `explain_record`. All projects share one job object, so that merged definitions contain it once.

A record's *history* lists each *copy* (occurrence) of it, with the *read* (attempt to read a source) that found it. In
that output, `store` is the source's name. A `DatasetBinding` has one dataset's settings and Dagster names.
"""

import logging
import time
from contextlib import suppress
from typing import Any

import dagster as dg

from readiness.common.errors import ContractError, Refused, UsageError
from readiness.dagster.dataset_binding import DatasetBinding
from readiness.dagster.io_manager import LedgerIOManagerDefinition
from readiness.dagster.metadata import build_table_value
from readiness.dagster.redaction import redact_exceptions
from readiness.model.record_history import RecordHistory
from readiness.reporting.record_history import render_record_history

# A placeholder that the op requires. Dagster binds all resources of the definitions to a job, including the datasets'
# I/O managers, only if the job lacks a resource that it requires.
EXPLAIN_RESOURCES = {"readiness_explain": dg.ResourceDefinition.none_resource("Binds explain_record to the datasets.")}
# Dagster wraps the cells of a wider table every few characters. The log has the hashes and times.
_COPY_COLUMNS = ["status", "store", "line", "day", "read"]


@dg.op(
    name="explain",
    required_resource_keys=set(EXPLAIN_RESOURCES),
    config_schema={
        "id": dg.Field(dg.Any, description="An id, a list of the parts of a composite id, or a digest."),
        "dataset": dg.Field(str, is_required=False, description="By default, every dataset is searched."),
    },
    out=dg.Out(dg.Nothing),
)
def log_record_history(context: dg.OpExecutionContext) -> None:
    """Log each copy (occurrence) of a record: its read, source, line, hashes and the run that ingested it."""
    resources = context.job_def.resource_defs.values()
    bindings = [resource.binding for resource in resources if isinstance(resource, LedgerIOManagerDefinition)]
    try:
        histories = _load_histories(bindings, context.op_config["id"], context.op_config.get("dataset"))
    except (UsageError, Refused) as error:  # Dagster shows a stack trace for every exception, even `dg.Failure`.
        context.log.warning(str(error))
        histories = []
    metadata: dict[str, Any] = {"found": bool(histories)}
    for history in histories:
        _write_log_entry(context, render_record_history(history))
        metadata |= _build_history_metadata(history)
    context.add_output_metadata(metadata)


@dg.job(executor_def=dg.in_process_executor, config={"ops": {"explain": {"config": {"id": ""}}}})
def explain_record() -> None:
    """Trace a record to the read that ingested it. Set `id` in the launchpad, in quotes."""
    log_record_history()


def _write_log_entry(context: dg.OpExecutionContext, message: str) -> None:
    """Write to the run's event log alone. `context.log` also prints to standard error, out of reach of `erase`."""
    step_key = context.get_step_execution_context().step.key
    entry = dg.EventLogEntry(None, logging.INFO, message, context.run.run_id, time.time(), step_key, context.job_name)  # type: ignore[no-untyped-call]
    context.instance.handle_new_event(entry)


@redact_exceptions
def _load_histories(bindings: list[DatasetBinding], record_id: object, dataset_name: str | None) -> list[RecordHistory]:
    """Return the record's history in each dataset that has it."""
    id_parts = record_id if isinstance(record_id, list) else [record_id]
    if not all(type(part) in (str, int) for part in id_parts) or id_parts in ([], [""]):
        raise UsageError("set `id` in the launchpad, in quotes; a composite id is a list of its parts")
    known_names = ", ".join(binding.name for binding in bindings)
    selected_bindings = [binding for binding in bindings if not dataset_name or binding.name == dataset_name]
    if dataset_name and not selected_bindings:
        raise UsageError(f"`dataset` must be one of {known_names}")
    histories = []
    for binding in selected_bindings:
        # Both mean that the id is unknown: `explain` loads the contract only to build the message of Refused.
        with suppress(Refused, ContractError):
            histories.append(binding.open_dataset().explain(*id_parts))
    if not histories:
        raise Refused(f"no record with this id was found in {dataset_name or known_names}")
    return histories


def _build_history_metadata(history: RecordHistory) -> dict[str, Any]:
    history_json = history.model_dump(mode="json")
    metadata: dict[str, Any] = {
        f"{history.dataset} copies": build_table_value(history_json["copies"], _COPY_COLUMNS),
        f"{history.dataset} story": dg.MetadataValue.json(history_json),
    }
    if run_id := next((copy.run_id for copy in history.copies if copy.run_id), None):
        metadata[f"{history.dataset} ingested by"] = dg.MetadataValue.dagster_run(run_id)
    return metadata
