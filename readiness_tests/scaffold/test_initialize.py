"""Tests of `initialize_project`, which implements `readiness init`.

It writes readiness.yaml and Dagster's settings from sample files, and returns notes for the user. Its third argument is
an existing contract (a schema with rules), or None to infer one. `closed=True` rejects keys that the samples lack. In
the dataset's settings, `files` is a glob in which `{day}` is a date, and `start` and `end` are its first and last day.
`kept` counts the valid, deduplicated records.
"""

import bz2
import glob
import gzip
import json
from datetime import UTC, date, datetime

import pytest
import yaml

import readiness
from readiness.common.errors import UsageError
from readiness.contract import load_contract
from readiness.scaffold import initialize_project
from readiness_tests.support.outside_data import OUTSIDE

EVENTS_DIRECTORY = OUTSIDE / "events"
SAMPLE_LINES = b"".join(b'{"id": "e%d", "ts": "2026-09-01T12:00:00Z"}\n' % index for index in range(3))


def write_file(directory, name, content=SAMPLE_LINES):
    """Write `content`, compressed if `name` ends in .gz or .bz2, and return the path."""
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes({".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)(content))
    return path


def read_dataset_settings(project_directory):
    [settings] = yaml.safe_load((project_directory / "readiness.yaml").read_bytes())["datasets"].values()
    return settings


def check_with_project_contract(project_directory, files):
    return readiness.check(
        files, contract=project_directory / read_dataset_settings(project_directory)["contract"]
    ).counts


@pytest.mark.skipif(not EVENTS_DIRECTORY.exists(), reason="third-party test data is not in ../shared/outside")
@pytest.mark.parametrize("file", sorted(EVENTS_DIRECTORY.rglob("*.jsonl")), ids=lambda file: file.stem)
def test_contract_inferred_from_real_log_keeps_every_record(tmp_path, file):
    initialize_project(tmp_path, [file], None, closed=True)
    assert check_with_project_contract(tmp_path, [file]).kept == len(file.read_bytes().splitlines())


@pytest.mark.parametrize(
    ("names", "expected_pattern"),
    [
        (["logs/2026-09-01.jsonl"], "logs/{day}.jsonl"),
        (["app_20260901.jsonl.gz"], "app_{day:%Y%m%d}.jsonl.gz"),
        (["app-2026-09-01.jsonl.gz", "app-2026-09-02.jsonl"], "app-{day}.jsonl*"),
        (["2026/09/01/13/v2.jsonl"], "{day:%Y/%m/%d}/*/v2.jsonl"),
        (["2026/09/a-2026-09-01.jsonl"], "{day:%Y/%m}/a-{day}.jsonl"),
        (["dt=2026-09-01/hour=03/part-0001.jsonl.bz2"], "dt={day}/hour=*/part-*.jsonl.bz2"),
        (["year=2026/month=09/day=01/a.jsonl"], "year={day:%Y/month=%m/day=%d}/a.jsonl"),
        (["2026-09-01T13-00-00Z.jsonl"], "{day}T*Z.jsonl"),
        (["a-2026090113.jsonl"], "a-{day:%Y%m%d}*.jsonl"),
        (["north-2026-09-01.jsonl", "south-2026-09-01.jsonl"], "*-{day}.jsonl"),
        (["copy-2025-01-01/2026-09-01.jsonl"], "copy-2025-01-01/{day}.jsonl"),
        (["app.log"], "app.log*"),
        (["app.log.1", "app.log.2.gz"], "app.log*"),
        (["app.log", "app.log-20260901.gz"], "app.log*"),
        (["app.log.2026-09-01"], "app.log.{day}"),
        (["logs/a.jsonl", "logs/2026-09-01.jsonl"], "logs/*.jsonl*"),
        (["20261301.jsonl"], "20261301.jsonl*"),
        (["a [1]*?/${HOME} {day} 50%: #$2026-09-01.jsonl"], "a [[]1][*][?]/[$]{{HOME}} {{day}} 50%: #[$]{day}.jsonl"),
    ],
)
def test_file_pattern_is_generalized_from_sample_paths(tmp_path, names, expected_pattern):
    initialize_project(tmp_path, [write_file(tmp_path, name) for name in names], None, closed=False)
    assert read_dataset_settings(tmp_path)["files"] == expected_pattern
    day_globs = [expected_pattern.format(day=date(2026, 9, day)) for day in (1, 2)]
    matching_names = {name for day_glob in day_globs for name in glob.glob(day_glob, root_dir=tmp_path)}  # noqa: PTH207
    assert matching_names == set(names)


def test_end_is_set_if_last_file_is_old(tmp_path):
    files = [write_file(tmp_path, f"logs/2020-01-0{day}.jsonl") for day in (1, 2, 4)]
    notes = initialize_project(tmp_path / "new" / "project", files[1:2], None, closed=False)
    settings = read_dataset_settings(tmp_path / "new" / "project")
    assert settings["files"] == "../../logs/{day}.jsonl"
    assert (settings["start"], settings["end"]) == (date(2020, 1, 1), date(2020, 1, 4))
    assert any("no file for 1 day" in note for note in notes)


def test_end_is_not_set_if_last_file_is_current(tmp_path):
    write_file(tmp_path, f"logs/{datetime.now(UTC).date()}.jsonl")
    initialize_project(tmp_path, [tmp_path / "logs"], None, closed=False)
    assert set(read_dataset_settings(tmp_path)) == {"contract", "files", "start"}


def test_samples_are_parsed_as_check_parses_them(tmp_path):
    invalid_lines = b'{"id": "x", "n": NaN}\n{"id": "y", "n": 1, "n": 2}\n{"id": \n'
    file = write_file(
        tmp_path,
        "a.php.gz",
        b"\xef\xbb\xbf<?php exit; ?>\r\n\r\n" + SAMPLE_LINES.replace(b"\n", b"\r\n") + invalid_lines,
    )
    notes = " ".join(initialize_project(tmp_path, [file], None, closed=False))
    counts = check_with_project_contract(tmp_path, [file])
    assert (counts.kept, counts.excluded, counts.damaged_lines) == (3, 2, 1)
    assert "1 damaged line, from line 8" in notes
    assert "No contract can keep 2 samples" in notes


def test_samples_that_exceed_default_limits_are_kept(tmp_path):
    record = {"deep": json.loads('{"a":' * 100 + "1" + "}" * 100), "long": "x" * 5_000_000}
    file = write_file(tmp_path, "a.jsonl", json.dumps(record).encode())
    initialize_project(tmp_path, [file], None, closed=True)
    assert check_with_project_contract(tmp_path, [file]).kept == 1


def test_keys_with_special_characters_are_escaped_in_contract(tmp_path):
    file = write_file(
        tmp_path, "a.jsonl", json.dumps({"meta.id": "a", "meta": {"x": 1}, "#: [ts]": 1790000000}).encode()
    )
    initialize_project(tmp_path, [file], None, closed=False)
    contract = load_contract(tmp_path / read_dataset_settings(tmp_path)["contract"])
    assert (contract.id_paths, contract.parse_path(contract.spec.event_time.path)) == ([("meta.id",)], ("#: [ts]",))


def test_utf16_sample_is_named_in_error_and_nothing_is_written(tmp_path):
    file = write_file(tmp_path, "a.jsonl", SAMPLE_LINES.decode().encode("utf-16"))
    with pytest.raises(UsageError, match=r"a\.jsonl.*UTF-16"):
        initialize_project(tmp_path, [file], None, closed=False)
    assert list(tmp_path.iterdir()) == [file]


def test_pattern_that_matches_project_files_is_rejected(tmp_path):
    with pytest.raises(UsageError, match="also matches the project's own files"):
        initialize_project(tmp_path, [write_file(tmp_path, "1"), write_file(tmp_path, "2")], None, closed=False)


def test_existing_contract_is_referenced_not_copied(tmp_path):
    schema_path = write_file(tmp_path, "schemas/Shop Orders.json", b'{"type": "object"}')
    initialize_project(tmp_path / "one", [write_file(tmp_path, "2026-09-01.jsonl")], str(schema_path), closed=False)
    assert read_dataset_settings(tmp_path / "one")["contract"] == "../schemas/Shop Orders.json"
    initialize_project(tmp_path / "two", [], "timing", closed=False)
    assert read_dataset_settings(tmp_path / "two")["contract"] == "timing"
    assert sorted(file.name for file in (tmp_path / "two").iterdir()) == [
        "dagster.yaml",
        "readiness.yaml",
        "workspace.yaml",
    ]


def test_existing_files_are_not_overwritten(tmp_path):
    file, dagster_settings = write_file(tmp_path, "a.jsonl"), write_file(tmp_path, "dagster.yaml", b"# mine\n")
    initialize_project(tmp_path, [file], None, closed=False)
    assert dagster_settings.read_bytes() == b"# mine\n"
    with pytest.raises(UsageError, match=r"readiness\.yaml already exists"):
        initialize_project(tmp_path, [file], None, closed=False)
    (tmp_path / "readiness.yaml").unlink()
    with pytest.raises(UsageError, match=r"contract\.yaml already exists"):
        initialize_project(tmp_path, [file], None, closed=False)
