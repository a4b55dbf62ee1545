"""The six assets of a dataset and their checks. They are one multi-asset, because a day is ingested in one commit.

A day is a partition. Each asset is one table that is derived from the ledger (the project's SQL catalog and Parquet
files). A *read* is one recorded attempt to read a source (a file, stream or request). A `DatasetBinding` has one
dataset's settings and Dagster names. A run with `LEDGER_ONLY_TAG` does not ingest.
"""

import hashlib
import warnings
from collections.abc import Iterator
from datetime import date

import dagster as dg

from readiness.api.dataset import Dataset
from readiness.common.errors import NothingToReadError, Refused
from readiness.common.text import join_truncated
from readiness.dagster.asset_results import AssetResult, compute_asset_results
from readiness.dagster.check_evaluations import DetailedCheck, build_evaluations, fetch_latest_record
from readiness.dagster.dataset_binding import (
    FAILED_DAYS_CHECK,
    OVERVIEW_CHECK_IDS,
    VERDICT_CHECK,
    WARNINGS_CHECK,
    DatasetBinding,
)
from readiness.dagster.metadata import build_column_metadata
from readiness.dagster.overview import Overview
from readiness.dagster.redaction import redact_exceptions
from readiness.dagster.tags import LEDGER_ONLY_TAG
from readiness.model.report import VALIDATOR_VERSION, Report
from readiness.query.day_table_schemas import TABLE_NAMES, TableName, get_table_columns
from readiness.reporting.glossary import get_check_description
from readiness.reporting.markdown import format_code

_MAX_LISTED_DAYS = 5
_ASSET_DESCRIPTIONS: dict[TableName, str] = {
    "raw_reads": "One row for each read of a source. Materializing this asset ingests the day, in one commit.",
    "parsed_stores": "One row for each source, with its read state and the number of lines that parsed.",
    "validated_records": "One row for each copy (occurrence) of a record, with its validation result.",
    "conflict_index": "One row for each copy whose id has other copies, on any day.",
    "kept_set": "One row for each kept record. Downstream assets need `allow_failed` to load a failed day.",
    "readiness_report": "The day's verdict. One row for each check.",
}
_CHECK_DESCRIPTIONS = {
    VERDICT_CHECK: "Can this day be used? `export` and downstream assets refuse a failed day. See *Partitions*.",
    FAILED_DAYS_CHECK: "Can every materialized day be used? The check `verdict` has the result of each day.",
    WARNINGS_CHECK: "Is every usable day free of warnings, such as an anomaly or a tolerated failure?",
}


def build_assets(binding: DatasetBinding) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=binding.qualify_name("gate"),
        specs=[_build_asset_spec(binding, table_name) for table_name in TABLE_NAMES],
        check_specs=_build_check_specs(binding),
        can_subset=True,
    )
    def materialize_days(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckEvaluation]:
        for table_name, results in _compute_selected_results(context, binding).items():
            yield from _report_asset(context, binding, table_name, results)

    return materialize_days


def _compute_selected_results(
    context: dg.AssetExecutionContext, binding: DatasetBinding
) -> dict[TableName, dict[str, AssetResult]]:
    """Ingest the run's days if `raw_reads` is selected. Return the results of each table by partition key."""
    selected_assets, dataset = context.selected_asset_keys, redact_exceptions(binding.open_dataset)()
    days, ingest_report = list(map(date.fromisoformat, context.partition_keys)), None
    if binding.get_asset_key("raw_reads") not in selected_assets:
        if selected_assets:
            _require_reads(dataset, days)
    elif LEDGER_ONLY_TAG not in context.run.tags:
        for day in days:  # All of them first, because a later day can conflict with an earlier one.
            ingest_report = _ingest_day(dataset, day, context.run.run_id)

    # A check can be selected without its asset.
    required_assets = selected_assets | {check_key.asset_key for check_key in context.selected_asset_check_keys}
    table_names = [name for name in TABLE_NAMES if binding.get_asset_key(name) in required_assets]
    results_by_day = {
        str(day): compute_asset_results(binding, dataset, day, table_names, ingest_report if day == days[-1] else None)
        for day in days
    }
    return {name: {key: results[name] for key, results in results_by_day.items()} for name in table_names}


def _report_asset(
    context: dg.AssetExecutionContext, binding: DatasetBinding, table_name: TableName, results: dict[str, AssetResult]
) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckEvaluation]:
    """Yield the selected materializations and check evaluations of one asset. `results` is by partition key."""
    asset_key, overview = binding.get_asset_key(table_name), None
    checks: dict[str | None, list[DetailedCheck]] = {key: result.checks for key, result in results.items()}
    if table_name in OVERVIEW_CHECK_IDS:
        overview = Overview.load(context.instance, binding, table_name)
        for partition_key, result in results.items():
            overview.set_day(partition_key, result.metadata)
        checks[None] = overview.build_checks()
    if asset_key in context.selected_asset_keys:
        for partition_key, result in results.items():
            context.add_asset_metadata(result.metadata, asset_key, partition_key)
        yield dg.MaterializeResult(
            asset_key=asset_key,
            metadata=overview.build_metadata() if overview else None,
            data_version=_combine_data_versions([result.data_version for result in results.values()]),
        )
    for key, partition_checks in checks.items():
        record = fetch_latest_record(context.instance, asset_key, key)
        for evaluation in build_evaluations(asset_key, key, partition_checks, record):
            if evaluation.asset_check_key in context.selected_asset_check_keys:
                yield evaluation


def _combine_data_versions(versions: list[str]) -> dg.DataVersion:
    """Dagster gives all partitions of one run the same data version."""
    return dg.DataVersion(hashlib.sha256("".join(versions).encode()).hexdigest() if versions[1:] else versions[0])


@redact_exceptions
def _require_reads(dataset: Dataset, days: list[date]) -> None:
    """Raise Refused if one of `days` has no read, since its empty tables would look like those of a quiet day."""
    if unread_days := dataset.inspector.list_unread_days(days):
        raise Refused(
            f"{dataset.name} has no read of {join_truncated(list(map(str, unread_days)), _MAX_LISTED_DAYS)}. "
            "Include `raw_reads` in the run: it is the only asset that ingests."
        )


@redact_exceptions
def _ingest_day(dataset: Dataset, day: date, run_id: str) -> Report | None:
    """Return None for a past day of a stream or of undated files, which is materialized from the ledger."""
    try:
        return dataset.ingest(day=day, run_id=run_id)
    except NothingToReadError:
        return None


def _build_asset_spec(binding: DatasetBinding, table_name: TableName) -> dg.AssetSpec:
    """The assets form a chain: each depends on the one before it in `TABLE_NAMES`."""
    table_index = TABLE_NAMES.index(table_name)
    description = _ASSET_DESCRIPTIONS[table_name]
    metadata = build_column_metadata(binding, get_table_columns(table_name, binding.contract))
    if binding.load_error:
        description = f"**Failed to load:** {format_code(binding.load_error)}"
        metadata["error"] = binding.load_error
    return dg.AssetSpec(
        binding.get_asset_key(table_name),
        deps=[binding.get_asset_key(TABLE_NAMES[table_index - 1])] if table_index else [],
        description=description,
        metadata=metadata,
        group_name=binding.group_name,
        partitions_def=binding.partitions,
        code_version=VALIDATOR_VERSION,
    ).with_io_manager_key(binding.io_manager_key)


def _build_check_specs(binding: DatasetBinding) -> list[dg.AssetCheckSpec]:
    def build_spec(table_name: TableName, check_id: str) -> dg.AssetCheckSpec:
        return dg.AssetCheckSpec(
            check_id,
            asset=binding.get_asset_key(table_name),
            partitions_def=None if check_id in OVERVIEW_CHECK_IDS.get(table_name, ()) else binding.partitions,
            description=_CHECK_DESCRIPTIONS.get(check_id) or get_check_description(check_id),
        )

    # Partitioned checks are a preview API, so pyproject.toml bounds Dagster's version.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        specs = [build_spec(name, check_id) for name in TABLE_NAMES for check_id in binding.list_check_ids(name)]
        for table_name, check_ids in OVERVIEW_CHECK_IDS.items():
            specs += [build_spec(table_name, check_id) for check_id in (VERDICT_CHECK, *check_ids)]
    return specs
