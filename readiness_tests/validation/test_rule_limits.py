"""A rule that exceeds its time or memory limit fails the run, unless an operator chooses to reject the record.

`workspace` is a temporary project with one dataset, `events`, whose records have a string `id` and an integer `n`.
"""

import json

import duckdb
import pytest

import readiness
from readiness import ContractError, UsageError
from readiness.validation import expression_evaluation
from readiness_tests.sources.test_redis_stream import StreamProducer
from readiness_tests.support.validation import make_contract, validate_records
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record

MEMORY_LIMITS = {"rule_memory_bytes": 64 << 20}
REPEAT_CHECK = "length(repeat(id, n)) > 0"
REPEAT_RULES = [
    {"name": "has-id", "check": "regexp_replace(id, 'a', 'b') <> ''"},
    {"name": "long", "check": REPEAT_CHECK},
]
OVER_LIMIT_COUNT = 200_000_000


@pytest.mark.parametrize(
    ("check", "count", "limits", "expected_limit"),
    [
        (REPEAT_CHECK, OVER_LIMIT_COUNT, MEMORY_LIMITS, "`limits.rule_memory_bytes` (67,108,864)"),
        (f"n > 0 and {REPEAT_CHECK}", 10**12, {}, "`limits.rule_memory_bytes` (1,073,741,824)"),
        ("levenshtein(repeat(id, n), repeat('z', n)) > 0", 10**6, {"rule_seconds": 1}, "`limits.rule_seconds` (1)"),
    ],
)
def test_rule_over_limit_fails_check_and_names_rule_and_line(workspace, check, count, limits, expected_limit):
    workspace.write_contract(rules=[{"name": "long", "check": check}], limits=limits)
    workspace.write_log(DAY, make_record("a"))
    workspace.write_log(NEXT_DAY, b"\n", b"damaged\n", make_record("SECRET", count))
    with pytest.raises(ContractError) as raised:
        readiness.check(list(map(workspace.get_log_path, (DAY, NEXT_DAY))), contract=workspace.directory / "contract")
    assert f"rule `long` exceeded {expected_limit} on line 3 of {workspace.get_log_path(NEXT_DAY)}" in str(raised.value)
    assert "SECRET" not in str(raised.value)


def test_limit_applies_to_each_record_and_not_to_batch():
    schema = SCHEMA | {"properties": SCHEMA["properties"] | {"sizes": {"type": "array", "items": {"type": "integer"}}}}
    rules = [{"name": "long", "each": "sizes[]", "check": "length(repeat(record.id, item)) > 0"}]
    records = [make_record("a", sizes=[1, 8_000_000]) for _ in range(12)]
    records[5]["sizes"], records[7]["sizes"] = [], [1, 1, 0]
    copies = validate_records(make_contract(schema, rules=rules, limits=MEMORY_LIMITS), records)
    assert [index for index, copy in enumerate(copies) if not copy.valid] == [7]


def test_out_of_memory_in_calling_process_is_no_verdict(monkeypatch):
    def raise_out_of_memory(*_):
        raise duckdb.OutOfMemoryException("Out of Memory Error: Failed to allocate block")

    contract = make_contract(SCHEMA, rules=[{"name": "positive", "check": "n > 0"}])
    monkeypatch.setattr(expression_evaluation, "evaluate_expressions", raise_out_of_memory)
    assert [copy.valid for copy in validate_records(contract, [make_record("a"), make_record("b", 0)])] == [True, False]


def test_worker_process_reports_limit_and_nothing_is_committed(workspace):
    workspace.write_contract(rules=REPEAT_RULES[1:], limits=MEMORY_LIMITS)
    workspace.set_tuning(task_line_count=1, read_size_bytes=32)
    records = [make_record(f"r{index}", OVER_LIMIT_COUNT if index == 6 else 1) for index in range(30)]
    workspace.write_log(DAY, *records)
    with pytest.raises(ContractError, match=f"on line 7 of logs/{DAY}.jsonl"):
        workspace.ingest(workers=2)
    assert workspace.project.audit() == []


def test_stream_passes_record_over_limit_only_with_audited_reason(workspace, redis_url):
    producer = StreamProducer(redis_url)
    producer.configure_workspace(workspace)
    workspace.write_contract(rules=REPEAT_RULES, limits=MEMORY_LIMITS)
    with producer.client as client:
        for number, count in enumerate((1, OVER_LIMIT_COUNT, 0, 2), 1):
            client.xadd(producer.key, {"json": json.dumps(make_record(f"r{number}", count))}, f"{number}-0")
        with pytest.raises(
            ContractError, match=r"rule `long` .* record 2 of stream \S+ 1-0 to 4-0.*--reject-over-limit"
        ):
            workspace.ingest(None)
        with pytest.raises(UsageError, match="`why`"):
            workspace.ingest(None, reject_over_limit=True)
        report = workspace.ingest(None, reject_over_limit=True, why="ticket 7")
        (entry,) = workspace.project.audit()
        client.xadd(producer.key, {"json": json.dumps(make_record("r5"))})
        workspace.ingest(None)
        client.delete(producer.key)

    assert sorted((finding.code, finding.rule) for finding in report.findings) == [
        ("RD-CONSISTENCY", "long"),
        ("RD-RULE-LIMIT", "long"),
    ]
    assert (entry["why"], entry["decisions"]["over_limit"], report.verdict) == ("ticket 7", 1, "fail")
    assert workspace.read_kept_ids() == ["r1", "r4", "r5"]


def test_command_line_rejects_record_over_limit(workspace):
    workspace.write_contract(rules=REPEAT_RULES[1:], limits=MEMORY_LIMITS)
    workspace.write_log(DAY, make_record("a", OVER_LIMIT_COUNT))
    process = workspace.run_cli("ingest", "--day", DAY, "--reject-over-limit", "--why", "ticket 7")
    assert (process.returncode, "RD-RULE-LIMIT" in process.stdout) == (1, True)


def test_erase_and_migration_over_limit_fail(workspace):
    workspace.write_contract(limits=MEMORY_LIMITS)
    workspace.write_log(DAY, make_record("a"), make_record("b", OVER_LIMIT_COUNT))
    workspace.ingest()
    with pytest.raises(UsageError, match=r"`where` exceeded `limits.rule_memory_bytes` .* on line 2 of read 1"):
        workspace.events.erase(REPEAT_CHECK, why="request")
    assert workspace.read_kept_ids() == ["a", "b"]

    migration = {"forward": {"note": "md5(repeat(id, n))"}, "rollback": {}}
    workspace.write_contract(version="2.0.0", migration=migration, limits=MEMORY_LIMITS)
    workspace.write_log(NEXT_DAY, make_record("c"))
    workspace.ingest(NEXT_DAY)
    with pytest.raises(ContractError, match="the migration of `note` exceeded"):
        workspace.read_rows()
