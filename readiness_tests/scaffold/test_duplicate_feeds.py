"""Feeds with retries, updates and corrections give the right rows after at most one edit that `suggest` proposes."""

import json
import random
from typing import NamedTuple

import pytest
import yaml
from typer.testing import CliRunner

from readiness.cli.app import app

DAYS = [f"2026-09-0{number}" for number in range(1, 3)]


class Feed(NamedTuple):
    records_by_day: list[list[dict]]
    expected_records: list[dict]


def make_analytics_feed():
    """1,800 events, of which 50 are sent again with a later `receivedAt`, some on the next day."""
    generator, records_by_day = random.Random(1), []
    for day in DAYS:
        times = [f"{day}T{second // 60:02}:{second % 60:02}" for second in range(900)]
        records_by_day.append(
            [
                {
                    "messageId": f"{generator.getrandbits(64):016x}",
                    "userId": f"u{generator.randrange(40)}",
                    "event": generator.choice(["view", "click"]),
                    "timestamp": f"{time}:00.{generator.randrange(1000):03}Z",
                    "receivedAt": f"{time}:01.500Z",
                }
                for time in times
            ]
        )
    events = [record for records in records_by_day for record in records]
    for index in generator.sample(range(len(events)), 50):
        day_index = min(index // 900 + index % 2, len(DAYS) - 1)
        records_by_day[day_index].append(events[index] | {"receivedAt": f"{DAYS[day_index]}T23:00:00.250Z"})
    return Feed(records_by_day, events)


def make_order_feed():
    """60 orders with up to three versions, which arrive in any order."""
    generator, records_by_day, latest_versions = random.Random(2), [[] for _ in DAYS], []
    for number in range(60):
        for version, status in enumerate(["created", "paid", "shipped"][: 1 + number % 3], 1):
            record = {"order_id": f"o{number}", "version": version, "status": status, "total": number}
            generator.choice(records_by_day).append(record | {"updated_at": f"{DAYS[0]}T0{version}:00:00Z"})
        latest_versions.append(record | {"updated_at": f"{DAYS[0]}T0{version}:00:00Z"})
    return Feed(records_by_day, latest_versions)


def make_revised_counts_feed():
    """Each day's file has every count so far, with no field that tells the revisions apart."""
    records_by_day = [
        [{"id": f"h{number}", "beds": 10 * number + index * (number % 4)} for number in range(10 * (index + 2))]
        for index in range(len(DAYS))
    ]
    return Feed(records_by_day, records_by_day[-1])


def make_corrected_feed():
    """Three payments are refused on the second day, and sent again corrected later that day."""
    payments = [{"payment_id": f"p{number}", "amount": number, "currency": "EUR"} for number in range(60)]
    refused_payments = [payment | {"amount": "n/a"} for payment in payments[20:23]]
    return Feed([payments[:20], refused_payments + payments[23:] + payments[20:23]], payments)


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    """Return a function that runs `readiness` in `tmp_path`, asserts its exit status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, expected_status=0):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == expected_status, result.output
        return result.output

    return run_command


def write_feed(directory, feed):
    (directory / "logs").mkdir()
    for day, records in zip(DAYS, feed.records_by_day, strict=True):
        (directory / f"logs/feed-{day}.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))


def assert_exports_expected_records(run_command, directory, feed):
    assert "verdict: pass" in run_command("export -o kept.jsonl")
    rows = map(json.loads, (directory / "kept.jsonl").read_text().splitlines())
    records = [sorted(item for item in row.items() if not item[0].startswith("_rd_")) for row in rows]
    assert sorted(records) == sorted(sorted(record.items()) for record in feed.expected_records)


@pytest.mark.parametrize("make_feed", [make_analytics_feed, make_order_feed, make_revised_counts_feed])
def test_init_from_all_files_needs_no_edit(run_command, tmp_path, make_feed):
    write_feed(tmp_path, feed := make_feed())
    run_command("init --from logs")
    run_command("ingest")
    assert_exports_expected_records(run_command, tmp_path, feed)


@pytest.mark.parametrize(
    ("make_feed", "wrong_id", "expected_cause", "kept_count"),
    [
        (make_analytics_feed, "messageId", "retries", 1750),
        (make_analytics_feed, None, "retries", 1850),
        (make_order_feed, "order_id", "updates", 20),
        (make_revised_counts_feed, "id", "updates", 15),
        (make_corrected_feed, "payment_id", "corrections", 57),
    ],
)
@pytest.mark.extended_with("retries", "updates")
def test_suggested_edit_corrects_a_feed_ingested_under_the_wrong_key(
    run_command, tmp_path, make_feed, wrong_id, expected_cause, kept_count
):
    write_feed(tmp_path, feed := make_feed())
    run_command(f"init --from logs/feed-{DAYS[0]}.jsonl")
    (contract_file,) = tmp_path.glob("**/contract.yaml")
    spec = yaml.safe_load(contract_file.read_text()) | {"id": wrong_id, "duplicates": None}
    contract_file.write_text(yaml.safe_dump({key: value for key, value in spec.items() if value}))
    has_conflicts = kept_count < len(feed.expected_records)
    output = run_command("ingest", expected_status=int(has_conflicts))
    assert f"{kept_count:,} kept" in output and (f"look like {expected_cause}" in output) == has_conflicts

    schema_text = contract_file.with_name("schema.json").read_text()
    assert f"look like {expected_cause}" in run_command("contract suggest --write")
    assert contract_file.with_name("schema.json").read_text() == schema_text
    if expected_cause == "corrections":  # One feed covers the command's output.
        preview = run_command(f"contract preview {contract_file}")
        assert "Kept 57 -> 60" in preview and "would key 63 stored copies again" in preview
    run_command("ingest")
    assert_exports_expected_records(run_command, tmp_path, feed)
