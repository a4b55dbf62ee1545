"""Errors for settings and schema files that are misnamed or do not parse."""

import pytest

import readiness


@pytest.mark.parametrize(
    ("line", "expected_cause"),
    [
        ("// the id", "a comment"),
        ('"title": "a", /* the id */', "a comment"),
        ("\u201ctitle\u201d: \u201ca\u201d,", "curly quotes"),
        ("\"title\": 'a',", "single quotes"),
        ('"required": ["a",],', "a trailing comma"),
        ('"pattern": "\\d+",', "a backslash"),
        ('"additionalProperties": False,', "Python's"),
        ('"title": "NaN", "maximum": NaN,', "NaN is not a number"),
    ],
)
def test_json_error_names_line_and_cause(tmp_path, line, expected_cause):
    (tmp_path / "schema.json").write_text(f'{{\n  {line}\n  "type": "object"\n}}', encoding="utf-8")
    with pytest.raises(readiness.ContractError, match=f"schema.json:2: not valid JSON: {expected_cause}"):
        readiness.load_contract(tmp_path / "schema.json")


@pytest.mark.parametrize("value", ["{day}.jsonl", "{day}/*.jsonl  # daily", "{day:%Y/%m/%d}.log", "*.jsonl", "{day}"])
def test_unquoted_pattern_error_asks_for_quotes(tmp_path, value):
    (tmp_path / "readiness.yaml").write_text(f"datasets:\n  a:\n    files: {value}\n    contract: timing\n")
    with pytest.raises(
        readiness.SettingsError, match=r":3: .*(quotes around.*`files`|files` must be text: put quotes)"
    ):
        readiness.open(tmp_path)


def test_empty_file_error_says_so(tmp_path):
    (tmp_path / "schema.json").write_text("\n")
    with pytest.raises(readiness.ContractError, match="the file is empty"):
        readiness.load_contract(tmp_path / "schema.json")


def test_unclosed_mapping_is_not_blamed_on_quotes(tmp_path):
    (tmp_path / "readiness.yaml").write_text("datasets:\n  a:\n    expect: {files: 1\n    contract: timing\n")
    with pytest.raises(readiness.SettingsError, match="expected ',' or '}'"):
        readiness.open(tmp_path)


def test_misnamed_settings_file_does_not_select_parent_project(workspace, monkeypatch):
    directory = workspace.directory / "other"
    directory.mkdir()
    (directory / "readiness.yml").write_text("datasets: {a: {contract: timing}}")
    monkeypatch.chdir(directory)
    for argument in (None, directory):
        with pytest.raises(readiness.SettingsError, match=r"readiness\.yml is not read; rename it to readiness\.yaml"):
            readiness.open(argument)
