"""`readiness.check`: validation without a project or a database.

A *contract* is a JSON Schema plus a `contract.yaml` with the id field, time fields, limits and SQL rules. A record is
*kept* if it is valid and no record with its id has other content (a *conflict*); an identical duplicate is a *repeat*.
Invalid and conflicting records are *excluded*, and a line that is not JSON is *damaged*. `kept`, `rejected` and `html`
are output paths. `reads` takes the records and the state of files that the caller read itself. Output calls a source
file a `store`, and its metadata columns start with `_rd_`.
"""

import io
import json
import subprocess
from datetime import UTC, datetime
from hashlib import sha256
from random import Random
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

import readiness
from readiness import UsageError
from readiness.common.tuning import Tuning
from readiness.profiles.timing import generator
from readiness.sources.source_file import SourceFile
from readiness_tests.support.validation import encode_line, load_timing_contract, make_contract, make_object_schema
from readiness_tests.support.workspace import get_check_result

SCHEMA = make_object_schema(
    id={"type": "string", "pattern": "^[a-z]+$"},
    total={"type": "integer"},
    state={"enum": ["open", "paid"]},
    placed={"type": "string"},
    note={"type": "string"},
    tags={"type": "object", "additionalProperties": {"type": "integer"}},
) | {"additionalProperties": False}
CONTRACT = make_contract(SCHEMA, id="id", event_time="placed", rules=[{"name": "numeric", "check": "note::int > 0"}])
RECORDS = [{"id": name, "total": total, "tags": {"é": 1, "a": 2}} for total, name in enumerate(["x", "y", "z"])]


def make_file(*records, name="a.jsonl"):
    content = b"".join(encode_line(record) + b"\n" for record in records)
    return SourceFile(name, lambda: io.BytesIO(content))


def test_fingerprint_is_sha256_of_sorted_digests_of_kept_records():
    texts = [json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False) for record in RECORDS]
    expected = sha256(b"".join(sorted(sha256(text.encode()).digest() for text in texts))).hexdigest()
    x, y, z = RECORDS
    reformatted_x = json.dumps(x, indent="\t", sort_keys=True).replace("\n", " ").encode()
    for files in (
        [make_file(x, y, z)],
        [make_file(z), make_file(y, reformatted_x, name="b.jsonl")],
        [make_file(x, x, b"", y, {"id": "w", "total": "1"}, b"damaged", z, reformatted_x)],
    ):
        assert readiness.check(files, contract=CONTRACT).fingerprint == expected
    assert readiness.check(reads=[{"state": "ok", "records": RECORDS}], contract=CONTRACT).fingerprint == expected
    assert readiness.check([make_file(x, y, z | {"total": 2.0})], contract=CONTRACT).fingerprint != expected


def test_worker_processes_match_single_process_result(tmp_path):
    # The last 10 records reuse an id (20 conflicting records), 7 are invalid, 5 are repeated and one line is damaged.
    random, start_time = Random(1), datetime(2026, 9, 1, tzinfo=UTC)
    records = [generator.generate_record(random, index % 290, start_time) for index in range(300)]
    for record in records[20::40]:
        record["truncated"] = "no"
    content = generator.GUARD + generator.encode_compact_lines(records + records[50:55]) + b"{"
    file, kept_path = SourceFile("a.php", lambda: io.BytesIO(content)), tmp_path / "kept.parquet"

    def run_check(**options):
        report = readiness.check([file], contract=load_timing_contract(), kept=kept_path, **options)
        return report, pq.read_table(kept_path).drop_columns("_rd_available_at")

    with patch.object(subprocess, "Popen", wraps=subprocess.Popen) as popen_spy:
        report, kept_rows = run_check(workers=1)
        assert run_check(workers=2, tuning=Tuning(read_size_bytes=30_000, task_bytes=60_000)) == (report, kept_rows)
    assert popen_spy.call_count == 2
    counts = report.counts
    assert (counts.kept, counts.excluded, counts.repeats, counts.damaged_lines) == (273, 27, 5, 1)


def test_no_output_contains_values_of_excluded_records(tmp_path, capfd):
    excluded_records = [
        {"id": "SECRET"},
        {"id": "a", "SECRET": {"SECRET": 1}},
        {"id": "b", "total": "SECRET"},
        {"id": "c", "state": "SECRET"},
        {"id": "d", "placed": "SECRET"},
        {"id": "e", "note": "SECRET"},
        {"id": "f", "tags": {"SECRET": "SECRET"}},
        b'{"id":"g","SECRET":1,"SECRET":2}',
        b'{"id":"SECRET","tags":' + b"[" * 99 + b"]" * 99 + b"}",
        {"id": "h", "tags": {"SECRET": 1}},
        {"id": "h", "tags": {"SECRET": 2}},
        "SECRET",
    ]
    paths = {name: tmp_path / name for name in ("kept", "rejected", "html")}
    files = [make_file(RECORDS[0], *excluded_records, b"SECRET"), make_file(b"SECRET,SECRET", b"1,2", name="b.csv")]
    reads = [{"state": "SECRET"}, {"state": "ok", "SECRET": 1}]
    report = readiness.check(files, reads=reads, contract=CONTRACT, **paths)
    assert (report.counts.kept, report.counts.excluded) == (1, len(excluded_records))
    kept_rows = pq.read_table(paths["kept"]).to_pylist()
    outputs = [paths["rejected"].read_text(), paths["html"].read_text(), str(kept_rows), report.model_dump_json()]
    assert [text for text in (*outputs, *capfd.readouterr()) if "SECRET" in text] == []


def test_rejected_output_lists_source_line_and_findings_of_every_excluded_copy(tmp_path):
    x, y, _ = RECORDS
    files = [make_file(x, y), make_file(b"", x | {"total": "0"}, name="b.jsonl")]
    report = readiness.check(files, contract=CONTRACT, rejected=tmp_path / "rejected.jsonl")
    entries = [json.loads(line) for line in (tmp_path / "rejected.jsonl").read_text().splitlines()]
    assert [
        (entry["store"], entry["line"], entry["id"], [finding["code"] for finding in entry["findings"]])
        for entry in entries
    ] == [
        ("a.jsonl", 1, "x", ["RD-CONFLICT"]),
        ("b.jsonl", 2, "x", ["RD-TYPE", "RD-CONFLICT"]),
    ]
    assert (report.verdict, report.counts.conflict_groups) == ("fail", 1)


def test_kept_columns_depend_only_on_schema(tmp_path):
    readiness.check([make_file(*RECORDS)], contract=CONTRACT, kept=tmp_path / "populated.parquet")
    readiness.check([make_file({})], contract=CONTRACT, kept=tmp_path / "empty.parquet")
    populated_table, empty_table = (pq.read_table(tmp_path / f"{name}.parquet") for name in ("populated", "empty"))
    assert (populated_table.schema, len(empty_table)) == (empty_table.schema, 0)
    assert populated_table.select(["_rd_id", "_rd_line", "total", "tags"]).to_pylist()[1] == {
        "_rd_id": "y",
        "_rd_line": 2,
        "total": 1,
        "tags": [("é", 1), ("a", 2)],
    }


def test_equal_lines_are_separate_records_without_id():
    report = readiness.check([make_file(RECORDS[0], RECORDS[0])], contract=make_contract(SCHEMA))
    assert (report.counts.kept, report.counts.repeats) == (2, 0)
    assert get_check_result(report, "no_conflicts") == "not_assessed"


def test_record_with_duplicate_id_key_causes_no_conflict():
    report = readiness.check([make_file(RECORDS[0], b'{"id":"a","id":"x"}')], contract=CONTRACT)
    assert (report.counts.kept, report.counts.conflict_groups) == (1, 0)


def test_file_without_records_warns_and_missing_file_fails(tmp_path):
    blank_report = readiness.check([make_file(b"")], contract=CONTRACT)
    missing_report = readiness.check(tmp_path / "none.jsonl", contract=CONTRACT)
    assert (blank_report.verdict, get_check_result(blank_report, "records_valid")) == ("warn", "not_assessed")
    assert (missing_report.verdict, get_check_result(missing_report, "reads_usable")) == ("fail", "fail")


def test_io_error_during_read_discards_earlier_lines():
    class FailingFile(io.BytesIO):
        def read1(self, size):
            if data := super().read1(size):
                return data
            raise OSError(5, "Input/output error")

    file = SourceFile("a.jsonl", lambda: FailingFile(encode_line(RECORDS[0]) + b"\n"))
    report = readiness.check([file], contract=CONTRACT)
    assert (report.read_states["unreadable"], report.counts.processed) == (1, 0)


def test_output_cannot_overwrite_data_file(tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n")
    with pytest.raises(UsageError, match="overlaps the input"):
        readiness.check(tmp_path / "a.jsonl", contract=CONTRACT, rejected=tmp_path / "a.jsonl")


@pytest.mark.parametrize("parameter", ["reads", "manifest"])
def test_output_cannot_overwrite_supplied_reads_or_manifest(workspace, parameter):
    workspace.write_contract(quality_gates=["G1"])
    workspace.write_log("a.jsonl", {"id": "a", "n": 1})
    path = workspace.directory / "input"
    path.write_text("[]")
    with pytest.raises(UsageError, match="overlaps the input"):
        readiness.check(
            workspace.get_log_path("a.jsonl"), contract=workspace.events.contract, rejected=path, **{parameter: path}
        )
    assert path.read_text() == "[]"
