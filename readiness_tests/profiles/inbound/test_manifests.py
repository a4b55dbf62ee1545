"""Tests of how a data file's manifest is selected, parsed and verified, which quality gate G1 reports.

A *delivery* is a data file with its *manifest*, a YAML file that states the file's checksum, version and time window.
The *adjacent* manifest is in the data file's directory. `partition` (a day) and `window` restrict the records' event
times. `inbound_workspace` is a temporary project for measurement data. By default, its `write_delivery` writes ten
valid records, spread over the day, and their manifest, and `check_delivery` validates them without storing anything.
`counts.kept` counts the valid, deduplicated records.
"""

import gzip
import json

import pytest

import readiness
from readiness.reporting.record_history import render_record_history
from readiness_tests.profiles.inbound.deliveries import (
    InboundWorkspace,
    get_audited_manifest,
    get_gate_message,
    get_gate_results,
    list_failed_gates,
    make_records,
    write_manifest,
)
from readiness_tests.support.workspace import DAY, NEXT_DAY, encode_lines, make_record

CONTENT, NEXT_CONTENT = encode_lines(*make_records()), encode_lines(*make_records(NEXT_DAY))
# It contains the first five of the ten records.
MORNING_WINDOW = {"partition": None, "window": {"start": f"{DAY}T00:00:00Z", "end": f"{DAY}T13:55:00+02:00"}}


def test_file_without_manifest_fails_g1_until_manifest_is_added(tmp_path, new_database):
    inbound_workspace = InboundWorkspace(tmp_path / "project", database=new_database())
    inbound_workspace.write_log(f"{DAY}/data.jsonl", CONTENT)
    report_without_manifest = inbound_workspace.ingest()
    assert (list_failed_gates(report_without_manifest), get_gate_message(report_without_manifest, "G1")) == (
        ["G1"],
        f"logs/{DAY}/data.jsonl has no manifest",
    )
    rows = inbound_workspace.read_rows()
    inbound_workspace.write_delivery()
    assert inbound_workspace.ingest().verdict == "pass"
    assert inbound_workspace.read_rows() == rows
    assert list_failed_gates(inbound_workspace.events.report(day=DAY, commit=report_without_manifest.commit)) == ["G1"]
    assert inbound_workspace.project.verify().ok


def test_late_manifest_window_excludes_records_until_manifest_is_corrected(inbound_workspace):
    inbound_workspace.write_log(f"{DAY}/data.jsonl", CONTENT)
    assert inbound_workspace.ingest().counts.kept == 10
    inbound_workspace.write_delivery(**MORNING_WINDOW)
    windowed_report = inbound_workspace.ingest()
    assert (list_failed_gates(windowed_report), windowed_report.counts.kept, windowed_report.counts.processed) == (
        ["G1"],
        5,
        10,
    )
    assert [(finding.code, finding.count) for finding in windowed_report.findings] == [("RD-WINDOW", 5)]
    assert windowed_report.fingerprint == inbound_workspace.check_delivery().fingerprint
    inbound_workspace.write_delivery()
    assert (inbound_workspace.ingest().verdict, len(inbound_workspace.read_rows())) == ("pass", 10)


def test_late_manifest_of_undated_file_updates_earlier_day(inbound_workspace):
    inbound_workspace.write_settings(files="logs/in/*", end=None)
    inbound_workspace.set_time(f"{DAY}T23:00:00Z")
    inbound_workspace.write_log("in/data.jsonl", CONTENT)
    assert list_failed_gates(inbound_workspace.ingest()) == ["G1"]
    inbound_workspace.advance_clock(hours=2)
    write_manifest(inbound_workspace.get_log_path("in/manifest.yaml"), CONTENT)
    inbound_workspace.ingest(NEXT_DAY)
    assert inbound_workspace.events.report(day=DAY).verdict == "pass"
    assert inbound_workspace.project.audit()[-1]["days"] == [DAY, NEXT_DAY]


@pytest.mark.parametrize("day_order", [(DAY, NEXT_DAY), (NEXT_DAY, DAY)])
def test_repeat_outside_partition_fails_its_day_and_retracts_no_record(inbound_workspace, day_order):
    inbound_workspace.write_delivery()
    inbound_workspace.write_delivery([*make_records(NEXT_DAY), make_records()[0]], NEXT_DAY)
    for day in day_order:
        inbound_workspace.ingest(day)
    report = inbound_workspace.events.report(start=DAY, end=NEXT_DAY)
    assert [(day.verdict, day.counts.kept) for day in report.days] == [("pass", 10), ("fail", 10)]
    assert len(inbound_workspace.read_rows()) == 20
    files = [inbound_workspace.get_log_path(f"{day}/data.jsonl") for day in day_order]
    assert readiness.check(files, contract=inbound_workspace.events.contract).fingerprint == report.fingerprint


def test_preview_and_quarantine_replay_apply_manifest_window(inbound_workspace):
    # The quarantine retains rejected lines, and a new contract validates them again. `then` is under the new contract.
    inbound_workspace.write_settings(quarantine="30d")
    inbound_workspace.write_delivery(**MORNING_WINDOW)
    assert inbound_workspace.ingest().counts.kept == 5
    inbound_workspace.write_contract(version="2.2.0", tau_calib="48h")
    assert inbound_workspace.events.preview(inbound_workspace.events.contract, day=DAY).then.kept == 5
    assert not inbound_workspace.events.suggest(day=DAY)[0].edits
    inbound_workspace.get_log_path(f"{DAY}/data.jsonl").unlink()
    assert inbound_workspace.ingest().counts.kept == 5


def test_withdrawn_file_no_longer_fails_g1(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.write_log(f"{DAY}/extra.jsonl", *make_records(seed=2))
    assert list_failed_gates(inbound_workspace.ingest()) == ["G1"]
    inbound_workspace.events.withdraw(2, why="not part of the delivery")  # Revokes read 2, that of extra.jsonl.
    assert inbound_workspace.events.report(day=DAY).verdict == "pass"


def test_polling_detects_manifest_that_file_pattern_does_not_match(inbound_workspace):
    inbound_workspace.write_settings(files="logs/{day}/data.jsonl", end=DAY)
    inbound_workspace.set_time(f"{NEXT_DAY}T01:00:00Z")
    inbound_workspace.write_log(f"{DAY}/data.jsonl", CONTENT)
    dataset = inbound_workspace.events
    with dataset.writer.open_sources() as sources:
        (source,) = (source for source in sources if source.is_configured)

        def ingest_changes():
            """Poll once, as a follower does, and return the number of days that were read."""
            day_count = 0
            for reader in source.poll(lambda: dataset.contract, dataset.settings.start, dataset.settings.end):
                with dataset.writer.open_ingester() as ingester:
                    source.acknowledge(ingester.ingest_reader(reader).committed_reads)
                day_count += 1
            return day_count

        assert (ingest_changes(), ingest_changes()) == (1, 0)
        write_manifest(inbound_workspace.get_log_path(f"{DAY}/manifest.yaml"), CONTENT)
        assert (ingest_changes(), dataset.report().verdict) == (1, "pass")


def test_manifest_argument_applies_to_check_and_ingest_until_adjacent_manifest_changes(inbound_workspace):
    inbound_workspace.write_delivery(version="9.0.0")
    manifest_argument = write_manifest(inbound_workspace.directory / "valid.yml", CONTENT)
    data_path = inbound_workspace.get_log_path(f"{DAY}/data.jsonl")
    assert list_failed_gates(inbound_workspace.check_delivery()) == ["G1"]
    assert (
        inbound_workspace.run_cli(
            "check", data_path, "--contract", "contract", "--manifest", manifest_argument
        ).returncode
        == 0
    )
    assert inbound_workspace.run_cli("ingest", "--day", DAY, "--manifest", manifest_argument).returncode == 0
    inbound_workspace.sync_clock()
    assert inbound_workspace.ingest().verdict == "pass"
    inbound_workspace.write_delivery(version="8.0.0")
    assert "MAJOR version 8" in get_gate_message(inbound_workspace.ingest(), "G1")


def test_manifest_argument_overrides_valid_adjacent_manifest_of_single_file(inbound_workspace):
    inbound_workspace.write_delivery()
    assert list_failed_gates(
        inbound_workspace.check_delivery(manifest=write_manifest(inbound_workspace.directory / "wrong.yaml", b"other"))
    ) == ["G1"]


def test_manifest_argument_for_day_range_applies_to_file_with_matching_checksum(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.write_log(f"{NEXT_DAY}/data.jsonl", NEXT_CONTENT)
    manifest_argument = write_manifest(inbound_workspace.directory / "second.yaml", NEXT_CONTENT, NEXT_DAY)
    assert inbound_workspace.events.ingest(start=DAY, end=NEXT_DAY, manifest=manifest_argument).verdict == "pass"


def test_standard_input_is_verified_against_manifest_argument(inbound_workspace):
    arguments = ("check", "-", "--contract", "contract", "--manifest", inbound_workspace.write_delivery(), "--json")
    assert inbound_workspace.run_cli(*arguments, stdin=CONTENT).returncode == 0
    assert "does not have the checksum" in inbound_workspace.run_cli(*arguments, stdin=CONTENT + b"\n").stdout


def test_unusable_manifest_argument_raises_usage_error(inbound_workspace):
    manifest_path = inbound_workspace.write_delivery()
    with pytest.raises(readiness.UsageError, match="no such manifest"):
        inbound_workspace.check_delivery(manifest=inbound_workspace.directory / "absent.yaml")
    with pytest.raises(readiness.UsageError, match="no `quality_gates`"):
        readiness.check(inbound_workspace.get_log_path(f"{DAY}/data.jsonl"), contract="timing", manifest=manifest_path)
    with pytest.raises(readiness.UsageError, match="supplied reads"):
        inbound_workspace.ingest(reads=[{"state": "ok", "records": make_records()}], manifest=manifest_path)


def test_supplied_reads_require_no_manifest(inbound_workspace):
    assert set(
        get_gate_results(inbound_workspace.ingest(reads=[{"state": "ok", "records": make_records()}])).values()
    ) == {"pass"}


def test_manifests_and_signatures_are_not_read_as_data_files(inbound_workspace):
    inbound_workspace.write_delivery()
    for name in ("manifest.yaml.asc", "SIGNATURE.asc", "other.manifest.yaml"):
        inbound_workspace.write_log(f"{DAY}/{name}", b"no JSON")
    manifest_argument = write_manifest(inbound_workspace.get_log_path(f"{DAY}/named.yaml"), CONTENT)
    all_paths = list(manifest_argument.parent.iterdir())
    for report in (
        inbound_workspace.ingest(manifest=manifest_argument),
        readiness.check(all_paths, contract=inbound_workspace.events.contract, manifest=manifest_argument),
    ):
        assert (report.verdict, sum(report.read_states.values())) == ("pass", 1)
    with pytest.raises(readiness.UsageError, match="name the data file"):
        readiness.check(
            inbound_workspace.get_log_path(f"{DAY}/manifest.yaml"), contract=inbound_workspace.events.contract
        )


def test_manifest_is_not_read_as_data_file_for_contract_without_gates(workspace):
    workspace.write_settings(files="logs/{day}/*")
    workspace.write_log(f"{DAY}/data.jsonl", make_record("a"))
    workspace.write_log(f"{DAY}/manifest.yaml", b"producer: workspace")
    assert workspace.ingest().verdict == "pass"


def test_files_in_shared_directory_retain_manifest_after_it_is_overwritten(inbound_workspace):
    inbound_workspace.write_settings(files="logs/{day}.jsonl")
    for day, content in ((DAY, CONTENT), (NEXT_DAY, NEXT_CONTENT)):
        inbound_workspace.write_log(day, content)
        write_manifest(inbound_workspace.get_log_path("manifest.yaml"), content, day)
        inbound_workspace.ingest(day)
    assert inbound_workspace.events.ingest(start=DAY, end=NEXT_DAY).verdict == "pass"
    write_manifest(inbound_workspace.get_log_path(f"{DAY}.manifest.yaml"), b"other")
    assert f"logs/{DAY}.manifest.yaml" in get_gate_message(inbound_workspace.ingest(), "G1")


@pytest.mark.parametrize("hashed_form", ["stored", "decompressed"])
def test_checksum_of_compressed_file_may_cover_stored_or_decompressed_bytes(inbound_workspace, hashed_form):
    compressed_content = gzip.compress(CONTENT)
    inbound_workspace.write_log(f"{DAY}/data.jsonl.gz", compressed_content)
    write_manifest(
        inbound_workspace.get_log_path(f"{DAY}/manifest.yaml"),
        compressed_content if hashed_form == "stored" else CONTENT,
    )
    assert inbound_workspace.ingest().verdict == "pass"


def test_appending_to_file_after_manifest_fails_g1(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    inbound_workspace.append_log(f"{DAY}/data.jsonl", make_records(seed=2)[0])
    assert "does not have the checksum" in get_gate_message(inbound_workspace.ingest(), "G1")


def test_adjacent_manifest_is_found_in_s3(tmp_path, s3):
    settings, filesystem, bucket = s3
    inbound_workspace = InboundWorkspace(tmp_path / "project", s3=settings, storage=f"s3://{bucket}/ledger")
    inbound_workspace.write_settings(files=f"s3://{bucket}/{{day}}/*")
    for file in inbound_workspace.write_delivery().parent.iterdir():
        with filesystem.open_output_stream(f"{bucket}/{DAY}/{file.name}") as stream:
            stream.write(file.read_bytes())
    report = inbound_workspace.ingest()
    assert (report.verdict, get_gate_message(report, "G1")) == ("pass", "records fit the schema, 1 manifest verified")


@pytest.mark.parametrize(
    ("replacement", "expected_message"),
    [
        (("producer:", "maker:"), "manifest.yaml:1: `producer` is required"),
        (("partition:", "partiton:"), "manifest.yaml:6: unknown key `partiton`; did you mean `partition`?"),
        (("producer: readiness demo", "producer:"), "manifest.yaml:7: `producer` has no value"),
        (("producer: ", "producer:\N{NO-BREAK SPACE}"), "no-break spaces"),
        (("  algo", "\N{NO-BREAK SPACE}algo: a\nb:\n  c"), "manifest.yaml:2: not valid YAML: the file has no-break"),
        (("checksum:", "```yaml\nchecksum:"), "manifest.yaml:1: not valid YAML: remove the ``` lines"),
        (("algo: sha256", "algo: md5"), "manifest.yaml:2: `checksum.algo`: expected sha256"),
        (("23:59:00Z", "23:59:00"), "manifest.yaml:4: `created_at`: expected a time with its offset"),
        (("partition: '2026-09-01'", "partition: 2026-02-30"), "manifest.yaml:6: `partition`"),
        (("version: 2.1.0", "version: [2"), "not valid YAML"),
        (("version: 2.1.0", "version: 1.9.0"), "manifest.yaml is of MAJOR version 1 and the contract of 2"),
    ],
)
def test_invalid_manifest_fails_g1_with_cause_and_excludes_no_record(shared_workspace, replacement, expected_message):
    manifest_path = shared_workspace.write_delivery()
    manifest_path.write_text(manifest_path.read_text().replace(*replacement))
    report = shared_workspace.check_delivery()
    assert (list_failed_gates(report), report.counts.kept) == (["G1"], 10)
    assert expected_message in get_gate_message(report, "G1")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_with_windows_encoding_and_newlines_is_parsed(shared_workspace, encoding):
    manifest_path = shared_workspace.write_delivery(notes="a custom key", producer={"name": "Bench", "site": 7})
    manifest_path.write_text(manifest_path.read_text(), encoding, newline="\r\n")
    assert shared_workspace.check_delivery().verdict == "pass"


def test_manifest_and_source_appear_in_audit_entry_and_record_history(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    assert inbound_workspace.project.audit()[0]["source"] == {"id": "bench-7", "mode": "file"}
    assert get_audited_manifest(inbound_workspace)["stated"]["producer"] == "readiness demo"
    record_history = inbound_workspace.events.explain(make_records()[0]["record_id"])
    assert json.loads(record_history.model_dump_json())["copies"][0]["manifest"]["stated"]["dataset_id"] == "bench-7"
    assert "manifest.yaml: bench-7 2.1.0 from readiness demo" in render_record_history(record_history)


def test_manifest_with_exponential_aliases_fails_g1_without_expansion(shared_workspace):
    manifest_path = shared_workspace.write_delivery(producer=None)
    nested_aliases = "".join(f"a{level}: &a{level} [{f'*a{level - 1}, ' * 10}]\n" for level in range(1, 8))
    manifest_path.write_text(f"{manifest_path.read_text()}a0: &a0 x\n{nested_aliases}producer: {{name: *a7}}\n")
    report = shared_workspace.check_delivery()
    assert list_failed_gates(report) == ["G1"] and "aliases repeat too much" in get_gate_message(report, "G1")
