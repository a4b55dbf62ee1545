"""Run the test cases of the bundled `timing` contract through `readiness.check`.

A case is an edit to twelve valid records, with the expected counts and finding codes. The cases ship in
`profiles/timing/cases.yaml`, whose header defines their keys. A *read* is one attempt to read a source, supplied here
as a dict with its state and its records.
"""

import copy
import hashlib
from typing import Any

from readiness.api.check import check
from readiness.common.documents import Document
from readiness.common.errors import ContractError
from readiness.common.extensions import PROFILES_DIRECTORY
from readiness.contract import Contract, load_contract
from readiness.model.read_state import Provenance
from readiness.model.report import CaseOutcome, CaseResult, Report

JsonObject = dict[str, Any]

_RECORDS_PER_READ = 6
_RECORD_COUNT = 2 * _RECORDS_PER_READ


def load_cases() -> tuple[JsonObject, list[JsonObject]]:
    """Return the valid base record and the cases."""
    document = Document.load(PROFILES_DIRECTORY / "timing" / "cases.yaml", ContractError).data
    return document["record"], document["cases"]


def run_cases() -> list[CaseResult]:
    """Run every case against the `timing` contract."""
    contract = load_contract("timing")
    base_record, cases = load_cases()
    return [run_case(case_number, case, base_record, contract) for case_number, case in enumerate(cases, 1)]


def run_case(case_number: int, case: JsonObject, base_record: JsonObject, contract: Contract) -> CaseResult:
    """Return the expected and actual outcomes of `case`. A case with a `twin` must pass in both read orders."""
    expected = CaseOutcome(
        kept=case["kept"],
        excluded=case.get("excluded", 0),
        codes=sorted(case.get("codes", [])),
        read_states=case.get("read_states", {}),
    )
    reads = build_case_reads(case, base_record)
    read_orders = [reads, reads[::-1]] if "twin" in case else [reads]
    provenance: Provenance = case.get("provenance", "synthetic")
    reports = [check(reads=ordered_reads, contract=contract, provenance=provenance) for ordered_reads in read_orders]

    def get_outcome(report: Report) -> CaseOutcome:
        read_states = {state: count for state, count in report.read_states.items() if count}
        return CaseOutcome(
            kept=report.counts.kept,
            excluded=report.counts.excluded,
            codes=sorted({finding.code for finding in report.findings}),
            read_states=read_states if expected.read_states else {},
        )

    report = next((report for report in reports if get_outcome(report) != expected), reports[0])
    return CaseResult(
        number=case_number,
        name=case["name"],
        change=case["change"],
        expected=expected,
        actual=get_outcome(report),
        verdict=report.verdict,
        findings=report.findings,
    )


def build_case_reads(case: JsonObject, base_record: JsonObject) -> list[JsonObject]:
    """Build the `reads` argument of `check` for `case`."""
    records = [_make_valid_record(base_record, index) for index in range(_RECORD_COUNT)]
    for record, request_id in zip(records, case.get("ids", ()), strict=False):
        record["request_id"] = request_id
    _apply_edits(records[0], case)
    records = [records[index] for index in case.get("order", range(_RECORD_COUNT))]
    read_defaults = {"state": "ok", "day": "2026-09-01", "ingested_at": "2026-09-02T00:05:00Z"}
    reads: list[JsonObject] = [
        read_defaults | {"records": records[:_RECORDS_PER_READ]} | case.get("first_read", {}),
        read_defaults | {"records": records[_RECORDS_PER_READ:]},
    ]
    if "twin" in case:
        edited_copy = copy.deepcopy(records[0])
        _apply_edits(edited_copy, {"set": case["twin"]})
        reads[1]["records"].append(edited_copy)
    if case.get("move"):
        reads.pop()
    for extra_read in case.get("more_reads", ()):
        reads.append(dict(extra_read))
        if "records" in extra_read:
            reads[-1]["records"] = [records[index] for index in extra_read["records"]]
    return reads


def _make_valid_record(base_record: JsonObject, index: int) -> JsonObject:
    return copy.deepcopy(base_record) | {
        "request_id": hashlib.sha256(bytes([index])).hexdigest()[:16],
        "event_time_utc": f"2026-09-01T12:{index:02}:00Z",
        "record_assembled_at_utc": f"2026-09-01T12:{index:02}:01.201Z",
    }


def _apply_edits(record: JsonObject, case: JsonObject) -> None:
    """Apply the case's `set`, `repeat`, `bury` (a long string in nested arrays) and `delete` keys to `record`."""
    new_values = dict(case.get("set", {}))
    new_values |= {name: record[name][:1] * count for name, count in case.get("repeat", {}).items()}
    if nesting := case.get("bury"):
        nested_value: Any = "x" * nesting["characters"]
        field_depth = nesting["path"].count(".") + 2  # The record itself has depth 1.
        for _ in range(nesting["depth"] - field_depth):
            nested_value = [nested_value]
        new_values[nesting["path"]] = nested_value
    for path, value in new_values.items():
        parent, key = _find_parent(record, path)
        parent[key] = value
    for path in case.get("delete", ()):
        parent, key = _find_parent(record, path)
        del parent[key]


def _find_parent(record: JsonObject, path: str) -> tuple[Any, str | int]:
    """Return the container of the value at a dotted `path`, and the value's key or index in it."""
    segments: list[str | int] = [int(segment) if segment.isdigit() else segment for segment in path.split(".")]
    parent: Any = record
    for segment in segments[:-1]:
        parent = parent[segment]
    return parent, segments[-1]
