"""A downstream asset gets the columns of every other output."""

from readiness_tests.export.test_column_names import RECORD, SCHEMA, assert_has_expected_row
from readiness_tests.support.workspace import DAY


def test_kept_set_has_distinct_column_names(workspace, deployment):
    workspace.write_contract(SCHEMA, event_time=None, assembled_at=None)
    workspace.write_log(DAY, RECORD)
    workspace.ingest()
    assert_has_expected_row(deployment.load_tables("kept_set")["kept_set"])
