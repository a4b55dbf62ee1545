"""Tests of the quality gates G1 to G8, through `readiness.check` and ingestion.

The gates check physical measurement records: G1 the schema and manifest, G2 citations of specifications, G3 the
integration path, G4 units (`p_dim` is the passing fraction), G5 clock lock and calibration age (`tau_calib`), G6 how
uncertainty is stated, G7 covariance matrices, and G8 unique ids and checksums. A *stop* (S1 to S5) is a second id for
the failure of five of them. A *release* is a signed export.

A *delivery* is a data file with its *manifest*, a YAML file that states the file's checksum, version and time window.
`inbound_workspace` is a temporary project whose dataset `events` has all the gates. Its `write_delivery` writes ten
valid records and their manifest by default. `check_delivery` validates them without storing anything. `workspace` is a
project without gates.
"""

import json
import sqlite3
from contextlib import closing

import pytest

import readiness
from readiness.common.tuning import Tuning
from readiness.profiles.inbound.citations import grade_citation
from readiness.query import unique_fields
from readiness.reporting.markdown import render_markdown
from readiness.reporting.text import render_text
from readiness_tests.profiles.inbound.deliveries import (
    get_gate_message,
    get_gate_results,
    list_failed_gates,
    make_records,
    update_record,
)
from readiness_tests.support.processes import TIMEOUT_SECONDS, WebhookServer
from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY, make_record, read_all_stored_bytes

ALL_PASS = {f"G{number}": "pass" for number in range(1, 9)}
EXACT_CITATION = "EFT.WP.Core.Equations v1.1:S20-1"


def make_records_with_change(**changes):
    """Return ten valid records, with `changes` applied to line 4. `a__b` is the field `a.b`, and `...` deletes it."""
    records = make_records()
    update_record(records[3], **changes)
    return records


def test_valid_delivery_passes_all_gates_in_check_and_ingest(inbound_workspace):
    inbound_workspace.write_delivery()
    check_report, ingest_report = inbound_workspace.check_delivery(), inbound_workspace.ingest()
    for report in (check_report, ingest_report):
        assert (report.verdict, get_gate_results(report), report.stops, report.p_dim) == ("pass", ALL_PASS, [], 1.0)
        assert (report.counts.kept, report.findings) == (10, [])
    assert check_report.fingerprint == ingest_report.fingerprint
    assert [check.id for check in ingest_report.days[0].checks][8:] == [*ALL_PASS, "volume", "drift", "freshness"]


def make_delivery_writer(**changes):
    return lambda workspace: workspace.write_delivery(make_records_with_change(**changes))


def write_delivery_with_wrong_unit(workspace):
    workspace.write_contract(units={"T_arr": "m"})
    workspace.write_delivery()


# For each gate: the expected stops, and a function that writes a delivery which fails only that gate.
VIOLATIONS_BY_GATE = {
    "G1": ([], lambda workspace: workspace.write_delivery(checksum={"algo": "sha256", "value": "ab" * 32})),
    "G2": (["S5"], make_delivery_writer(see=["EFT.WP.Core.Equations latest:S20-1"])),
    "G3": (["S3"], make_delivery_writer(path__d_ell=[0.1, 0.2])),
    "G4": (["S1"], write_delivery_with_wrong_unit),
    "G5": (["S2"], make_delivery_writer(clock_state="holdover")),
    "G6": ([], make_delivery_writer(uncertainty__coverage={"alpha": 0.05})),
    "G7": (["S4"], make_delivery_writer(uncertainty__cov=[[1, 2], [2, 1]])),
    "G8": ([], make_delivery_writer(checksum=make_records()[0]["checksum"])),
}


@pytest.mark.parametrize("gate", VIOLATIONS_BY_GATE)
def test_single_violation_fails_only_its_gate_reports_stop_sends_alert_and_blocks_release(
    inbound_workspace, signing_keys, gate
):
    inbound_workspace.set_tuning(alert_timeout_seconds=TIMEOUT_SECONDS)
    expected_stops, write_invalid_delivery = VIOLATIONS_BY_GATE[gate]
    with WebhookServer() as webhook:
        inbound_workspace.write_settings(alert={"webhook": webhook.url})
        write_invalid_delivery(inbound_workspace)
        ingest_report = inbound_workspace.ingest()
    for report in (ingest_report, inbound_workspace.check_delivery()):
        assert (report.verdict, get_gate_results(report), report.stops) == (
            "fail",
            ALL_PASS | {gate: "fail"},
            expected_stops,
        )
        assert (report.p_dim == 1.0) == (gate != "G4")
    (alert,) = webhook.accepted_alerts
    assert alert["stops"] == expected_stops
    assert gate in [check["id"] for check in alert["checks"]]
    paths_before = set(inbound_workspace.directory.iterdir())
    with pytest.raises(readiness.Refused, match=gate):
        inbound_workspace.events.release(
            inbound_workspace.directory / "out/release", key=signing_keys.producer, day=DAY
        )
    assert set(inbound_workspace.directory.iterdir()) == paths_before


@pytest.mark.parametrize(
    ("gate", "changes"),
    [
        ("G1", {"record_id": "7"}),
        ("G1", {"record_id": "6fa459ea-ee8a-3ca4-894e-db77e160355e"}),
        ("G1", {"see": []}),
        ("G1", {"instrument": ...}),
        ("G1", {"ref__c_ref": float("nan")}),
        ("G1", {"obs__T_arr": "Infinity"}),
        ("G1", {"instrument__mode": "NaN"}),
        ("G1", {"quality__score_Q": 1.5}),
        ("G1", {"acq__ts_end": "2026-09-01T00:00:00Z"}),
        ("G1", {"version": "3.0.0"}),
        ("G1", {"version": "2.1.0-01.."}),
        ("G1", {"version": "2.1.0-rc.01"}),
        ("G1", {"version": "2.1.0+a..b"}),
        ("G1", {"ref__lambda_ref": ...}),
        ("G1", {"ref__lambda_ref": 0}),
        ("G1", {"ref__c_ref": -1}),
        ("G2", {"references": ["https://example.org/paper v1.0:S1"]}),
        ("G3", {"path__gamma_ell": [0], "path__d_ell": [0.1], "medium__n_eff_profile": [1]}),
        ("G3", {"medium__n_eff_profile": [1, 1]}),
        ("G3", {"path__delta_form": "mixed"}),
        ("G3", {"path__gamma_ell": [0, 1], "path__d_ell": [0.1, 0], "medium__n_eff_profile": [1, 1]}),
        ("G3", {"path__gamma_ell": [0, 1], "path__d_ell": [0.1, 0.51], "medium__n_eff_profile": [1, 1]}),
        ("G5", {"clock_state": ...}),
        ("G5", {"calib": None}),
        ("G5", {"calib__timestamp": "2026-08-30T00:00:00Z"}),
        ("G5", {"calib__timestamp": "2026-09-03T00:00:00Z"}),
        ("G6", {"uncertainty__coverage": ...}),
        ("G6", {"uncertainty__coverage": {"k": 2, "alpha": 0.05}}),
        ("G6", {"uncertainty__coverage": {"k": 3}, "uncertainty__U": ...}),
        ("G6", {"uncertainty__U": 1e-9}),
        ("G7", {"uncertainty__cov": [[1, 0, 0], [0, 1, 0]]}),
        ("G7", {"uncertainty__cov": [[1, 0], [0]]}),
        ("G7", {"uncertainty__cov": []}),
        ("G7", {"uncertainty__cov": [[1e-24, 1e-25], [2e-25, 1e-24]]}),
        ("G7", {"uncertainty__cov": [[1e-24, 1e-24], [1e-24, 1e-24]]}),
        ("G7", {"uncertainty__cov": [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]}),
        ("G7", {"uncertainty__cov": [[-1]]}),
        ("G7", {"uncertainty__cov_group": "acoustic"}),
        ("G7", {"uncertainty__cov_group": ..., "uncertainty__kernel": ...}),
        ("G7", {"uncertainty__kernel": {"name": "exponential", "length": 4}}),
        ("G7", {"uncertainty__kernel": {"name": "exponential"}}),
    ],
    ids=str,
)
def test_invalid_record_is_excluded_and_fails_only_its_gate(shared_workspace, gate, changes):
    shared_workspace.write_delivery(make_records_with_change(**changes))
    report = shared_workspace.check_delivery()
    assert (get_gate_results(report), report.counts.kept) == (ALL_PASS | {gate: "fail"}, 9)
    assert {example.line for finding in report.findings for example in finding.examples} == {4}


@pytest.mark.parametrize(
    "changes",
    [
        {"record_id": "01ARZ3NDEKTSV4RRFFQ69G5FAV"},
        {"uncertainty": ..., "obs": ...},
        {"obs__Phi": ..., "ref__lambda_ref": ...},
        {"version": "2.1.0-rc.1.0a+001"},
        {"obs__T_arr": None, "quality__flags": ["T_arr_saturated"]},
        {"path__delta_form": "general"},
        {"path__gamma_ell": [0, 1], "path__d_ell": [0.5, 0.5], "medium__n_eff_profile": [1, 1]},
        {"version": "2.0.7", "custom_field": {"a": "b", "c": [True]}},
        {"uncertainty__kernel": {"length": 3, "name": "exponential"}},
        {"uncertainty__cov": [[1e-30, 0], [0, 1e6]]},
        {"uncertainty__cov": [[4]]},
    ],
    ids=str,
)
def test_valid_record_variant_passes_all_gates(shared_workspace, changes):
    shared_workspace.write_delivery(make_records_with_change(**changes))
    report = shared_workspace.check_delivery()
    assert (get_gate_results(report), report.counts.kept) == (ALL_PASS, 10)


@pytest.mark.parametrize(
    ("citation", "expected"),
    [
        (EXACT_CITATION, "exact"),
        ('"EFT.WP.Core.Equations v1.1" Ch.2 S20-1', "exact"),
        ("Current Methods v2:M1", "exact"),
        ("EFT.WP.Core.Equations v1.1", "inexact"),
        ("EFT.WP.Core.Equations:S20-1", "inexact"),
        ('"EFT.WP.Core.Equations v1.1" Ch.2', "inexact"),
        ("EFT.WP.Core.Equations vLatest:S20-1", "rejected"),
        ("EFT.WP.Core.Equations current:S20-1", "rejected"),
        ("www.example.org v1.1:S20-1", "rejected"),
    ],
)
def test_grade_citation_returns_expected_grade(citation, expected):
    assert grade_citation(citation) == expected


@pytest.mark.parametrize(("inexact_count", "expected"), [(2, "pass"), (3, "fail")])
def test_g2_requires_90_percent_exact_citations(shared_workspace, inexact_count, expected):
    records = make_records()
    for index, record in enumerate(records):
        update_record(record, see=[EXACT_CITATION], references=["A book" if index < inexact_count else EXACT_CITATION])
    shared_workspace.write_delivery(records)
    report = shared_workspace.check_delivery()
    assert (get_gate_results(report)["G2"], report.counts.kept) == (expected, 10)
    assert f"{20 - inexact_count} of 20 citations exact" in get_gate_message(report, "G2")


@pytest.mark.parametrize("see", [[EXACT_CITATION, "A book"], [EXACT_CITATION] * 20 + ["https://example.org"]])
def test_g2_grades_manifest_citations_separately_from_record_citations(shared_workspace, see):
    shared_workspace.write_delivery(make_records(record_count=100), see=see)
    assert list_failed_gates(shared_workspace.check_delivery()) == ["G2"]


def test_g8_fails_on_conflict_and_on_repeat(shared_workspace):
    """A repeat is an identical duplicate. A conflict is the same id with different content."""
    shared_workspace.write_delivery([*make_records(), make_records()[0]])
    report = shared_workspace.check_delivery()
    assert (list_failed_gates(report), report.counts.kept) == (["G8"], 10)
    shared_workspace.write_delivery([*make_records(), update_record(make_records()[0], quality__score_Q=0.1)])
    assert list_failed_gates(shared_workspace.check_delivery()) == ["G8"]


def test_g8_fails_on_repeat_in_another_delivery_but_not_when_file_is_read_again(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    inbound_workspace.write_contract(version="2.2.0", tau_calib="48h")
    assert inbound_workspace.ingest().verdict == "pass"
    inbound_workspace.write_delivery(make_records()[::-1], version="2.2.0")
    assert inbound_workspace.ingest().verdict == "pass"
    window = [f"{DAY}T00:00:00Z", f"{NEXT_DAY}T23:59:59Z"]
    inbound_workspace.write_delivery(make_records()[:1], NEXT_DAY, version="2.2.0", partition=None, window=window)
    assert get_gate_message(inbound_workspace.ingest(NEXT_DAY), "G8") == "1 identical repeat of an earlier record"
    assert inbound_workspace.events.report(day=DAY).verdict == "pass"


@pytest.mark.parametrize("coverage", [{"k": 0}, {"alpha": 5}, {"quantile": 1}], ids=str)
def test_impossible_coverage_fails_g6_if_contract_sets_none(inbound_workspace, coverage):
    inbound_workspace.write_contract(coverage=None)
    inbound_workspace.write_delivery(make_records_with_change(uncertainty__coverage=coverage, uncertainty__U=...))
    assert list_failed_gates(inbound_workspace.check_delivery()) == ["G6"]


@pytest.mark.parametrize("field_name", ["instrument", "quality", "references", "checksum"])
def test_record_without_recommended_field_is_kept_and_warns(shared_workspace, field_name):
    shared_workspace.write_delivery(make_records_with_change(**{field_name: None}))
    report = shared_workspace.check_delivery()
    assert (report.verdict, get_gate_results(report), report.counts.kept) == ("warn", ALL_PASS | {"G1": "warn"}, 10)
    assert [(finding.code, finding.rule) for finding in report.findings] == [("RD-W-RECOMMENDED", f"has-{field_name}")]


@pytest.mark.parametrize("tolerate", [None, {"G1": 0.5}], ids=str)
def test_manifest_without_partition_or_window_warns_and_can_be_released(inbound_workspace, signing_keys, tolerate):
    inbound_workspace.write_settings(tolerate=tolerate)
    inbound_workspace.write_delivery(partition=None)
    assert "neither `partition` nor `window`" in get_gate_message(inbound_workspace.ingest(), "G1")
    result = inbound_workspace.events.release(inbound_workspace.directory / "out", key=signing_keys.producer, day=DAY)
    assert (result.verdict, result.rows) == ("warn", 10)


def test_duplicate_checksum_fails_later_day_until_earlier_read_is_withdrawn(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.write_delivery(
        [update_record(make_records(NEXT_DAY)[0], checksum=make_records()[0]["checksum"])], NEXT_DAY
    )
    inbound_workspace.ingest()
    assert list_failed_gates(inbound_workspace.ingest(NEXT_DAY)) == ["G8"]
    assert list_failed_gates(inbound_workspace.events.report(day=DAY)) == []
    for first_day in (DAY, NEXT_DAY):
        preview = inbound_workspace.events.preview(inbound_workspace.events.contract, start=first_day, end=NEXT_DAY)
        assert preview.days[-1].verdict_then == "fail", first_day
    inbound_workspace.events.withdraw(1, why="sent in error")
    assert list_failed_gates(inbound_workspace.events.report(day=NEXT_DAY)) == []


def test_modified_audit_entry_fails_g8(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    (database_path,) = (
        file for file in inbound_workspace.directory.rglob("*") if file.suffix in (".sqlite", ".db", ".sqlite3")
    )
    with closing(sqlite3.connect(database_path)) as connection, connection:
        for (trigger,) in connection.execute("select name from sqlite_master where type = 'trigger'").fetchall():
            connection.execute(f"drop trigger {trigger}")
        connection.execute("update audit set entry = replace(entry, 'bench-7', 'bench-8')")
    report = inbound_workspace.events.report(day=DAY)
    assert (list_failed_gates(report), get_gate_message(report, "G8")) == (["G8"], "audit entry 1 was edited")


def test_g5_without_tau_calib_is_not_assessed_unless_clock_is_unlocked(inbound_workspace, signing_keys):
    inbound_workspace.write_contract(tau_calib=None, coverage=None, cov_groups=None)
    inbound_workspace.write_delivery(
        make_records_with_change(calib=None, uncertainty__cov_group="any", uncertainty__coverage={"alpha": 0.05})
    )
    assert get_gate_results(inbound_workspace.ingest()) == ALL_PASS | {"G5": "not_assessed"}
    with pytest.raises(readiness.Refused, match="G5 freshness: not assessed"):
        inbound_workspace.events.release(inbound_workspace.directory / "release", key=signing_keys.producer, day=DAY)
    inbound_workspace.write_delivery(make_records_with_change(clock_state="free"))
    assert list_failed_gates(inbound_workspace.check_delivery()) == ["G5"]


def test_only_listed_gates_are_evaluated(inbound_workspace):
    inbound_workspace.write_contract(quality_gates=["G3"])
    inbound_workspace.write_log(
        f"{DAY}/data.jsonl", *make_records_with_change(clock_state="free", see=["https://example.org"])
    )
    report = inbound_workspace.check_delivery()
    assert (get_gate_results(report), report.counts.kept, report.p_dim) == ({"G3": "pass"}, 10, None)


def test_delivery_without_records_passes_only_g2_g4_g6_and_g7(shared_workspace):
    shared_workspace.write_delivery([b"\n"])
    passed_gates = [
        gate for gate, result in get_gate_results(shared_workspace.check_delivery()).items() if result == "pass"
    ]
    assert passed_gates == ["G2", "G4", "G6", "G7"]


def test_changed_gate_is_not_assessed_until_day_is_ingested_again(inbound_workspace):
    inbound_workspace.write_delivery()
    inbound_workspace.ingest()
    inbound_workspace.write_contract(version="2.2.0", tau_calib="48h")
    inbound_workspace.write_delivery(day=NEXT_DAY, version="2.2.0")
    inbound_workspace.ingest(NEXT_DAY)
    assert get_gate_results(inbound_workspace.events.report(day=DAY)) == ALL_PASS | {"G5": "not_assessed"}
    assert get_gate_results(inbound_workspace.ingest()) == ALL_PASS


def test_tolerated_violation_warns_without_stop_and_blocks_release(inbound_workspace, signing_keys):
    inbound_workspace.write_settings(tolerate={"records_valid": 0.1, "G5": 0.1})
    inbound_workspace.write_delivery(make_records_with_change(clock_state="free"))
    report = inbound_workspace.ingest()
    assert (report.verdict, get_gate_results(report)["G5"], report.stops) == ("warn", "warn", [])
    with pytest.raises(readiness.Refused, match="G5"):
        inbound_workspace.events.release(inbound_workspace.directory / "release", key=signing_keys.producer, day=DAY)


def test_every_report_format_shows_gates_stops_and_p_dim_but_no_rejected_value(inbound_workspace):
    inbound_workspace.write_delivery(make_records_with_change(see=["https://example.org/s3cret"], clock_state="s3cret"))
    inbound_workspace.ingest()
    report = inbound_workspace.events.report(day=DAY, html=inbound_workspace.directory / "page.html")
    for rendered_report in (
        render_text(report),
        render_markdown(report),
        (inbound_workspace.directory / "page.html").read_text(),
    ):
        for expected in ("G1", "G8", "S2 freshness", "S5 citations", "p_dim 1.0"):
            assert expected in rendered_report
        assert "s3cret" not in rendered_report
    process = inbound_workspace.run_cli("report", "--day", DAY, "--json")
    output = json.loads(process.stdout)
    assert (process.returncode, output["stops"], output["p_dim"]) == (1, ["S2", "S5"], 1.0)
    assert b"s3cret" not in read_all_stored_bytes(inbound_workspace.directory / ".readiness")


def test_g2_g4_and_g8_apply_to_contract_without_inbound_base(workspace):
    schema = {"properties": {"id": {"type": "string"}, "n": {"type": "integer"}, "see": {"type": "string"}}}
    workspace.write_contract(
        schema, event_time=None, assembled_at=None, quality_gates=["G2", "G4", "G8"], units={"n": "s"}
    )
    workspace.write_log(DAY, make_record("a", see=EXACT_CITATION))
    workspace.write_log(NEXT_DAY, make_record("b", see="latest"), make_record("c", 1), make_record("c", 2))
    assert get_gate_results(workspace.ingest()) == {"G2": "pass", "G4": "pass", "G8": "pass"}
    assert list_failed_gates(workspace.ingest(NEXT_DAY)) == ["G2", "G8"]


def test_contract_without_gates_has_no_inbound_output(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest()
    report = workspace.events.report(day=DAY, html=workspace.directory / "page.html")
    rendered_reports = [render_text(report), render_markdown(report), report.model_dump_json()]
    rendered_reports += [
        (workspace.directory / "page.html").read_text(),
        workspace.events.explain("a").model_dump_json(),
    ]
    for rendered_report in rendered_reports:
        assert not any(term in rendered_report for term in ("G1", "p_dim", "Stops", "manifest", "RD-CITATION"))


def test_parallel_validation_matches_single_process_validation(shared_workspace):
    records = make_records(record_count=40)
    update_record(records[0], uncertainty__kernel={"name": "other"})
    update_record(records[1], calib__timestamp="2026-08-01T00:00:00Z")
    shared_workspace.write_delivery(records, window=[f"{DAY}T00:00:00Z", f"{DAY}T12:00:00Z"])
    single_process_report = shared_workspace.check_delivery(workers=1)
    parallel_report = shared_workspace.check_delivery(workers=2, tuning=Tuning(read_size_bytes=4000, task_line_count=1))
    assert (list_failed_gates(single_process_report), parallel_report) == (["G1", "G5", "G7"], single_process_report)


def test_g8_loads_only_files_with_shared_checksum_and_respects_as_of(workspace, monkeypatch):
    schema = {"properties": {"id": {"type": "string"}, "checksum": {"type": ["integer", "null"]}}}
    workspace.write_contract(schema, event_time=None, assembled_at=None, quality_gates=["G8"])
    workspace.write_log(DAY, make_record("a", checksum=1))
    workspace.write_log(NEXT_DAY, make_record("b", checksum=2), make_record("c", checksum=None))
    workspace.write_log(THIRD_DAY, make_record("d", checksum=1), make_record("e", checksum=None))
    assert [list_failed_gates(workspace.ingest(day)) for day in (DAY, NEXT_DAY, THIRD_DAY)] == [[], [], ["G8"]]
    time_before_withdrawal = workspace.get_time()
    workspace.advance_clock(minutes=1)
    workspace.events.withdraw(1, why="sent in error")
    loaded_files, find_repeated_values = [], unique_fields.find_repeated_values

    def track_files(row_files):
        for row_file in row_files:
            loaded_files.append(row_file)
            yield row_file

    monkeypatch.setattr(
        unique_fields, "find_repeated_values", lambda name, files: find_repeated_values(name, track_files(files))
    )
    earlier_report = workspace.events.report(day=THIRD_DAY, as_of=time_before_withdrawal)
    assert (list_failed_gates(earlier_report), len(loaded_files)) == (["G8"], 2)
    assert list_failed_gates(workspace.events.report(day=THIRD_DAY)) == []
