"""`publish` with `format: delta`: versions, schemas, other writers' data, and repair."""

import os
import shutil
import sys

import polars
import pyarrow as pa
import pytest
from deltalake import DeltaTable, Field, write_deltalake
from polars.testing import assert_frame_equal

import readiness
from readiness.export.delta_directory import DeltaDirectory
from readiness.export.publish_sink import PublishSink
from readiness_tests.export.delta_tables import (
    DELTA_PUBLISH,
    INITIAL_ROWS,
    TABLE_DIRECTORY,
    get_table_path,
    open_table,
    publish_two_days,
    read_export,
    read_files,
    read_ids_and_days,
    read_table,
)
from readiness_tests.export.partitioned_outputs import read_statuses
from readiness_tests.support.workspace import DAY, NEXT_DAY, Workspace, encode_lines, make_record


def make_object_schema(**properties):
    return {"type": "object", "properties": properties}


def get_active_file(workspace):
    (path,) = get_table_path(workspace).glob(f"rd_day={DAY}/*.parquet")
    return path


def test_change_to_several_days_is_one_version_with_its_commit(delta_workspace):
    delta_workspace.append_log(NEXT_DAY, make_record("a", 2))
    commit = delta_workspace.ingest(NEXT_DAY).commit
    version = next(open_table(delta_workspace).history(1))
    assert (version["version"], version["readiness.commit"]) == (2, commit)
    assert read_ids_and_days(delta_workspace) == []
    assert read_statuses(delta_workspace)[DAY][1:] == ("fail", True, 0)
    assert read_ids_and_days(delta_workspace, version=1) == INITIAL_ROWS


def test_commits_that_change_no_row_write_nothing_under_table(delta_workspace):
    files = read_files(get_table_path(delta_workspace))
    delta_workspace.events.ingest()
    delta_workspace.append_log(DAY, make_record("b"))
    delta_workspace.ingest()
    delta_workspace.write_contract(version="1.0.1")
    delta_workspace.ingest()
    assert read_files(get_table_path(delta_workspace)) == files


def test_repeat_is_promoted_in_the_version_that_withholds_its_first_day(delta_workspace):
    delta_workspace.append_log(NEXT_DAY, make_record("b"))
    delta_workspace.ingest(NEXT_DAY)
    delta_workspace.append_log(DAY, make_record("invalid", "text"))
    delta_workspace.ingest()
    assert read_ids_and_days(delta_workspace) == [("b", NEXT_DAY), ("c", NEXT_DAY)]
    assert open_table(delta_workspace).version() == 2


def test_change_without_commit_is_a_version_with_the_same_commit(delta_workspace):
    delta_workspace.append_log(DAY, make_record("invalid", "text"))
    commit = delta_workspace.ingest().commit
    delta_workspace.write_settings(end=NEXT_DAY, publish=DELTA_PUBLISH | {"include_failed": True})
    delta_workspace.events.writer.run_periodic_tasks()
    assert [version["readiness.commit"] for version in open_table(delta_workspace).history(2)] == [commit, commit]
    assert read_ids_and_days(delta_workspace) == INITIAL_ROWS


def test_table_without_rows_has_the_columns(workspace):
    workspace.write_settings(publish=DELTA_PUBLISH)
    workspace.write_log(DAY, make_record("invalid", "text"))
    workspace.ingest()
    assert_frame_equal(read_table(workspace), read_export(workspace))
    workspace.write_contract(
        make_object_schema(id={"type": "string"}), version="2.0.0", event_time=None, assembled_at=None
    )
    workspace.ingest(NEXT_DAY)
    assert "n" not in read_table(workspace).columns


def test_every_column_type_and_name_is_read_back_as_exported(workspace):
    integer, time = {"type": "integer"}, {"type": "string", "format": "date-time"}
    wide_integer = integer | {"format": "decimal38"}
    deep_schema, deep_value = integer, 1
    for _ in range(18):
        deep_schema, deep_value = make_object_schema(x=deep_schema), {"x": deep_value}
    columns = {
        "id": ({"type": "string"}, "a", "\0é😀"),
        "integer": (integer, -(2**63), 2**63),
        "wide": (wide_integer, 10**38 - 1, 1 - 10**38),
        "number": ({"type": "number"}, 5e-324, -1.7976931348623157e308),
        "boolean": ({"type": ["boolean", "null"]}, True, None),
        "time": (time, "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999Z"),
        "json": ({}, [1, "x"], {}),
        "null": ({"type": "null"}, None, None),
        "list": ({"type": "array", "items": make_object_schema(at=time)}, [{"at": f"{DAY}T00:00:00Z"}, {}], []),
        "map": ({"type": "object", "additionalProperties": {"type": "array", "items": wide_integer}}, {"k": [1]}, {}),
        "struct": (make_object_schema(userId=integer, userID=integer), {"userId": 1, "userID": 2}, {}),
        "deep": (deep_schema, deep_value, {}),
        **dict.fromkeys(["rd_day", "_rd_id", "a b,c=(d)", "a.b", '`"é', "É", "é", ""], (integer, 1, 2)),
    }
    schema = make_object_schema(**{name: column[0] for name, column in columns.items()})
    workspace.write_contract(schema, event_time=None, assembled_at=None)
    workspace.write_settings(publish=DELTA_PUBLISH)
    workspace.write_log(DAY, *({name: column[index] for name, column in columns.items()} for index in (1, 2)))
    workspace.ingest()
    open_table(workspace).create_checkpoint()
    workspace.ingest()
    assert (len(read_table(workspace)), open_table(workspace).version()) == (2, 0)
    assert_frame_equal(read_table(workspace), read_export(workspace), check_exact=True)


def test_each_schema_change_is_one_version(workspace):
    integer, number, string = ({"type": name} for name in ("integer", "number", "string"))

    def write_contract(version, nested_fields, migration=None, **fields):
        schema = make_object_schema(id=string, box=make_object_schema(**nested_fields), **fields)
        workspace.write_contract(schema, version=version, migration=migration, event_time=None, assembled_at=None)

    write_contract("1.0.0", {"x": integer, "y": integer}, n=integer, note=string)
    workspace.write_settings(end=NEXT_DAY, publish=DELTA_PUBLISH)
    for day in (DAY, NEXT_DAY):
        workspace.write_log(day, make_record(day, 7, note="text", box={"x": 1, "y": 2}))
    workspace.events.ingest()
    rename = {"forward": {"m": "n", "box.w": "box.x"}, "rollback": {"n": "m", "box.x": "box.w"}}
    for version, nested_fields, migration, fields in [
        ("1.1.0", {"x": integer, "y": integer, "z": string}, None, {"n": integer, "note": string, "added": string}),
        ("2.0.0", {"x": integer}, None, {"n": integer}),
        ("3.0.0", {"x": number}, None, {"n": number}),
        ("4.0.0", {"w": number}, rename, {"m": number}),
    ]:
        table_version, old_rows = open_table(workspace).version(), read_table(workspace)
        write_contract(version, nested_fields, migration, **fields)
        workspace.ingest()
        assert open_table(workspace).version() == table_version + 1
        assert_frame_equal(read_table(workspace), read_export(workspace))
        assert_frame_equal(read_table(workspace, table_version), old_rows)
    assert read_table(workspace).select("m", "box").rows() == [(7.0, {"w": 1.0})] * 2


def write_foreign_table(path):
    write_deltalake(path, pa.table({"id": ["theirs"]}))


def write_foreign_file(path):
    path.mkdir(parents=True)
    (path / "notes.txt").write_text("theirs")


def publish_other_ledger(path, publish_format="delta"):
    other = Workspace(path.parents[2] / "other")
    other.write_settings(publish={"path": str(path), "format": publish_format})
    other.write_log(DAY, make_record("theirs"))
    other.ingest()


@pytest.mark.parametrize("write_foreign_data", [write_foreign_table, write_foreign_file, publish_other_ledger])
def test_foreign_location_is_refused_and_untouched(workspace, write_foreign_data):
    write_foreign_data(path := get_table_path(workspace))
    files = read_files(path)
    with pytest.raises(readiness.StorageError, match="that dataset events of this ledger did not publish"):
        publish_two_days(workspace)
    assert read_files(path) == files
    assert workspace.read_kept_ids() == ["a", "b"]


def test_changing_format_is_refused_until_directory_is_moved_away(delta_workspace):
    path = get_table_path(delta_workspace)
    for publish, message in ((TABLE_DIRECTORY, "is a Delta table"), (DELTA_PUBLISH, "data.parquet, a file")):
        files = read_files(path)
        delta_workspace.write_settings(end=NEXT_DAY, publish=publish)
        with pytest.raises(readiness.StorageError, match=message):
            delta_workspace.ingest()
        assert read_files(path) == files
        shutil.rmtree(path)
        delta_workspace.ingest()
    assert (read_ids_and_days(delta_workspace), delta_workspace.project.verify().problems) == (INITIAL_ROWS, [])


@pytest.mark.parametrize(
    "change_table",
    [
        pytest.param(lambda table: table.update({"n": "5"}, predicate="id = 'a'"), id="rows"),
        pytest.param(lambda table: table.alter.add_columns(Field("theirs", "long")), id="columns"),
    ],
)
def test_table_that_another_program_changed_is_refused(delta_workspace, change_table):
    change_table(open_table(delta_workspace))
    files = read_files(get_table_path(delta_workspace))
    with pytest.raises(readiness.StorageError, match="another program wrote to the Delta table"):
        delta_workspace.ingest()
    assert read_files(get_table_path(delta_workspace)) == files
    assert len(delta_workspace.project.verify().problems) == 1


@pytest.mark.parametrize(
    ("damage_table", "problem"),
    [
        (lambda workspace: get_active_file(workspace).unlink(), "is missing"),
        (lambda workspace: get_active_file(workspace).write_bytes(b"damaged"), "is damaged"),
        (lambda workspace: shutil.rmtree(get_table_path(workspace) / "_delta_log"), "has no log"),
        (lambda workspace: open_table(workspace).restore(0), "does not have the published files"),
        (lambda workspace: max(get_table_path(workspace).glob("_delta_log/*.json")).write_text(""), "does not have"),
    ],
)
def test_verify_names_damage_and_ingest_repairs_it(delta_workspace, damage_table, problem):
    damage_table(delta_workspace)
    (message,) = delta_workspace.project.verify().problems
    assert problem in message
    delta_workspace.ingest()
    assert (read_ids_and_days(delta_workspace), delta_workspace.project.verify().problems) == (INITIAL_ROWS, [])


def test_unreadable_log_is_reported(delta_workspace):
    max(get_table_path(delta_workspace).glob("_delta_log/*.json")).write_text("damaged")
    (message,) = delta_workspace.project.verify().problems
    assert "cannot read _delta_log" in message and "delete it" in message and "<unknown>" not in message
    with pytest.raises(readiness.StorageError, match="cannot read _delta_log"):
        delta_workspace.ingest()


def test_files_of_old_versions_are_deleted_after_table_retention(delta_workspace):
    def add_record(record_id):
        delta_workspace.append_log(DAY, make_record(record_id))
        delta_workspace.ingest()

    first_file, user_file = get_active_file(delta_workspace), get_table_path(delta_workspace) / "notes.txt"
    user_file.write_text("theirs")
    for path in (first_file, user_file):
        os.utime(path, (0, 0))
    add_record("d")
    add_record("e")
    assert first_file.exists()
    open_table(delta_workspace).alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 0 seconds"})
    add_record("f")
    assert (first_file.exists(), user_file.exists()) == (False, True)
    assert_frame_equal(read_table(delta_workspace), read_export(delta_workspace))


def test_day_that_cannot_be_written_holds_back_the_version(delta_workspace, monkeypatch):
    replace_partition = DeltaDirectory.replace_partition

    def fail_on_next_day(directory, cursors, day, *arguments):
        if str(day) == NEXT_DAY:
            raise OSError("disk full")
        replace_partition(directory, cursors, day, *arguments)

    delta_workspace.append_log(NEXT_DAY, make_record("a", 2))
    with monkeypatch.context() as patch, pytest.raises(readiness.StorageError, match="disk full"):
        patch.setattr(DeltaDirectory, "replace_partition", fail_on_next_day)
        delta_workspace.ingest(NEXT_DAY)
    assert (read_ids_and_days(delta_workspace), delta_workspace.project.verify().problems) == (INITIAL_ROWS, [])
    delta_workspace.ingest(NEXT_DAY)
    assert (read_ids_and_days(delta_workspace), open_table(delta_workspace).version()) == ([], 2)


def test_version_includes_commit_that_another_writer_made_during_sync(delta_workspace, monkeypatch):
    sync_table = PublishSink._sync_table

    def commit_and_sync_table(sink, *arguments):
        monkeypatch.undo()
        delta_workspace.write_settings(end=NEXT_DAY)
        delta_workspace.append_log(NEXT_DAY, make_record("e"))
        delta_workspace.ingest(NEXT_DAY)
        sync_table(sink, *arguments)

    monkeypatch.setattr(PublishSink, "_sync_table", commit_and_sync_table)
    delta_workspace.append_log(DAY, make_record("d"))
    delta_workspace.ingest()
    assert read_ids_and_days(delta_workspace, version=2) == [*INITIAL_ROWS, ("d", DAY), ("e", NEXT_DAY)]


def test_long_running_process_postpones_version_unless_day_fails(workspace):
    workspace.set_time(f"{DAY}T12:00:00Z")
    workspace.write_settings(files=None, publish=DELTA_PUBLISH)
    workspace.set_tuning(publish_pause_ratio=1e9)
    writer, row_counts = workspace.events.writer, []
    with writer.post_commit_runner.throttle_sinks():
        for record in (make_record("a"), make_record("b"), make_record("c", "text")):
            writer.ingest_content(encode_lines(record), source_name="test")
            row_counts.append(len(read_table(workspace)))
    assert (row_counts, open_table(workspace).version()) == ([1, 1, 0], 1)


def test_missing_library_names_extra_and_loses_nothing(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "deltalake", None)
        patch.delitem(sys.modules, "readiness.export.delta_log", raising=False)
        with pytest.raises(readiness.StorageError, match="install readiness with its `delta` extra"):
            publish_two_days(workspace)
    assert not get_table_path(workspace).exists()
    workspace.events.ingest()
    assert read_ids_and_days(workspace) == INITIAL_ROWS


def test_outputs_and_inputs_may_not_overlap_table(delta_workspace, workspace):
    delta_workspace.write_settings(end=NEXT_DAY)
    with pytest.raises(readiness.UsageError, match="published or exported directory"):
        delta_workspace.events.export(get_table_path(delta_workspace) / "kept.parquet")
    with pytest.raises(readiness.SettingsError, match="publish"):
        workspace.write_settings(files="**/0*.json", publish=DELTA_PUBLISH)


def test_table_on_s3(tmp_path, s3):
    settings, filesystem, bucket = s3
    workspace = Workspace(tmp_path / "project", s3=settings)
    workspace.write_settings(publish={"path": f"s3://{bucket}/table", "format": "delta"})
    workspace.write_log(DAY, make_record("a"), make_record("b"))
    workspace.ingest()
    workspace.events.erase("id = 'a'", why="test")
    options = workspace.project.ledger.s3_filesystems.get_options(f"s3://{bucket}")
    table = DeltaTable(f"s3://{bucket}/table", storage_options=options)
    assert (table.version(), workspace.project.verify().problems) == (1, [])
    pa.fs.copy_files(f"{bucket}/table", str(tmp_path / "copy"), source_filesystem=filesystem)
    assert polars.read_delta(tmp_path / "copy")["id"].to_list() == ["b"]
    assert len(list(tmp_path.glob("copy/rd_day=*/*"))) == 1
