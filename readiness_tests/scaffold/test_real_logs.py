"""End-to-end tests of the command line on third-party Zeek and dbt logs.

`check` validates files without storing them, and `ingest` stores them. Both report a `fingerprint`, a hash of the
*kept* (valid, deduplicated) records. Each `uid` in the DNS log has several different records, so with that id alone all
are excluded as RD-CONFLICT. `workspace` is a temporary project with one dataset.
"""

import json
import shutil

import pytest

from readiness_tests.support.outside_data import get_outside_path
from readiness_tests.support.workspace import DAY, run_cli

STRING_SCHEMA = {"type": "string"}
ZEEK_SCHEMA = {
    "type": "object",
    "required": ["ts", "uid"],
    "properties": {
        "ts": {"type": "string", "format": "date-time"},
        "uid": STRING_SCHEMA,
        "id.orig_h": STRING_SCHEMA,
        "id.orig_p": {"type": "integer"},
    },
}


@pytest.mark.parametrize(
    ("log_name", "id_fields", "expected_kept", "expected_excluded"),
    [("ssl", ["uid"], 2500, 0), ("dns", ["uid", "ts"], 3000, 0), ("dns", ["uid"], 0, 3000)],
)
def test_check_and_ingest_agree_on_zeek_logs(workspace, log_name, id_fields, expected_kept, expected_excluded):
    workspace.write_contract(
        ZEEK_SCHEMA,
        id=id_fields,
        event_time="ts",
        assembled_at=None,
        rules=[{"name": "port", "check": '"id.orig_p" < 65536'}],
    )
    workspace.write_log(DAY, get_outside_path(f"events/zeek/{log_name}.jsonl").read_bytes())
    check_report = json.loads(
        workspace.run_cli("check", workspace.get_log_path(DAY), "--contract", "contract", "--json").stdout
    )
    ingest_report = json.loads(workspace.run_cli("ingest", "--day", DAY, "--json").stdout)
    assert check_report["counts"] == ingest_report["counts"]
    assert check_report["fingerprint"] == ingest_report["fingerprint"]
    assert (check_report["counts"]["kept"], check_report["counts"]["excluded"]) == (expected_kept, expected_excluded)
    expected_codes = {"RD-CONFLICT"} if expected_excluded else set()
    assert {finding["code"] for finding in check_report["findings"]} == expected_codes


@pytest.mark.parametrize(
    ("sample_path", "file_name"),
    [("zeek/dns.jsonl", "dns-2018-03-24.jsonl"), ("dbt/postgres-build_logs.jsonl", "dbt.log")],
)
def test_init_ingest_export_round_trips_every_record(tmp_path, sample_path, file_name):
    source_path = shutil.copy(get_outside_path(f"events/{sample_path}"), tmp_path / file_name)
    for command in (["init", "--from", file_name], ["ingest"], ["export", "-o", "out.jsonl"]):
        assert run_cli(*command, cwd=tmp_path).returncode == 0

    def read_records(path):
        """Return each record as JSON with sorted keys, without the `_rd_` columns that export adds."""
        records = [
            {key: value for key, value in json.loads(line).items() if not key.startswith("_rd_")}
            for line in path.read_text().splitlines()
        ]
        return [json.dumps(record, sort_keys=True) for record in records]

    assert read_records(tmp_path / "out.jsonl") == read_records(source_path)


def test_init_on_directory_skips_files_without_records(tmp_path):
    assert run_cli("init", "--from", get_outside_path("events/zeek"), cwd=tmp_path).returncode == 0
    reports = json.loads(run_cli("ingest", "--all", "--json", cwd=tmp_path).stdout)
    assert {name: report["verdict"] for name, report in reports.items()} == dict.fromkeys(["dns", "ntp", "ssl"], "pass")
