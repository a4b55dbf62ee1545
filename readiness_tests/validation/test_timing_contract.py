"""The rules and field types of the bundled `timing` contract.

A record is the telemetry of one web request: its `stages`, `cache` lookups, `fetch_groups` (concurrent upstream
requests) and time `budget`. Fields such as `at_ms` are offsets from its start. The valid `BASE_RECORD` starts at
12:00:00 and ends after 1,200 ms of a 15,000 ms budget. *Changes* map dotted paths to new values. A *finding* is a
rule's violation, and only some codes reject the record. `CASES` are the demo's 38 inputs with expected results.
"""

import pytest

from readiness.scaffold.demo.cases import load_cases, run_case
from readiness_tests.support.validation import (
    load_timing_contract,
    make_timing_record,
    validate_record,
    validate_records,
)

BASE_RECORD, CASES = load_cases()
FETCH_GROUP = BASE_RECORD["fetch_groups"][0]
SKIPPED_GROUP = FETCH_GROUP | {"seq": 1, "skipped_for_budget": True, "sources": []}
CACHE_HIT = BASE_RECORD["cache"][0]
OTHER_SOURCE = "fetch_groups.0.sources.other"


def make_group_changes(start_ms, end_ms, duration_ms, **overrides):
    return {
        "fetch_groups.0": FETCH_GROUP
        | {"start_ms": start_ms, "end_ms": end_ms, "dur_ms": duration_ms, "sources": {}}
        | overrides
    }


def make_end_changes(end_ms, assembly_time="12:00:01.201"):
    """Return the changes for a request with no activity that ends at `end_ms`."""
    return {
        "stages": [],
        "cache": [],
        "fetch_groups": [],
        "server.script_end_ms": end_ms,
        "server.handoff_ms": end_ms,
        "budget.left_at_end_ms": 15000 - end_ms,
        "record_assembled_at_utc": f"2026-09-01T{assembly_time}Z",
    }


def make_budget_changes(remaining_ms, out_of_time):
    return {"budget.budget_ms": 1200, "budget.left_at_end_ms": remaining_ms, "budget.out_of_time_at_end": out_of_time}


def make_skip_changes(skipped_count, truncated):
    """Return the changes that add one skipped group. A `truncated` record must have a full list: 64 cache lookups."""
    truncation_changes = {"truncated": True, "cache": [CACHE_HIT] * 64} if truncated else {}
    return {"fetch_groups": [FETCH_GROUP, SKIPPED_GROUP], "budget.groups_skipped": skipped_count} | truncation_changes


# For each rule: its name, its code, changes that are on its boundary, and changes that are just beyond it.
BOUNDARY_CASES = [
    ("assembled-after-event", "RD-TIME-ORDER", make_end_changes(1, "12:00:00"), make_end_changes(1, "11:59:59.999999")),
    ("stages-in-order", "RD-TIME-ORDER", {"stages.1.at_ms": 12.5}, {"stages.1.at_ms": 12.499}),
    (
        "cache-in-order",
        "RD-TIME-ORDER",
        {"cache": [CACHE_HIT, CACHE_HIT]},
        {"cache": [CACHE_HIT, CACHE_HIT | {"at_ms": 309.999}]},
    ),
    (
        "groups-in-order",
        "RD-TIME-ORDER",
        {"fetch_groups": [FETCH_GROUP, FETCH_GROUP | {"seq": 1}]},
        {"fetch_groups": [FETCH_GROUP, FETCH_GROUP | {"seq": 1, "start_ms": 319.999}]},
    ),
    ("stage-before-the-end", "RD-TIME-ORDER", {"stages.2.at_ms": 1200}, {"stages.2.at_ms": 1200.001}),
    ("cache-before-the-end", "RD-TIME-ORDER", {"cache.0.at_ms": 1200}, {"cache.0.at_ms": 1200.001}),
    (
        "group-before-the-end",
        "RD-TIME-ORDER",
        make_group_changes(200, 1200, 1000),
        make_group_changes(200, 1200.001, 1000),
    ),
    (
        "group-before-the-end",
        "RD-TIME-ORDER",
        make_group_changes(1200, None, None),
        make_group_changes(1200.001, None, None),
    ),
    (
        "group-ends-after-it-starts",
        "RD-TIME-ORDER",
        make_group_changes(300, 300, 0),
        make_group_changes(300, 299.999, 0),
    ),
    ("handoff-after-the-end", "RD-TIME-ORDER", {"server.handoff_ms": 1200}, {"server.handoff_ms": 1199.999}),
    ("transfers-add-up", "RD-CONSISTENCY", {}, {f"{OTHER_SOURCE}.ok": 0}),
    ("transfers-within-urls", "RD-CONSISTENCY", {"fetch_groups.0.n_urls": 3}, {"fetch_groups.0.n_urls": 2}),
    (
        "skipped-group-has-no-sources",
        "RD-CONSISTENCY",
        make_skip_changes(1, False),
        {"fetch_groups.0.skipped_for_budget": True, "budget.groups_skipped": 1},
    ),
    ("skipped-groups-counted", "RD-CONSISTENCY", make_skip_changes(1, False), make_skip_changes(2, False)),
    ("skipped-groups-counted", "RD-CONSISTENCY", make_skip_changes(2, True), make_skip_changes(0, True)),
    (
        "duration-matches",
        "RD-CONSISTENCY",
        make_group_changes(320.1, 620.4, 300.302),
        make_group_changes(320.1, 620.4, 300.303),
    ),
    (
        "duration-matches",
        "RD-CONSISTENCY",
        make_group_changes(320.1, 620.4, 300.298),
        make_group_changes(320.1, 620.4, 300.297),
    ),
    ("duration-matches", "RD-CONSISTENCY", make_group_changes(320, None, None), make_group_changes(320, None, 1)),
    ("duration-matches", "RD-CONSISTENCY", make_group_changes(320, None, None), make_group_changes(320, 321, None)),
    (
        "seq-increases",
        "RD-CONSISTENCY",
        {"fetch_groups": [FETCH_GROUP, FETCH_GROUP | {"seq": 5}]},
        {"fetch_groups": [FETCH_GROUP] * 2},
    ),
    ("out-of-time-matches", "RD-CONSISTENCY", make_budget_changes(0.1, True), make_budget_changes(0.101, True)),
    ("out-of-time-matches", "RD-CONSISTENCY", make_budget_changes(-0.1, False), make_budget_changes(-0.101, False)),
    (
        "truncated-list-is-full",
        "RD-CONSISTENCY",
        make_skip_changes(1, True),
        {"truncated": True, "cache": [CACHE_HIT] * 63},
    ),
    ("not-truncated", "RD-TRUNCATED", {"cache": [CACHE_HIT] * 64}, make_skip_changes(1, True)),
    ("group-ended", "RD-OPEN-GROUP", {}, make_group_changes(320, None, None)),
    (
        "transfer-within-group",
        "RD-W-CURL",
        {"fetch_groups.0.dur_ms": 300.501, f"{OTHER_SOURCE}.max_curl_ms": 305.501},
        {f"{OTHER_SOURCE}.max_curl_ms": 305.501},
    ),
    (
        "failure-took-time",
        "RD-W-CURL-ZERO",
        {f"{OTHER_SOURCE}.max_curl_ms": 0},
        {OTHER_SOURCE: {"n": 1, "ok": 0, "failed": 1, "max_curl_ms": 0}},
    ),
    ("budget-adds-up", "RD-W-BUDGET", {"budget.left_at_end_ms": 13805.4}, {"budget.left_at_end_ms": 13805.401}),
    ("budget-adds-up", "RD-W-BUDGET", {"budget.left_at_end_ms": 13794.6}, {"budget.left_at_end_ms": 13794.599}),
    (
        "clocks-agree",
        "RD-W-ASSEMBLY",
        make_end_changes(1200.3, "12:00:02.2003"),
        make_end_changes(1200.3, "12:00:02.200301"),
    ),
    (
        "clocks-agree",
        "RD-W-ASSEMBLY",
        make_end_changes(1200.3, "12:00:00.2003"),
        make_end_changes(1200.3, "12:00:00.200299"),
    ),
    ("script-took-time", "RD-W-ZERO", make_end_changes(0.001, "12:00:00"), make_end_changes(0, "12:00:00")),
]


@pytest.mark.parametrize("case_number", range(1, 39))
def test_demo_case_produces_expected_counts_and_codes(case_number):
    result = run_case(case_number, CASES[case_number - 1], BASE_RECORD, load_timing_contract())
    assert result.actual == result.expected


@pytest.mark.parametrize(
    ("rule", "code", "passing_changes", "failing_changes"), BOUNDARY_CASES, ids=[case[0] for case in BOUNDARY_CASES]
)
def test_rule_passes_at_boundary_and_fails_beyond_it(rule, code, passing_changes, failing_changes):
    records = [make_timing_record(passing_changes), make_timing_record(failing_changes)]
    passing_result, failing_result = validate_records(load_timing_contract(), records)
    assert passing_result.valid
    assert rule not in [finding.rule for finding in passing_result.findings]
    assert [(finding.rule, finding.code) for finding in failing_result.findings] == [(rule, code)]
    assert failing_result.valid == (code not in ("RD-TIME-ORDER", "RD-CONSISTENCY"))


def test_every_rule_has_a_boundary_case():
    assert {rule.name for rule in load_timing_contract().spec.rules} == {case[0] for case in BOUNDARY_CASES}


@pytest.mark.parametrize(
    ("path", "value", "code"),
    [
        ("request_id", "0123456789abcdef\n", "RD-VALUE"),
        ("request_id", 1234567890123456, "RD-TYPE"),
        ("event_time_utc", "2026-09-01T12:00:00+00:00", "RD-TIME-FORMAT"),
        ("event_time_utc", "2026-09-01 12:00:00Z", "RD-TIME-FORMAT"),
        ("event_time_utc", "2026-09-01T12:00:00.0000001Z", "RD-TIME-FORMAT"),
        ("budget.budget_ms", 1.5e4, "RD-TYPE"),
        ("budget.budget_ms", 3_600_001, "RD-VALUE"),
        ("fetch_groups.0.cap_ms", 10**12, "RD-VALUE"),
        ("server.http_status", 600, "RD-VALUE"),
        ("server.handoff_ms", 3_600_000.001, "RD-VALUE"),
        ("server.handoff_ms", float("nan"), "RD-VALUE"),
        ("request.purpose", "leisure", "RD-VALUE"),
        ("request.purpose", "x" * 65, "RD-SHAPE"),
        ("fetch_groups.0.sources", [1], "RD-SHAPE"),
    ],
)
def test_invalid_field_value_gets_expected_code(path, value, code):
    assert validate_record(load_timing_contract(), make_timing_record({path: value})).codes == [code]


def test_every_field_in_milliseconds_is_bounded_by_one_hour():
    contract = load_timing_contract()
    maxima = {
        contract.schema_tree.get_node(path).unconditional_schemas[-1].get("maximum")
        for path, unit in contract.units.items()
        if unit == "ms"
    }
    assert maxima == {3_600_000}
