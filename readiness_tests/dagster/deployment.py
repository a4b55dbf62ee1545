"""Runs a project's Dagster definitions in the test process, and reads the results.

Each dataset has one asset for each of `TABLE_NAMES`, partitioned by day. The test project's dataset is `events`. The
sensor `events_ledger` requests runs for the days that a commit changed, and the job `explain_record` logs a record's
history.
"""

from functools import cached_property

import dagster as dg

import readiness.dagster
from readiness.query.day_table_schemas import TABLE_NAMES
from readiness_tests.support.workspace import DAY

ALLOW_FAILED = {"allow_failed": True}  # Input metadata that permits loading a day on which a check failed.


def get_asset_key(table_name, dataset_name="events"):
    return dg.AssetKey([dataset_name, table_name])


def get_check_evaluations(run):
    """Return the run's check evaluations by check id."""
    return {evaluation.check_name: evaluation for evaluation in run.get_asset_check_evaluations()}


def get_materializations(run):
    """Return the run's materializations by table name."""
    return {event.asset_key.path[-1]: event.materialization for event in run.get_asset_materialization_events()}


def get_metadata_value(run, table_name, metadata_key):
    return get_materializations(run)[table_name].metadata[metadata_key].value


def get_check_metadata(run, table_name, check_id):
    """Return the metadata values of the run's last evaluation of a check."""
    check_key = dg.AssetCheckKey(get_asset_key(table_name), check_id)
    *_, evaluation = (item for item in run.get_asset_check_evaluations() if item.asset_check_key == check_key)
    return {name: entry.value for name, entry in evaluation.metadata.items()}


def get_error_text(run):
    return "".join(event.event_specific_data.error.to_string() for event in run.get_step_failure_events())


class Deployment:
    """A project's definitions, with a Dagster instance."""

    def __init__(self, project_directory, instance):
        self.project_directory, self.instance = project_directory, instance

    @cached_property
    def definitions(self):
        return readiness.dagster.definitions(self.project_directory)

    def run_job(self, job_name, definitions=None, **options):
        job = (definitions or self.definitions).resolve_job_def(job_name)
        return job.execute_in_process(instance=self.instance, raise_on_error=False, **options)

    def run_request(self, job_name, request):
        return self.run_job(job_name, partition_key=request.partition_key, tags=request.tags)

    def materialize_day(self, day=DAY, table_names=TABLE_NAMES, dataset_name="events"):
        asset_keys = [get_asset_key(table_name, dataset_name) for table_name in table_names]
        return self.run_job(f"{dataset_name}_ingest", partition_key=day, asset_selection=asset_keys)

    def materialize_range(self, first_day, last_day):
        """Materialize several days in one run, with the tags that Dagster sets for it."""
        tags = {"dagster/asset_partition_range_start": first_day, "dagster/asset_partition_range_end": last_day}
        return self.run_job("events_ingest", tags=tags)

    def get_check_statuses(self, table_name, check_id):
        """Return what a check's partition bar shows, by day. A day that is gray has no entry."""
        check_key = dg.AssetCheckKey(get_asset_key(table_name), check_id)
        partitions = self.definitions.resolve_assets_def(check_key.asset_key).partitions_def
        state = self.instance.event_log_storage.get_asset_check_state([(check_key, partitions)])[check_key]
        return {
            day: status.value for status, subset in state.subsets.items() for day in subset.value.get_partition_keys()
        }

    def explain_record(self, record_id, **config):
        return self.run_job("explain_record", run_config={"ops": {"explain": {"config": {"id": record_id, **config}}}})

    def run_downstream_asset(self, *table_names, day=DAY, metadata=None):
        """Run a user's asset with these tables as inputs. Return the run, and the loaded inputs by table name."""
        loaded_tables = {}

        @dg.asset(
            partitions_def=self.definitions.resolve_all_asset_specs()[0].partitions_def,
            ins={name: dg.AssetIn(get_asset_key(name), metadata=metadata) for name in table_names},
        )
        def capture_inputs(**inputs):
            loaded_tables.update(inputs)

        job = dg.define_asset_job("downstream", [capture_inputs])
        merged = dg.Definitions.merge(self.definitions, dg.Definitions([capture_inputs], jobs=[job]))
        return self.run_job("downstream", merged, partition_key=day), loaded_tables

    def load_tables(self, *table_names, metadata=None):
        _, loaded_tables = self.run_downstream_asset(*table_names, metadata=metadata)
        return loaded_tables

    def evaluate_schedule(self, schedule_name, tick_time):
        """Return the run requests of one tick."""
        repository = self.definitions.get_repository_def()
        context = dg.build_schedule_context(self.instance, tick_time, repository_def=repository)
        return self.definitions.resolve_schedule_def(schedule_name).evaluate_tick(context).run_requests

    def evaluate_sensor(self, cursor=None):
        context = dg.build_sensor_context(self.instance, cursor, definitions=self.definitions)
        return self.definitions.resolve_sensor_def("events_ledger").evaluate_tick(context)

    def fetch_latest_materialization(self, table_name, day=None):
        records_filter = dg.AssetRecordsFilter(get_asset_key(table_name), [day] if day else None)
        return self.instance.fetch_materializations(records_filter, limit=1).records[0].asset_materialization
