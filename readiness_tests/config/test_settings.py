"""Tests of loading `readiness.yaml`, and of the JSON Schemas for editors."""

import jsonschema_rs
import pytest
import yaml

import readiness
from readiness.api.editor_schemas import get_editor_schema
from readiness.common.extensions import PROFILES_DIRECTORY
from readiness_tests.support.workspace import DAY, Workspace, make_record

BASE_SETTINGS = "datasets:\n  events:\n    contract: contract\n    start: 2026-09-01\n"


@pytest.mark.parametrize(
    ("extra_settings", "expected_message"),
    [
        ("    provenence: measured\n", ":5: unknown key `provenence`; did you mean `provenance`"),
        ("    files: logs/{date}.jsonl\n", ":5: .*only placeholder is {day}"),
        ("    files: logs/{day:%d}.jsonl\n", ":5: .*year, month and day"),
        ("    files: {day}.jsonl\n", ":5: not valid YAML"),
        ("    files: logs\\{day}.jsonl\n", ":5: .*with /"),
        ("    retain: 90\n", ":5: .*such as 30min, 2h or 90d"),
        ("    publish: {path: out, include_faild: true}\n", ":5: .*did you mean `include_failed`"),
        ("    publish: {include_failed: true}\n", ":5: .*publish.path` is required"),
        ("    timezone: Denver\n", ":5: .*not a time zone"),
        ("    end: 2026-08-01\n", "`end` is before `start`"),
        ("    tolerate: {records_valid: 5}\n", ":5: .*from 0 to 1, or a percentage such as `5%`"),
        ("    tolerate: {records_valid: 101%}\n", ":5: .*less than or equal to 1"),
        ("    tolerate: 5%\n", ":5: .*such as `tolerate: {records_valid: 5%}`"),
        ("    files: logs/{day}/\n", r":5: .*is a directory; .* `logs/{day}/\*.jsonl`"),
        ("    files: \u201clogs/a.jsonl\u201d\n", ":5: .*curly quotes"),
        ("    missing:\n", ":5: .*missing` has no value"),
        ("    files: logs/\n", r":5: .*is a directory; .* `logs/\*.jsonl`"),
        ("    files: contract\n", r":5: .*is a directory; .* `contract/\*.jsonl`"),
        (
            "    tolerate: {record_valid: 0.1}\n",
            ":5: there is no check or rule `record_valid`; did you mean",
        ),
        ("database: ${READINESS_UNSET}\n", ":5: the environment variable READINESS_UNSET is not set"),
        ("database: mysql://user:hunter2@127.0.0.1:${CLOSED_PORT}/name\n", "PostgreSQL or a SQLite file"),
        ("    alert: {webhook: hunter2}\n", ":5: .*expected a URL"),
    ],
)
def test_invalid_setting_error_names_line_and_cause(
    workspace, closed_port, monkeypatch, extra_settings, expected_message
):
    monkeypatch.setenv("CLOSED_PORT", str(closed_port))
    (workspace.directory / "readiness.yaml").write_text(BASE_SETTINGS + extra_settings)
    with pytest.raises(readiness.SettingsError, match=expected_message) as exception_info:
        readiness.open(workspace.directory)["events"].ingest()
    assert "hunter2" not in str(exception_info.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_load_with_windows_encoding_and_expand_variables_as_text(workspace, monkeypatch, encoding):
    monkeypatch.setenv("LOGS", "a: b #c")
    (workspace.directory / "readiness.yaml").write_text(
        BASE_SETTINGS + "    files: ${LOGS}/{day}.jsonl\n", encoding=encoding, newline="\r\n"
    )
    assert readiness.open(workspace.directory)["events"].settings.files == "a: b #c/{day}.jsonl"


def test_project_directory_may_contain_glob_characters_and_quotes(tmp_path):
    workspace = Workspace(tmp_path / "it's [a] *day=1? 100%")
    workspace.write_log(DAY, make_record("a"))
    assert (workspace.ingest().verdict, workspace.read_kept_ids()) == ("pass", ["a"])


def test_editor_schemas_accept_valid_documents_and_reject_unknown_key(workspace, closed_port):
    workspace.write_settings(
        publish="out",
        grace="2h",
        tolerate={"records_valid": 0.1},
        alert={"webhook": f"https://127.0.0.1:{closed_port}"},
    )
    documents = {
        "settings": yaml.safe_load((workspace.directory / "readiness.yaml").read_text()),
        "contract": yaml.safe_load((PROFILES_DIRECTORY / "timing/contract.yaml").read_text()),
        "report": workspace.events.report().model_dump(mode="json"),
    }
    for kind, document in documents.items():
        jsonschema_rs.validate(get_editor_schema(kind), document)
        assert not jsonschema_rs.is_valid(get_editor_schema(kind), document | {"verdict": "good"})


def test_tolerance_may_be_a_percentage(workspace):
    workspace.write_settings(tolerate={"records_valid": "0.7%", "lines_open": "100 %"})
    assert workspace.events.settings.tolerate == {"records_valid": 0.007, "lines_open": 1}
