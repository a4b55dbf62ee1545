"""`~` in the paths of settings, contracts and the Python API."""

import json

import pytest

import readiness
from readiness_tests.support.workspace import DAY, SCHEMA, encode_lines, make_record, run_cli

SETTINGS = f"""
storage: ~/storage
database: sqlite:///~/ledger.sqlite
datasets:
  events:
    contract: ~/contract
    files: ~/logs/{{day}}.jsonl
    start: {DAY}
    end: {DAY}
    totals: ~/totals.csv
    publish: {{path: ~/published, status: ~/status.parquet}}
"""
LOG = f"~/logs/{DAY}.jsonl"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home directory with a project and its inputs. The working directory is elsewhere."""
    home = tmp_path / "home"
    contents = {
        "project/readiness.yaml": SETTINGS,
        "contract/contract.yaml": "extends: ~/base\n",
        "base/contract.yaml": "schema: ~/schema.json\nid: id\n",
        "schema.json": json.dumps(SCHEMA),
        "totals.csv": f"day,total\n{DAY},2\n",
        "reads.json": json.dumps([{"state": "ok", "day": DAY, "records": [make_record("b")]}]),
        f"logs/{DAY}.jsonl": encode_lines(make_record("a")).decode(),
    }
    for name, text in contents.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    yield home
    assert not list(tmp_path.rglob("~"))


def list_absent(directory, *names):
    return [name for name in names if not (directory / name).exists()]


def test_project_expands_settings_and_arguments(home):
    events = readiness.open("~/project")["events"]
    assert (events.ingest().verdict, events.preview("~/contract").then.kept) == ("pass", 1)
    events.export("~/out.parquet")
    events.export("~/partitioned/")
    events.report(html="~/report.html", rejected="~/rejected.jsonl")
    assert events.ingest(reads="~/reads.json").counts.kept == 2
    assert not list_absent(home, "storage", "ledger.sqlite", "published", "status.parquet")
    assert not list_absent(home, "out.parquet", "partitioned", "report.html", "rejected.jsonl")


def test_check_expands_arguments(home):
    outputs = {"kept": "~/kept.parquet", "rejected": "~/rejected.jsonl", "html": "~/report.html"}
    assert readiness.check(LOG, contract="~/contract", reads="~/reads.json", **outputs).counts.kept == 2
    assert not list_absent(home, "kept.parquet", "rejected.jsonl", "report.html")


def test_output_may_not_overwrite_input_that_is_spelled_with_tilde(home):
    with pytest.raises(readiness.UsageError, match="overlaps the input"):
        readiness.check(reads="~/reads.json", contract="~/contract", rejected=home / "reads.json")
    with pytest.raises(readiness.UsageError, match=r"overlaps `datasets\.events\.contract`"):
        readiness.open("~/project")["events"].report(rejected="~/schema.json")


def test_unknown_user_is_an_ordinary_file_name(home):
    (home.parent / "~backup.jsonl").write_bytes(encode_lines(make_record("a")))
    assert readiness.check("~backup.jsonl", contract="~/contract").counts.kept == 1


def test_init_expands_arguments_that_the_shell_does_not(home):
    assert run_cli("init", "~/new", f"--from={LOG}", "--contract=~/contract").returncode == 0
    assert readiness.open(home / "new").get_dataset().ingest().counts.kept == 1
