"""A CSV file's format and settings apply to every later use of its read: growth, repair, replay, erase and suggest.

`workspace` is a temporary project with a clock that the test moves and one dataset, `events`, whose records have a
string `id` and an integer `n`. The `quarantine` setting retains rejected lines, and a *replay* validates them again.
"""

import gzip
import io
import json

import pytest

import readiness
from readiness.api.follower import ingest_standard_input
from readiness.common.errors import SettingsError, UsageError
from readiness_tests.storage.damage import flip_bit, list_stored_files
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, Workspace, make_record, read_all_stored_bytes

FILE = f"{DAY}.csv"
PRICE_SCHEMA = SCHEMA | {"properties": SCHEMA["properties"] | {"price": {"type": "number"}}}


def configure(workspace, **settings):
    workspace.write_settings(**{"files": "logs/{day}.csv"} | settings)


def read_values(workspace, name, **selection):
    return {row["id"]: row[name] for row in workspace.read_rows(**selection)}


def test_csv_and_json_lines_have_same_fingerprint_and_findings(workspace):
    workspace.write_log(DAY, make_record("007", note=""), make_record("b", "x"), make_record("c", None))
    workspace.write_log(FILE, b'n,id,note\n1,007,""\nx,b,\n,c,\n')
    contract = workspace.directory / "contract"
    reports = [readiness.check(workspace.get_log_path(name), contract=contract) for name in (DAY, FILE)]
    assert reports[0].fingerprint == reports[1].fingerprint
    assert reports[0].counts == reports[1].counts
    assert [finding.code for finding in reports[1].findings] == [finding.code for finding in reports[0].findings] != []


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.CSV.gz", {}),
        ("a.tsv.1", {}),
        ("a.csv-20260901.gz", {}),
        ("a.txt", {"format": "csv"}),
        ("a.jsonl", {"format": "tsv"}),
    ],
)
def test_format_comes_from_setting_or_else_suffix(workspace, name, settings):
    content = b"id\tn\na\t1\n"
    configure(workspace, files="logs/{day}/*", **settings)
    workspace.write_log(f"{DAY}/{name}", gzip.compress(content) if name.endswith(".gz") else content)
    workspace.ingest_without_report()
    assert workspace.read_kept_ids() == ["a"]


def test_setting_format_revalidates_file_that_was_corrupt(workspace):
    configure(workspace, files="logs/{day}.txt")
    workspace.write_log(f"{DAY}.txt", b"id,n\na,1\n")
    assert "`format`" in workspace.ingest().stores[0].hint
    configure(workspace, files="logs/{day}.txt", format="csv")
    assert (workspace.ingest().verdict, workspace.read_kept_ids()) == ("pass", ["a"])


def test_renamed_file_keeps_its_format(workspace):
    configure(workspace, files="logs/{day}.*")
    workspace.write_log(FILE, b"id,n\na,1\n")
    workspace.ingest()
    workspace.get_log_path(FILE).rename(workspace.get_log_path(f"{FILE}.done"))
    assert (workspace.ingest().verdict, workspace.read_kept_ids()) == ("pass", ["a"])


@pytest.mark.parametrize("id_field", ["id", None])
def test_changed_setting_revalidates_and_keeps_earlier_snapshot(workspace, id_field):
    workspace.write_contract(PRICE_SCHEMA, id=id_field)
    configure(workspace)
    workspace.write_log(FILE, b"id;n;price;note\na;1;1,5;\nb;2;3;NA\nc;3;4;\n")
    first_report = workspace.ingest()
    first_availability = workspace.read_availability()
    assert "csv.decimal" in workspace.ingest().stores[0].hint  # An unchanged read keeps the hint.

    configure(workspace, csv={"decimal": ",", "null_values": ["NA"]})
    report = workspace.ingest()
    assert (report.verdict, report.counts.processed, report.stores) == ("pass", 3, [])
    assert read_values(workspace, "price") == {"a": 1.5, "b": 3, "c": 4}
    assert read_values(workspace, "note")["b"] is None
    assert workspace.read_availability()["c"] == first_availability["c"]
    assert read_values(workspace, "note", commit=first_report.commit) == {"b": "NA", "c": None}
    workspace.ingest_without_report()
    assert len(list_stored_files(workspace, "index")) == 2  # The last read validated nothing.


@pytest.mark.parametrize(
    ("name", "content", "old_settings", "new_settings", "old_ids", "new_ids"),
    [
        ("csv", b"id,note,n\na,x,1\nTotal,,1\n", {}, {"csv": {"skip_totals": True}}, ["Total", "a"], ["a"]),
        (
            "json",
            json.dumps({"x": [make_record("a"), make_record("b")], "y": [make_record("a")]}, indent=1).encode(),
            {"records_path": "x"},
            {"records_path": "y"},
            ["a", "b"],
            ["a"],
        ),
    ],
    ids=["skip_totals", "records_path"],
)
def test_record_that_new_settings_skip_awaits_a_decision(
    workspace, name, content, old_settings, new_settings, old_ids, new_ids
):
    workspace.write_log(f"{DAY}.{name}", content)
    configure(workspace, files=f"logs/{{day}}.{name}", **old_settings)
    first_commit, first_availability = workspace.ingest().commit, workspace.read_availability()
    configure(workspace, files=f"logs/{{day}}.{name}", **new_settings)
    for _ in range(2):
        report = workspace.ingest()
        assert (report.verdict, report.stores[0].awaits_decision, workspace.read_kept_ids()) == ("fail", True, old_ids)
    assert workspace.ingest(replace=True, why="not a record").verdict == "pass"
    assert workspace.read_availability() == {record_id: first_availability[record_id] for record_id in new_ids}
    assert (workspace.read_kept_ids(commit=first_commit), workspace.project.verify().problems) == (old_ids, [])


def test_returning_to_earlier_settings_needs_no_decision(workspace):
    workspace.write_log(FILE, b"id,note,n\na,x,1\nTotal,,1\n")
    results = []
    for skips_totals in (False, True, False):
        configure(workspace, csv={"skip_totals": skips_totals})
        results.append((workspace.ingest().verdict == "fail", workspace.read_availability()))
    assert results == [(is_failed, results[0][1]) for is_failed in (False, True, False)]


def test_csv_setting_does_not_revalidate_json_lines(workspace):
    workspace.write_log(DAY, make_record("a"))
    workspace.ingest_without_report()
    workspace.write_settings(csv={"decimal": ","})
    workspace.ingest_without_report()
    assert len(list_stored_files(workspace, "index")) == 1


def test_growing_file_is_read_on_from_its_last_whole_row(workspace):
    configure(workspace)
    workspace.set_time(f"{DAY}T10:00:00Z")
    for content, expected_values in [
        (b"id,n,no", {}),
        (b'te\na,1,"x\nb,2,y\n', {}),
        (b'"\nc,1', {"a": 1}),
        (b"2,\nd,4,z", {"a": 1, "c": 12}),
    ]:
        workspace.append_log(FILE, content)
        report = workspace.ingest()
        assert (read_values(workspace, "n"), report.counts.damaged_lines) == (expected_values, 0)
    assert "no line break" in report.stores[0].hint
    workspace.advance_clock(days=1)
    report = workspace.ingest()
    assert (report.verdict, report.stores, report.counts.repeats) == ("pass", [], 0)
    assert read_values(workspace, "_rd_line") == {"a": 2, "c": 5, "d": 6}


def test_text_appended_to_ingested_last_row_is_a_rewrite(workspace):
    configure(workspace)
    workspace.write_log(FILE, b"id,n\na,1")
    workspace.ingest()
    workspace.append_log(FILE, b"2\n")
    assert workspace.ingest().stores[0].awaits_decision


def test_repair_uses_settings_and_header_of_each_read(workspace, tmp_path):
    workspace.write_contract(PRICE_SCHEMA)
    configure(workspace, quarantine="7d")
    workspace.write_log(FILE, b"title\nid;n;price\na;1;1,5\nb;2;2.5\n" + b" " * (1 << 20) + b"\n")
    workspace.ingest_without_report()
    workspace.append_log(FILE, b"c;3;3.5\nd;x;1\n")
    workspace.ingest_without_report()
    configure(workspace, quarantine="7d", csv={"decimal": ","})
    workspace.ingest_without_report()
    commits = [entry["commit"] for entry in workspace.project.audit() if entry["action"] == "ingest"]
    expected_rows = [workspace.read_rows(commit=commit) for commit in commits]
    for kind in ("index", "quarantine"):
        damaged_workspace = workspace.copy_to(tmp_path / kind)
        for path in list_stored_files(damaged_workspace, kind):
            flip_bit(path)
        damaged_workspace.ingest_without_report()
        assert damaged_workspace.project.verify().problems == [], kind
        assert [damaged_workspace.read_rows(commit=commit) for commit in commits] == expected_rows, kind


def test_replay_gives_original_cells_the_types_of_new_contract_and_settings(workspace):
    configure(workspace, quarantine="30d")
    workspace.write_contract(limits={"line_bytes": 100})
    workspace.write_log(FILE, b'id;n;price;note\na;1;2;"x\ny"\nb;1;;' + b"z" * 200 + b"\nc;2;1,5;\n")
    assert workspace.ingest().counts.excluded == 3
    workspace.get_log_path(FILE).unlink()
    workspace.write_contract(PRICE_SCHEMA, limits={"line_bytes": 100}, version="1.1.0")
    workspace.ingest()
    assert read_values(workspace, "note") == {"a": "x\ny"}
    configure(workspace, quarantine="30d", csv={"decimal": ","})
    assert workspace.ingest().counts.excluded == 1
    assert read_values(workspace, "price") == {"a": 2, "c": 1.5}
    assert read_values(workspace, "_rd_line") == {"a": 2, "c": 5}


@pytest.mark.parametrize("quarantine", ["30d", None])
def test_erase_and_suggest_read_rejected_rows(workspace, quarantine):
    configure(workspace, quarantine=quarantine)
    workspace.write_log(FILE, b"id,n,note\na,1.5,private\nb,2.5,\nc,3,private\n")
    workspace.ingest()
    if quarantine:
        workspace.get_log_path(FILE).unlink()
    suggestion, notes = workspace.events.suggest()
    assert "number" in repr(suggestion)
    assert notes == []
    workspace.events.erase("note = 'private'", why="request")
    assert b"private" not in read_all_stored_bytes(workspace.directory / ".readiness")
    assert workspace.events.report().counts.excluded == 1


def test_erased_row_stays_erased_when_setting_changes_its_digest(workspace):
    workspace.write_contract(id=None)
    configure(workspace)
    workspace.write_log(FILE, b"id,n,note\nprivate,1,NA\nb,2,NA\n")
    workspace.ingest()
    workspace.events.erase("id = 'private'", why="request")
    configure(workspace, csv={"null_values": ["NA"]})
    workspace.ingest()
    assert read_values(workspace, "note") == {"b": None}
    assert b"private" not in read_all_stored_bytes(workspace.directory / ".readiness")


@pytest.mark.parametrize(
    ("new_database", "source"),
    [("sqlite", "rewritten file"), ("sqlite", "later file"), ("postgresql", "standard input")],
    indirect=["new_database"],
)
def test_erased_row_stays_erased_when_it_is_sent_again_with_other_types(any_workspace, source):
    workspace = any_workspace
    workspace.write_contract(PRICE_SCHEMA | {"properties": SCHEMA["properties"] | {"price": {}}}, id=None, version=None)
    configure(workspace, end=None, format="csv")
    workspace.write_log(FILE, b"id,n,price,note\nprivate,1,7.0,NA\n")
    workspace.ingest()
    workspace.events.erase("id = 'private'", why="request")
    workspace.get_log_path(FILE).unlink()

    workspace.write_contract(PRICE_SCHEMA, id=None, version=None)
    configure(workspace, end=None, format="csv", csv={"null_values": ["NA"]})
    content = b"id,n,price,note\nb,2,7.0,NA\nprivate,1,7.0,NA\n"
    if source == "standard input":
        ingest_standard_input(workspace.events, io.BytesIO(content))
    else:
        day = DAY if source == "rewritten file" else NEXT_DAY
        workspace.write_log(f"{day}.csv", content)
        workspace.ingest(day)
        list_stored_files(workspace, "index", day)[-1].unlink()
        workspace.ingest(day)  # A repair must not store the row either.
    assert read_values(workspace, "price") == {"b": 7}
    assert b"private" not in read_all_stored_bytes(workspace.directory / ".readiness")


def test_erased_id_stays_erased_when_its_column_becomes_text(workspace):
    workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | {"note": {"type": "integer"}}}, id="note")
    configure(workspace)
    workspace.write_log(FILE, b"id,n,note\na,1,+7\n")
    workspace.ingest_without_report()
    workspace.events.erase("id = 'a'", why="request")
    workspace.get_log_path(FILE).unlink()
    migration = {"forward": {"note": "note::text"}, "rollback": {"note": "note::bigint"}}
    workspace.write_contract(id="note", version="2.0.0", migration=migration)
    workspace.write_log(f"{NEXT_DAY}.csv", b"id,n,note\nb,2,+7\nc,3,+8\n")
    workspace.ingest_without_report(NEXT_DAY)
    assert workspace.read_kept_ids() == ["c"]


def test_preview_reads_csv_under_proposed_contract(workspace, tmp_path):
    configure(workspace)
    workspace.write_log(FILE, b"title\nid,n,price\na,1,2.5\n")
    workspace.ingest_without_report()
    (tmp_path / "proposed.json").write_text(json.dumps(PRICE_SCHEMA))
    preview = workspace.events.preview(tmp_path / "proposed.json")
    assert (preview.now.kept, preview.then.kept) == (0, 1)


def test_standard_input_has_dataset_format(postgres_workspace):
    workspace = postgres_workspace
    configure(workspace, files=None, start=None, end=None, format="csv")
    reports = [ingest_standard_input(workspace.events, io.BytesIO(b"id,n\na,1")) for _ in range(2)]
    assert (reports[1].counts.kept, reports[1].commit) == (1, reports[0].commit)


def test_csv_is_read_from_s3(tmp_path, s3):
    settings, filesystem, bucket = s3
    workspace = Workspace(tmp_path / "project", s3=settings)
    configure(workspace, files=f"s3://{bucket}/{{day}}.csv", csv={"encoding": "cp1252"})
    with filesystem.open_output_stream(f"{bucket}/{FILE}") as file:
        file.write(b"id;n\n\xe9;1\n")
    workspace.ingest_without_report()
    assert workspace.read_kept_ids() == ["é"]


@pytest.mark.parametrize(
    "csv",
    [
        {"delimiter": ";;"},
        {"delimiter": '"'},
        {"encoding": "nope"},
        {"encoding": "base64"},
        {"encoding": "utf-32"},
        {"skip_rows": -1},
        {"null_values": [None]},
        {"decimal": ";"},
        {"header": 1},
    ],
)
def test_invalid_csv_setting_is_named(workspace, csv):
    with pytest.raises(SettingsError, match=next(iter(csv))):
        configure(workspace, csv=csv)
    with pytest.raises(UsageError, match=f"csv.{next(iter(csv))}"):
        readiness.check("a.csv", contract="timing", csv=csv)
