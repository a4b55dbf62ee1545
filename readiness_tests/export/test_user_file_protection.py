"""No command deletes or overwrites a file that readiness did not write, or that another part of it maintains."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import readiness
from readiness_tests.support.processes import reserve_closed_port
from readiness_tests.support.workspace import DAY, NEXT_DAY, Workspace, encode_lines, make_record, run_cli

PARTITION_FILE = f"rd_day={DAY}/data.parquet"


def write_file(path, content=b"user content"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_settings(workspace, events=None, other=None, **project_settings):
    common_settings = {"contract": "contract", "start": DAY, "end": DAY}
    datasets = {
        "events": common_settings | {"files": "logs/{day}.jsonl"} | (events or {}),
        "other": common_settings | {"files": "other/{day}.jsonl"} | (other or {}),
    }
    (workspace.directory / "readiness.yaml").write_text(yaml.safe_dump(project_settings | {"datasets": datasets}))


@pytest.fixture(scope="module")
def closed_s3_settings():
    """`s3` settings with a closed local port, so that an `s3://` output cannot reach a server."""
    with reserve_closed_port() as port:
        yield {"endpoint": f"http://127.0.0.1:{port}", "region": "us-east-1", "access_key": "a", "secret_key": "b"}


@pytest.fixture(scope="module")
def populated_template(tmp_path_factory, closed_s3_settings):
    """Two ingested datasets, with every kind of file that a project reads or maintains."""
    workspace = Workspace(tmp_path_factory.mktemp("populated") / "project")
    other_settings = {"contract": "derived", "publish": "published", "totals": "totals.csv"}
    write_settings(workspace, other=other_settings, s3=closed_s3_settings)
    write_file(workspace.directory / "derived/contract.yaml", b"extends: ../base\nschema: schema.json\n")
    write_file(workspace.directory / "derived/schema.json", b'{"$ref": "parts/shared.json"}')
    write_file(workspace.directory / "derived/parts/shared.json", b'{"type": "object"}')
    shutil.copytree(workspace.directory / "contract", workspace.directory / "base")
    write_file(workspace.directory / "totals.csv", f"day,total\n{DAY},1\n".encode())
    write_file(workspace.directory / "key.asc")
    write_file(workspace.directory / "workspace.yaml")
    write_file(workspace.directory / f"other/{DAY}.jsonl", encode_lines(make_record("b")))
    write_file(workspace.directory / "other/manifest.yaml")
    write_file(workspace.directory / "archive/linked.jsonl", encode_lines(make_record("c")))
    (workspace.directory / f"other/{NEXT_DAY}.jsonl").symlink_to("../archive/linked.jsonl")
    (workspace.directory / "other_link").symlink_to("other")
    (workspace.directory / "latest.jsonl").symlink_to(f"other/{DAY}.jsonl")
    workspace.write_log(DAY, make_record("a"))
    workspace.reopen()
    for dataset in workspace.project.values():
        assert dataset.ingest().verdict != "fail"  # The linked file is past `end`, which warns.
    # Added last, since a contract without the gate G1 cannot be ingested with `trusted_keys`.
    write_settings(workspace, other=other_settings | {"trusted_keys": ["key.asc"]}, s3=closed_s3_settings)
    workspace.reopen()
    workspace.events.export(workspace.directory / "exported")
    return workspace


@pytest.fixture
def populated_workspace(populated_template, tmp_path):
    return populated_template.copy_to(tmp_path / "project")


RESERVED_OUTPUTS = {
    f"other/{DAY}.jsonl": "datasets.other.files",
    "other/2030-01-01.jsonl": "datasets.other.files",
    f"logs/../other/{DAY}.jsonl": "datasets.other.files",
    f"other_link/{DAY}.jsonl": "datasets.other.files",
    "latest.jsonl": "datasets.other.files",
    "archive/linked.jsonl": "datasets.other.files",
    "other/manifest.yaml": "datasets.other.files",
    "totals.csv": "datasets.other.totals",
    "key.asc": "datasets.other.trusted_keys",
    "contract/contract.yaml": "datasets.events.contract",
    "base/schema.json": "datasets.other.contract",
    "derived/parts/shared.json": "datasets.other.contract",
    "readiness.yaml": "readiness.yaml",
    "workspace.yaml": "workspace.yaml",
    ".readiness/ledger.sqlite": "database",
    ".readiness/ledger.sqlite-wal": "database",
    ".readiness/ledger-id": "storage",
    ".readiness/data/events/new.jsonl": "storage",
    ".readiness/dagster/dagster.yaml": "Dagster",
    f"published/{PARTITION_FILE}": "datasets.other.publish",
    "published.status.parquet": "datasets.other.publish.status",
    "published/new.jsonl": "datasets.other.publish",
    f"exported/{PARTITION_FILE}": "exported directory",
    "exported/new.jsonl": "exported directory",
}


def test_every_api_output_rejects_reserved_paths(populated_workspace):
    files_before = read_files(populated_workspace.directory)
    sample_path = populated_workspace.get_log_path(DAY)
    for name, description in RESERVED_OUTPUTS.items():
        output = populated_workspace.directory / name
        with pytest.raises(readiness.UsageError, match=f"overlaps .*{description}"):
            populated_workspace.events.report(html=output)
        with pytest.raises(readiness.UsageError, match=f"overlaps .*{description}"):
            readiness.check(sample_path, contract="timing", html=output)
        for write_output in (
            populated_workspace.events.export,
            lambda path: populated_workspace.events.report(rejected=path),
            lambda path: populated_workspace.events.release(path, key="unused"),
            lambda path: readiness.check(sample_path, contract="timing", kept=path),
            lambda path: readiness.check(sample_path, contract="timing", rejected=path),
        ):
            with pytest.raises(readiness.UsageError, match="cannot write"):
                write_output(output)
    assert read_files(populated_workspace.directory) == files_before


@pytest.mark.parametrize(
    "arguments",
    [
        ["export", "events", "-o", f"other/{DAY}.jsonl"],
        ["report", "events", "--rejected", f"other/{DAY}.jsonl"],
        ["report", "events", "--html", ".readiness/ledger.sqlite"],
        ["export", "events", "-o", "published"],
        ["export", "other", "-o", "published"],
        ["export", "events", "-o", "x.tsv"],
        ["export", "events", "-o", "s3://bucket/kept.parquet"],
        ["report", "events", "--html", "same.txt", "--rejected", "./same.txt"],
        ["check", f"logs/{DAY}.jsonl", "--contract", "contract", "--kept", "kept.csv"],
        ["demo", "published"],
    ],
    ids=" ".join,
)
def test_command_with_unsafe_output_exits_with_2_and_changes_no_file(populated_workspace, arguments):
    files_before = read_files(populated_workspace.directory)
    process = populated_workspace.run_cli(*arguments)
    assert (process.returncode, process.stderr[:19]) == (2, "error: cannot write")
    assert read_files(populated_workspace.directory) == files_before


def test_outputs_adjacent_to_reserved_paths_are_written_and_replaced(populated_workspace):
    for _ in range(2):
        for name in ("kept.jsonl", "other/kept.parquet", "contract/kept.jsonl", "kept.2026", "kept.v2/"):
            assert populated_workspace.events.export(f"{populated_workspace.directory}/{name}").rows == 1
        # A Hive layout that the user maintains with one export for each day.
        for day in (DAY, NEXT_DAY):
            populated_workspace.events.export(populated_workspace.directory / f"user/rd_day={day}/data.parquet")
    assert (populated_workspace.directory / "kept.v2" / PARTITION_FILE).is_file()


def test_check_protects_project_with_unset_environment_variables(populated_workspace):
    write_settings(populated_workspace, other={"alert": {"webhook": "${READINESS_UNSET}"}})
    with pytest.raises(readiness.UsageError, match=r"datasets\.other\.files"):
        readiness.check(
            populated_workspace.get_log_path(DAY),
            contract="timing",
            rejected=populated_workspace.directory / f"other/{DAY}.jsonl",
        )
    readiness.check(
        populated_workspace.get_log_path(DAY), contract="timing", html=populated_workspace.directory / "report.html"
    )


def test_check_without_project_protects_contract_and_manifest(tmp_path):
    schema = write_file(tmp_path / "schema.json", b'{"type": "object"}')
    data, manifest = write_file(tmp_path / "data.jsonl", b"{}\n"), write_file(tmp_path / "manifest.yaml")
    files_before = read_files(tmp_path)
    for output in (schema, data, manifest):
        with pytest.raises(readiness.UsageError, match="overlaps the input"):
            readiness.check(data, contract=readiness.load_contract(schema), html=output)
    assert read_files(tmp_path) == files_before


def test_ledger_and_publish_directory_outside_any_project_are_protected(populated_workspace, tmp_path):
    external_directory = tmp_path / "external"
    second_workspace = Workspace(
        tmp_path / "second", storage=f"{external_directory}/storage", database=f"sqlite:///{external_directory}/db"
    )
    second_workspace.write_settings(publish=f"{external_directory}/published")
    second_workspace.write_log(DAY, make_record("z"))
    second_workspace.ingest()
    files_before = read_files(external_directory)
    for output in filter(files_before.get, files_before):  # A lock file is empty, and may be replaced.
        with pytest.raises(readiness.UsageError, match="overlaps"):
            populated_workspace.events.report(html=output)
    with pytest.raises(readiness.UsageError, match="other than an earlier export"):
        populated_workspace.events.export(external_directory / "published")
    assert read_files(external_directory) == files_before


def test_ingest_and_erase_preserve_user_files_in_shared_storage_directory(workspace):
    write_settings(workspace, storage="lake", events={"files": "lake/raw/{day}.jsonl", "publish": "lake/kept"})
    names = [
        f"data/events/{DAY}/source.jsonl",
        f"data/events/{DAY}/rows-1.parquet",
        "data/events/backup/rows-1-0123456789abcdef.parquet",
        "staging/my_table/part-0.parquet",
        "staging/my_table.lock",
        "staging/0123456789abcdef/part-0.parquet",
        ".kept.staging/notes/a.txt",
        f"kept/rd_day={DAY}/notes.txt",
    ]
    for name in names:
        write_file(workspace.directory / "lake" / name)
    write_file(workspace.directory / f"lake/raw/{DAY}.jsonl", encode_lines(make_record("a"), make_record("b")))
    files_before = read_files(workspace.directory)
    workspace.reopen()
    assert workspace.ingest().counts.kept == 2
    assert workspace.events.erase("id = 'a'", why="requested").records == 1
    assert read_files(workspace.directory).items() >= files_before.items()


@pytest.mark.parametrize("name", ["rd_day=2025-01-01/notes.txt", "rd_day=2025-01-01/data.parquet", "rd_day=x", "a.txt"])
@pytest.mark.parametrize("has_earlier_export", [False, True])
def test_directory_export_preserves_user_file(populated_workspace, name, has_earlier_export):
    directory = populated_workspace.directory / ("exported" if has_earlier_export else "lake")
    pq.write_table(pa.table({"user_column": [1]}), write_file(directory / name))
    files_before = read_files(populated_workspace.directory)
    with pytest.raises(readiness.UsageError, match=f"other than an earlier export .*{name}"):
        populated_workspace.events.export(directory)
    assert read_files(populated_workspace.directory) == files_before


def test_publish_preserves_file_of_user_or_of_another_ledger(populated_workspace, tmp_path):
    pq.write_table(pa.table({"user_column": [1]}), write_file(tmp_path / "user" / PARTITION_FILE))
    populated_workspace.write_settings(publish=str(tmp_path / "shared"))
    populated_workspace.ingest()
    second_workspace = Workspace(tmp_path / "second")
    second_workspace.write_log(DAY, make_record("z"))
    for directory in (tmp_path / "user", tmp_path / "shared"):
        files_before = read_files(directory)
        second_workspace.write_settings(publish=str(directory))
        with pytest.raises(readiness.StorageError, match="was not published by dataset events of this ledger"):
            second_workspace.ingest()
        assert read_files(directory) == files_before


def test_publish_replaces_corrupt_published_file(populated_workspace):
    published_path = write_file(populated_workspace.directory / "published" / PARTITION_FILE, b"PAR1 truncated")
    populated_workspace.project["other"].erase("id = 'b'", why="requested")
    assert pq.read_table(published_path).num_rows == 0


def test_demo_preserves_existing_user_report(tmp_path):
    report_path = write_file(tmp_path / "report-inbound.html")
    assert (run_cli("demo", tmp_path).returncode, read_files(tmp_path)) == (2, {report_path: b"user content"})


def test_suggest_preserves_file_named_like_its_temporary_file(populated_workspace):
    user_file = write_file(populated_workspace.directory / "contract/.schema.json.new")
    populated_workspace.append_log(DAY, make_record("d", coupon="x"))
    populated_workspace.ingest()
    assert populated_workspace.run_cli("contract", "suggest", "events", "--write").returncode == 0
    assert "coupon" in json.loads((populated_workspace.directory / "contract/schema.json").read_text())["properties"]
    assert user_file.read_bytes() == b"user content"


@pytest.mark.parametrize(
    ("option", "name"), [("--rejected", "log.jsonl"), ("--html", "notes.txt"), ("--kept", "table.parquet")]
)
def test_check_replaces_only_its_own_earlier_output(workspace, option, name):
    workspace.write_log(DAY, make_record("a"), make_record("b", "invalid"))
    user_file = write_file(workspace.directory / name, encode_lines(make_record("mine")))
    command = ["check", workspace.get_log_path(DAY), "--contract", "contract", option]
    result = workspace.run_cli(*command, user_file)
    assert (result.returncode, user_file.read_bytes()) == (2, encode_lines(make_record("mine")))
    assert "is not an earlier" in result.stderr
    user_file.unlink()
    assert [workspace.run_cli(*command, user_file).returncode for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_export_replaces_only_an_earlier_export(populated_workspace, name):
    path = populated_workspace.directory / name
    pq.write_table(pa.table({"id": ["mine"]}), path)
    with pytest.raises(readiness.UsageError, match="not an earlier export"):
        populated_workspace.events.export(path, day=DAY)
    assert pq.read_table(path)["id"].to_pylist() == ["mine"]
    path.unlink()
    assert [populated_workspace.events.export(path, day=DAY).rows for _ in range(2)] == [1, 1]
