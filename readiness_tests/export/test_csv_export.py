"""A CSV export has the kept rows, and no cell that a spreadsheet would evaluate."""

import csv
import io
import re

import pytest

from readiness.common.errors import UsageError
from readiness_tests.support.csv_files import read_csv
from readiness_tests.support.workspace import DAY, SCHEMA, make_record

FORMULAS = ["=1+1", "+cmd|'/c calc'!A0", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1", "a;=1", 'a\n"=1', "a;-cmd|x"]  # noqa: RUF001


def export_csv(workspace, *records):
    workspace.write_log(DAY, *records)
    workspace.ingest()
    output = workspace.directory / "out.csv"
    assert workspace.events.export(output, day=DAY).rows == len(records)
    return output.read_bytes()


def test_export_reads_back_as_same_records(workspace):
    user = {"type": "object", "properties": {"age": {"type": "integer"}}}
    properties = {"user": user, "tags": {"type": "array", "items": {"type": "string"}}, "x": {"type": "number"}}
    schema = SCHEMA | {"properties": SCHEMA["properties"] | properties}
    workspace.write_contract(schema)
    records = [
        make_record("007", -1, note='é, "a"\n- b', at="2026-09-01T10:00:00Z", user={"age": 3}, tags=["=a"], x=0.1),
        make_record("-5", 2**62, note=""),
    ]
    content = export_csv(workspace, *records)
    assert content.startswith('\ufeff"id","n","at","written","note","user.age","tags","x","_rd_json"'.encode())
    exported = read_csv(content, schema).records
    assert [{key: value for key, value in row.items() if not key.startswith("_rd_")} for row in exported] == records


def test_no_cell_or_column_name_starts_a_formula(workspace):
    workspace.write_contract(SCHEMA | {"properties": SCHEMA["properties"] | {"=name": {"type": "string"}}})
    text = export_csv(workspace, *(make_record(formula, note=formula) for formula in FORMULAS)).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["note"].replace("'", "") for row in rows] == [formula.replace("'", "") for formula in FORMULAS]
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[=+\-@＝]", cell)] == []  # noqa: RUF001


def test_export_replaces_only_an_earlier_export(workspace):
    export_csv(workspace, make_record("a"))
    output = workspace.directory / "out.csv"
    assert workspace.events.export(output, day=DAY, history=True).rows == 1
    assert b'"_rd_kept_from"' in output.read_bytes()
    output.write_text("id,n\nmine,1\n")
    with pytest.raises(UsageError, match="not an earlier export"):
        workspace.events.export(output, day=DAY)
