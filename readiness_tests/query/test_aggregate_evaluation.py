"""What the SQL of an aggregate means, tested through `check`, which treats its whole input as one day."""

import random
import statistics
from collections import defaultdict

import pytest

import readiness
from readiness.common.tuning import Tuning
from readiness.query import aggregate_evaluation
from readiness.sources.source_file import SourceFile
from readiness_tests.support.validation import make_contract, make_object_schema
from readiness_tests.support.workspace import encode_lines, get_check_result

STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
SCHEMA = make_object_schema(
    id=STRING,
    ts=STRING,
    n=INTEGER,
    x=NUMBER,
    host=STRING,
    mixed={},
    user=make_object_schema(email=STRING),
    items={"type": "array", "items": make_object_schema(price=INTEGER)},
)
RECORDS = [
    {"id": "a", "ts": "2026-09-01T10:00:00+05:00", "n": 1, "host": "web", "mixed": 9, "user": {"email": "a@b"}},
    {"id": "b", "ts": "2026-09-01T06:00:00Z", "n": 2, "host": "web", "mixed": 10.0, "items": [{"price": 4}]},
    {"id": "c", "ts": "2026-09-01T23:30:00Z", "n": 6, "host": "7", "mixed": 10, "items": [{"price": 1}, {"price": 2}]},
]


def check_records(records, aggregates, *, limits=None, **options):
    aggregates = [{"name": str(index)} | aggregate for index, aggregate in enumerate(aggregates)]
    contract = make_contract(SCHEMA, version="3.0.0", id="id", event_time="ts", limits=limits, aggregates=aggregates)
    return readiness.check(
        SourceFile.from_content("input", encode_lines(*records, b"\n")), contract=contract, **options
    )


def list_causes(report):
    return {violation.expected: violation.examples[0].cause for violation in report.aggregates}


def test_negations_of_true_checks_are_false():
    checks = [
        "count(*) = $major",
        "count(user.email) = 1 and avg((user.email is null)::int) between 0.66 and 0.67",
        "sum(list_sum([item.price for item in items])) = 7",
        "sum(n) // 2 = 4 and n.max() = 6 and (n + 1).min() = 2",
        "count(distinct host) = 2 and count(distinct record) = count(distinct _rd_id)",
        "count_if(x > 0) = 0 and count(*) filter (where n > 1) = 2",
        "sum(host::int) filter (where host <> 'web') = 7",
        "median(n) = 2 and percentile_cont(0.75) within group (order by n) = 4",
        "max(mixed) = 10 and count(distinct mixed) = 2 and sum(mixed) filter (where n < 6) = 19",
        "min(ts) = min(_rd_event_time) and max(ts) - min(ts) = interval '18:30:00'",
        "bool_and(_rd_complete) and count(distinct _rd_read) = 1",
    ]
    records = [*RECORDS, RECORDS[0], {"id": "rejected", "n": "text"}]
    report = check_records(records, [{"check": f"not ({check})"} for check in checks])
    assert list_causes(report) == {f"not ({check})": "false" for check in checks}


def test_null_and_error_are_violations():
    expected_causes = {
        "avg(x) > 0": "null",
        "sum(host::int) > 0": "error",
        "sum(n / 0) > 0": "error",
        "sum(n) / count(x) > 0": "error",
        "corr(n, n - n) > 0.5": "error",
    }
    checks = [*expected_causes, "coalesce(avg(x) > 0, true)", "count(x) = 0 or sum(n) / count(x) > 0"]
    assert list_causes(check_records(RECORDS, [{"check": check} for check in checks])) == expected_causes


def test_value_that_its_column_cannot_hold_is_violation():
    report = check_records([*RECORDS, {"id": "d", "n": 2**70}], [{"check": "max(n) < 10"}, {"check": "count(id) = 4"}])
    assert list_causes(report) == {"max(n) < 10": "error"}


@pytest.mark.parametrize(
    ("aggregate", "expected_result"),
    [
        ({"check": "count(*) > 0"}, "fail"),
        ({"check": "count(*) < 5"}, "pass"),
        ({"check": "avg(n) > 0"}, "not_assessed"),
        ({"check": "count(x) / count(*) > 0.5"}, "not_assessed"),
        ({"check": "count(*) > 0", "by": "host"}, "not_assessed"),
    ],
)
def test_input_without_records(aggregate, expected_result):
    assert get_check_result(check_records([], [aggregate]), "aggregates") == expected_result


def test_failing_groups_are_listed_and_message_has_no_value():
    aggregate = {"check": "host = '7' or sum(n) > 2 and max(id) <> ''", "by": ["host", "user.email"]}
    report = check_records(RECORDS, [aggregate])
    (violation,) = report.aggregates
    assert [group.description for group in violation.examples] == [
        "web, a@b: sum(n) = 1, max(id) = a",
        "web, null: sum(n) = 2, max(id) = b",
    ]
    assert violation.paths == ["host", "id", "n", "user.email"]
    assert report.checks[-1].seen == violation.message == "0: not met in 2 of 3 groups"


def test_date_functions_use_time_zone():
    aggregates = [{"check": "count(*) = 3", "by": "date_trunc('day', _rd_event_time)"}]
    assert not check_records(RECORDS, aggregates).aggregates
    (violation,) = check_records(RECORDS, aggregates, timezone="Asia/Kolkata").aggregates
    assert [group.key for group in violation.examples] == [["2026-09-01 00:00:00+05:30"], ["2026-09-02 00:00:00+05:30"]]


def test_aggregate_without_result_fails_alone():
    checks = [
        "sum(length(repeat(id, n * 1000000000))) > 0",
        "sum(170141183460469231731687303715884105727 // 2 - n) > 0",
        "stddev(n * 1e300) > 0",
        "count(*) = 3",
    ]
    report = check_records(RECORDS, [{"check": check} for check in checks], limits={"rule_memory_bytes": 1 << 26})
    assert [violation.name for violation in report.aggregates] == ["0", "1", "2"]
    assert report.aggregates[0].message == "0: exceeded `limits.rule_memory_bytes` (67,108,864)"


def test_results_match_python_across_batches(monkeypatch):
    monkeypatch.setattr(aggregate_evaluation, "_MIN_BATCH_BYTES", 1)
    generator = random.Random(16)
    records = [
        {"id": str(index), "host": f"h{generator.randrange(40):02}"}
        | ({"n": generator.randrange(100)} if generator.random() < 0.7 else {})
        for index in range(300)
    ]
    values_by_host = defaultdict(list)
    for record in records:
        values_by_host[record["host"]] += [record["n"]] if "n" in record else []
    failing_hosts = sorted(
        host for host, values in values_by_host.items() if len(set(values)) < 4 or statistics.median(values) <= 45
    )
    contract = make_contract(
        SCHEMA, aggregates=[{"name": "spread", "check": "count(distinct n) >= 4 and median(n) > 45", "by": "host"}]
    )
    report = readiness.check(records, contract=contract, tuning=Tuning(read_size_bytes=1024, task_line_count=50))
    (violation,) = report.aggregates
    assert (violation.groups, violation.failing_groups) == (len(values_by_host), len(failing_hosts))
    assert [group.key for group in violation.examples] == [[host] for host in failing_hosts[:10]]
