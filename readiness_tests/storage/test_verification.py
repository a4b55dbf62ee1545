"""`verify` detects changes to the audit log, the catalog's tables and the data files.

The *catalog* is the project's SQL database. Each commit appends an audit entry with the hash of the previous entry, and
covers its rows in tables such as `reads` (attempts to read a file) and `decisions` (corrections by the user). The
*head* is the last entry's hash. `any_workspace` is a temporary project with one dataset, on SQLite and on PostgreSQL.
"""

import hashlib
import json
from datetime import date
from pathlib import Path

import pytest

import readiness
from readiness.storage.verification import find_chain_problems
from readiness_tests.storage.damage import list_stored_files
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, Workspace, make_record

DROP_AUDIT_TRIGGERS = {
    "sqlite": ["drop trigger audit_refuses_update", "drop trigger audit_refuses_delete"],
    "postgresql": ["drop trigger audit_refuses_change on audit"],
}


def ingest_three_days(workspace):
    for day in (DAY, NEXT_DAY, THIRD_DAY):
        workspace.write_log(day, make_record(day))
    workspace.events.ingest(run_id="run-1", seed=7)
    assert workspace.project.verify().problems == []
    return workspace


@pytest.fixture(scope="module")
def sqlite_template(tmp_path_factory):
    return ingest_three_days(Workspace(tmp_path_factory.mktemp("template")))


@pytest.fixture
def ingested_workspace(sqlite_template, tmp_path, new_database):
    """A workspace with three commits, on each database."""
    if database_url := new_database():
        return ingest_three_days(Workspace(tmp_path / "project", database=database_url))
    return sqlite_template.copy_to(tmp_path / "project")


def execute_statements(workspace, *statements, drop_triggers=True):
    with workspace.project.ledger.database.lock_for_writing() as connection:
        setup_statements = DROP_AUDIT_TRIGGERS[connection.dialect.name] if drop_triggers else []
        for statement in [*setup_statements, *statements]:
            connection.exec_driver_sql(statement)


def build_renumber_statement(old_commit, new_commit):
    return f'update audit set "commit" = {new_commit} where "commit" = {old_commit}'


def test_database_rejects_changes_to_audit_log(ingested_workspace):
    with pytest.raises(readiness.StorageError, match="append-only"):
        execute_statements(ingested_workspace, "update audit set entry = ''", drop_triggers=False)
    with pytest.raises(readiness.StorageError, match="append-only"):
        execute_statements(ingested_workspace, "delete from audit", drop_triggers=False)


@pytest.mark.parametrize(
    ("statements", "expected_problem"),
    [
        (
            ["""update audit set entry = replace(entry, 'run-1', 'run-2') where "commit" = 3"""],
            "audit entry 3 was edited",
        ),
        (['delete from audit where "commit" = 2'], "audit entry 3 does not follow"),
        (['delete from audit where "commit" = 3'], "commits of commit 3 do not match"),
        (
            [build_renumber_statement(1, 9), build_renumber_statement(2, 1), build_renumber_statement(9, 2)],
            "audit entry 1 does not follow",
        ),
        (["update reads set ingested_at = ingested_at - 1 where id = 2"], "reads of commit 2 do not match"),
        (["delete from reads where id = 2"], "reads of commit 2 do not match"),
        (["insert into decisions values (3, 'events', 1, 'withdraw', 0, 0, 0)"], "decisions of commit 3 do not match"),
    ],
)
@pytest.mark.extended_with("postgresql")
def test_verify_detects_modified_database(ingested_workspace, statements, expected_problem):
    execute_statements(ingested_workspace, *statements)
    assert expected_problem in "\n".join(ingested_workspace.project.verify().problems)


def test_verify_detects_modified_and_missing_files(ingested_workspace):
    modified_file, missing_file = sorted(ingested_workspace.directory.rglob("rows-*.parquet"))[:2]
    modified_file.write_bytes(modified_file.read_bytes() + b"\0")
    missing_file.unlink()
    process = ingested_workspace.run_cli("verify")
    assert process.returncode == 1
    assert f"{modified_file.name} was changed" in process.stdout
    assert f"{missing_file.name} is missing" in process.stdout


def test_recorded_head_detects_truncated_history(ingested_workspace):
    previous_head, head = (entry["sha256"] for entry in ingested_workspace.project.audit()[1:])
    table_names = ("audit", "touched", "files", "reads", "commits")
    execute_statements(ingested_workspace, *(f'delete from {name} where "commit" = 3' for name in table_names))
    assert ingested_workspace.project.verify(previous_head).ok
    assert "truncated" in ingested_workspace.project.verify(head).problems[0]


def test_incomplete_head_is_refused(ingested_workspace):
    for head in ("", ingested_workspace.project.verify().head[:12]):
        process = ingested_workspace.run_cli("verify", "--head", head)
        assert process.returncode == 2, head
        assert "--head" in process.stderr and "64 hexadecimal" in process.stderr, head


def test_hash_chain_can_be_verified_from_audit_output(ingested_workspace):
    previous_hash = None
    for line in ingested_workspace.run_cli("audit").stdout.splitlines():
        entry = json.loads(line)
        assert entry["previous"] == previous_hash
        assert (entry["run_id"], entry["seed"], entry["validator"]) == ("run-1", 7, "rd-0.1")
        previous_hash = entry.pop("sha256")
        entry_json = json.dumps(entry, separators=(",", ":"), ensure_ascii=False)
        assert hashlib.sha256(entry_json.encode()).hexdigest() == previous_hash
    assert previous_hash == ingested_workspace.project.verify().head


def test_chain_problems_of_day_include_only_commits_that_it_depends_on(ingested_workspace):
    execute_statements(ingested_workspace, "delete from reads where id = 1")
    expected_problems = ["the reads of commit 1 do not match its audit entry"]
    with ingested_workspace.events.context.repository.read_catalog() as catalog:
        assert find_chain_problems(catalog) == expected_problems
        assert find_chain_problems(catalog, [date.fromisoformat(DAY)]) == expected_problems
    execute_statements(ingested_workspace, "update reads set size = 0 where id = 2", drop_triggers=False)
    with ingested_workspace.events.context.repository.read_catalog() as catalog:
        assert "the reads of commit 2" not in str(find_chain_problems(catalog, [date.fromisoformat(THIRD_DAY)]))
        assert "the reads of commit 2" in str(find_chain_problems(catalog, [date.fromisoformat(NEXT_DAY)]))


def test_verify_reports_files_that_interrupted_erase_left(workspace, monkeypatch):
    workspace.write_settings(publish="published", end=DAY)
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.ingest()
    (rows_file,) = list_stored_files(workspace, "rows")
    (published_file,) = workspace.directory.glob("published/*/*.parquet")
    original_unlink = Path.unlink

    def interrupt_at_rows_file(path, **options):
        if path == rows_file:
            raise KeyboardInterrupt
        original_unlink(path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", interrupt_at_rows_file)
        workspace.events.erase("id = 'a'", why="test")
    problems = "\n".join(workspace.project.verify().problems)
    assert f"{rows_file.name} may have records that commit 2 erased" in problems
    assert published_file.parent.name in problems
    workspace.events.erase("id = 'a'", why="test")
    assert workspace.project.verify(recompute=True).problems == []
