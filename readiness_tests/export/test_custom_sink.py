"""A new sink needs one class and one entry in `SINK_TYPES`."""

import pytest

from readiness.export.registry import SINK_TYPES
from readiness.model.ledger_rows import Cursor
from readiness_tests.support.workspace import DAY, NEXT_DAY, make_record


class CommitLogSink:
    """Appends the number and action of each of the dataset's commits to `commits.log`."""

    syncs_each_commit = True

    def __init__(self, repository):
        self._repository = repository

    @staticmethod
    def is_configured(settings):
        return True

    def sync_commits(self):
        log_path = self._repository.ledger.project_directory / "commits.log"
        with self._repository.lock_catalog() as catalog, log_path.open("a") as log_file:
            cursor = catalog.get_cursors("commit log").get("", Cursor())
            for entry in catalog.read_audit_entries(range(cursor.commit + 1, catalog.max_commit + 1)):
                if entry["dataset"] == self._repository.name:
                    log_file.write(f"{entry['commit']} {entry['action']}\n")
            catalog.set_cursor("commit log", "", Cursor(catalog.max_commit))


@pytest.fixture
def registered_sink():
    SINK_TYPES.append(CommitLogSink)
    yield
    SINK_TYPES.remove(CommitLogSink)


def test_registered_sink_receives_each_commit_and_resumes_from_cursor(workspace, registered_sink):
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, make_record("b"))
    workspace.events.ingest(end=NEXT_DAY)
    workspace.reopen()
    workspace.events.withdraw(1, why="test")
    assert (workspace.directory / "commits.log").read_text().splitlines() == ["1 ingest", "2 ingest", "3 withdraw"]
