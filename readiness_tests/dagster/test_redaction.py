"""The exceptions that Dagster stores must not contain the content of a record.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. `MARKER` occurs only in invalid records and unparsable lines. `deployment` runs the
project's Dagster definitions in the test process, with one partition for each day. The first four of `TABLE_NAMES`
describe every record, and can be loaded even if a check failed.
"""

import dagster as dg
import pytest

from readiness.common.errors import ReadinessError, UsageError
from readiness.dagster.redaction import redact_exceptions
from readiness.query.day_table_schemas import TABLE_NAMES
from readiness_tests.dagster.deployment import Deployment, get_metadata_value
from readiness_tests.support.workspace import DAY, make_record, read_all_stored_bytes

MARKER = "zq7marker"


def test_rejected_values_do_not_reach_dagster_events_or_logs(workspace, tmp_path, capfd):
    workspace.write_log(
        DAY,
        make_record("valid"),
        make_record("value", MARKER),
        make_record("key", **{MARKER: MARKER}),
        make_record("timestamp", at=MARKER),
        make_record({"nested": MARKER}),
        f'{{"id": "{MARKER}\n'.encode(),
    )
    dagster_home = tmp_path / "dagster_home"
    dagster_home.mkdir()
    with dg.DagsterInstance.local_temp(str(dagster_home), overrides={"telemetry": {"enabled": False}}) as instance:
        deployment = Deployment(workspace.directory, instance)
        assert get_metadata_value(deployment.materialize_day(), "validated_records", "dagster/partition_row_count") == 5
        assert deployment.explain_record("key").success
        assert not deployment.run_downstream_asset("kept_set")[0].success
        assert MARKER not in str([table.to_pylist() for table in deployment.load_tables(*TABLE_NAMES[:4]).values()])
    recorded_text = read_all_stored_bytes(dagster_home).decode(errors="replace") + "".join(capfd.readouterr())
    assert f"{DAY}.jsonl" in recorded_text
    assert MARKER not in recorded_text


def test_readiness_error_keeps_type_and_parameters_and_loses_cause():
    @redact_exceptions
    def raise_chained_error():
        raise UsageError("`day` is invalid", parameters=["day"]) from ValueError(MARKER)

    with pytest.raises(UsageError, match="`day` is invalid") as raised:
        raise_chained_error()
    assert (raised.value.parameters, raised.value.__cause__, raised.value.__context__) == (["day"], None, None)


def test_library_error_is_reduced_to_its_type_name():
    with pytest.raises(ReadinessError, match="ValueError") as raised:
        redact_exceptions(int)(MARKER)
    assert MARKER not in str(raised.value)
    assert raised.value.__context__ is None
