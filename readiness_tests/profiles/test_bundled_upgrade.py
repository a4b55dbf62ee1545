"""Tests that a ledger continues after a bundled contract, which its contract is or extends, gets a new version."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import readiness
from readiness.common.extensions import PROFILES_DIRECTORY
from readiness.contract.bundled_base import BundledVersion, hash_base_layer, load_bundled_versions
from readiness.contract.loading import list_bundled_contracts
from readiness.profiles.timing.generator import GUARD
from readiness_tests.support.validation import make_timing_record
from readiness_tests.support.workspace import DAY

FORMAT_1_PROJECT = Path(__file__).parents[1] / "storage/format_1/project"
TIMING_0_1_0_SHA256 = "bb300b0b54b65ccc93901ad356b0ed9067da1a23a94d78ea1aa98624c387b4b8"


@pytest.mark.parametrize("name", list_bundled_contracts())
def test_versions_file_ends_with_current_contract(name):
    """A change to a bundled contract needs a new version, and a new entry in its `versions.yaml`."""
    contract = readiness.load_contract(name)
    rule_count = len(contract.spec.rules)
    expected = BundledVersion(contract.spec.version, rule_count, hash_base_layer(contract, rule_count))
    assert load_bundled_versions()[name][-1] == expected


@pytest.fixture
def timing_workspace(workspace):
    """A workspace with `timing` 0.1.0 in old/, and a log whose second record only that version accepts."""
    old_directory = workspace.directory / "old"
    old_directory.mkdir()
    spec, schema = (
        (PROFILES_DIRECTORY / "timing" / file_name).read_text() for file_name in ("contract.yaml", "schema.yaml")
    )
    (old_directory / "contract.yaml").write_text(spec.replace("version: 1.0.0", "version: 0.1.0"))
    old_schema = yaml.safe_load(schema.replace("$defs/whole_ms", "$defs/count"))
    del old_schema["$defs"]["whole_ms"]
    (old_directory / "schema.yaml").write_text(yaml.safe_dump(old_schema, sort_keys=False))
    assert readiness.load_contract(old_directory).sha256 == TIMING_0_1_0_SHA256
    records = [{"request_id": "a" * 16}, {"request_id": "b" * 16, "fetch_groups.0.cap_ms": 10**12}]
    workspace.write_log(DAY, GUARD, *map(make_timing_record, records))
    return workspace


def write_child_contract(workspace, **keys):
    (workspace.directory / "contract/contract.yaml").write_text(json.dumps(keys))
    workspace.reopen()


def test_timing_succeeds_its_earlier_version_and_old_commit_is_unchanged(timing_workspace):
    timing_workspace.write_settings(contract="old")
    old_report = timing_workspace.ingest()
    timing_workspace.write_settings(contract="timing")
    assert (old_report.counts.kept, timing_workspace.ingest().counts.kept) == (2, 1)
    assert timing_workspace.events.report(day=DAY, commit=old_report.commit) == old_report
    old_contract = readiness.load_contract(timing_workspace.directory / "old")
    assert timing_workspace.events.preview(old_contract, day=DAY).then.kept == 2


def test_extending_contract_needs_increment_only_for_its_own_changes(timing_workspace):
    rule = {"name": "has-stages", "check": "len(stages) > 0"}
    write_child_contract(timing_workspace, extends="../old", version="1.0.0")
    assert timing_workspace.ingest().counts.kept == 2
    write_child_contract(timing_workspace, extends="timing", version="1.0.0", rules=[rule])
    with pytest.raises(readiness.ContractError, match=r"What changed:\n  MAJOR  rules\.has-stages[^\n]*$"):
        timing_workspace.ingest()
    write_child_contract(timing_workspace, extends="timing", version="1.0.1", source={"id": "web"})
    assert timing_workspace.ingest().counts.kept == 1


def test_rollback_across_new_base_version_reverses_migration(timing_workspace):
    migration = {"forward": {"cache[].ttl_s": "ttl_s * 1000"}, "rollback": {"cache[].ttl_s": "ttl_s // 1000"}}
    write_child_contract(timing_workspace, extends="../old", version="1.0.0")
    timing_workspace.ingest("2026-09-02")
    fields = {"cache[].ttl_s": {"unit": "ms"}}
    write_child_contract(timing_workspace, extends="../old", version="2.0.0", fields=fields, migration=migration)
    timing_workspace.write_log(DAY, GUARD, make_timing_record({"cache.0.ttl_s": 5000}))
    timing_workspace.ingest()
    write_child_contract(timing_workspace, extends="timing", version="1.0.0")
    timing_workspace.ingest("2026-09-02")
    assert [row["cache"][0]["ttl_s"] for row in timing_workspace.read_rows(day=DAY)] == [5]


def test_released_inbound_project_ingests_and_releases_without_edits(tmp_path, signing_keys, monkeypatch):
    monkeypatch.setenv("FIXTURE_REDIS_URL", f"unix://{tmp_path}/unused")
    directory = shutil.copytree(FORMAT_1_PROJECT, tmp_path / "project")
    (directory / "ledger").rename(directory / ".readiness")
    dataset = readiness.open(directory)["inbound"]
    old_report = dataset.report(commit=dataset.report().commit)
    new_report = dataset.ingest()
    assert (old_report.verdict, new_report.verdict) == ("pass", "warn")
    assert [finding.rule for finding in new_report.findings] == ["has-references"]
    assert (new_report.contract.version, new_report.fingerprint) == ("2.1.0", old_report.fingerprint)
    assert dataset.report(commit=old_report.commit) == old_report
    assert dataset.release(tmp_path / "release", key=signing_keys.producer).rows == 2
