"""Anomalies in a ledger: the choice of the baseline, acknowledgements, and the statistics that are stored by day."""

import itertools
import json
import random
import shutil

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from readiness import SettingsError, UsageError
from readiness.cli.app import app
from readiness.query.snapshot import Snapshot
from readiness_tests.support import shop_feed
from readiness_tests.support.shop_feed import get_day, make_purchases
from readiness_tests.support.workspace import Workspace, get_check_result, read_all_stored_bytes

NULL_DISCOUNT = {"discount": None}


class Shop(Workspace):
    def __init__(self, directory, **project_settings):
        super().__init__(directory, **project_settings)
        self.write_contract(shop_feed.SCHEMA, **shop_feed.CONTRACT_KEYS)

    def write_settings(self, **settings):
        super().write_settings(**{"start": str(get_day(0)), "end": str(get_day(7))} | settings)

    def write_day(self, index, changes=None):
        self.write_log(str(get_day(index)), *(record | (changes or {}) for record in make_purchases(index, 120)))

    def add_day(self, index, changes=None, **options):
        self.write_day(index, changes)
        return self.ingest(get_day(index), **options)

    def add_first_week(self):
        for index in range(7):
            self.write_day(index)
        self.events.ingest(end=get_day(6))

    def report_day(self, index, **selection):
        return self.events.report(day=get_day(index), **selection)

    def list_anomalies(self, last_index):
        return self.events.report(end=get_day(last_index)).anomalies

    def read_published_verdicts(self):
        rows = pq.read_table(self.directory / "out.status.parquet").to_pylist()
        return {row["day"]: row["verdict"] for row in rows}


@pytest.fixture(scope="module")
def first_week_template(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.add_first_week()
    return shop


@pytest.fixture
def shop(tmp_path, first_week_template):
    """A project in which seven ordinary days have been ingested."""
    return first_week_template.copy_to(tmp_path / "project")


@pytest.fixture
def scanned_parts(monkeypatch):
    parts, read_part = [], Snapshot.read_part
    monkeypatch.setattr(Snapshot, "read_part", lambda self, part: parts.append(part) or read_part(self, part))
    return parts


def get_results(report):
    return [get_check_result(report, check_id) for check_id in ("volume", "drift", "freshness")]


def test_eighth_day_is_the_first_assessed_and_no_row_is_read_for_it(shop, scanned_parts):
    assert get_results(shop.report_day(6)) == ["not_assessed"] * 3
    report = shop.add_day(7, NULL_DISCOUNT)
    assert (report.verdict, get_results(report)) == ("warn", ["pass", "warn", "pass"])
    assert [check.id for check in report.checks][7:] == ["provenance", "volume", "drift", "freshness"]
    assert report.checks[-2].seen == report.anomalies[0].message
    assert scanned_parts == []


def test_day_is_not_assessed_until_it_is_over(shop):
    shop.write_settings(grace="40d")
    assert get_results(shop.add_day(7, NULL_DISCOUNT)) == ["not_assessed"] * 3
    shop.advance_clock(days=30)
    assert [anomaly.path for anomaly in shop.events.ingest().anomalies] == ["discount"]


def test_level_off_assesses_and_stores_nothing(tmp_path):
    shop = Shop(tmp_path / "project")
    shop.write_settings(anomalies="off")
    assert get_results(shop.add_day(0)) == ["not_assessed"] * 3
    assert not list(shop.directory.rglob("cache/days/*"))


def test_failed_day_is_not_in_the_baseline(shop):
    shop.append_log(str(get_day(3)), {"id": "no time"})
    assert shop.ingest(get_day(3)).verdict == "fail"
    assert shop.add_day(7, NULL_DISCOUNT).anomalies == []
    assert [anomaly.day for anomaly in shop.add_day(8, {"user": ""}).anomalies] == [get_day(8)]


def test_baseline_may_be_old(shop):
    assert [anomaly.path for anomaly in shop.add_day(35, NULL_DISCOUNT).anomalies] == ["discount"]


def test_file_sent_again_warns_without_a_baseline_and_misses_min_records(workspace):
    records = [{"id": str(index), "n": 1} for index in range(20)]
    workspace.write_log("2026-09-01", *records, *records)
    workspace.write_log("2026-09-02", *records)
    workspace.write_log("2026-09-03", *records, {"id": "new", "n": 1})
    report = workspace.events.ingest()
    assert [day.verdict for day in report.days] == ["pass", "warn", "pass"]
    assert report.anomalies[0].message == "no new record: all 20 copies came on earlier days"
    workspace.write_settings(expect={"min_records": 30})
    assert [get_check_result(day, "reads_usable") for day in workspace.events.report().days] == ["pass", "fail", "fail"]
    workspace.write_settings(expect={"min_records": 10})
    assert [get_check_result(day, "reads_usable") for day in workspace.events.report().days] == ["pass", "fail", "fail"]


def test_absent_file_is_found_under_any_date_format_and_compression(tmp_path):
    shop = Shop(tmp_path / "project")
    shop.write_settings(files="logs/{day:%d.%m.%Y}/*.jsonl")
    for index in range(8):
        for host in shop_feed.HOSTS[index // 7 :]:
            records = [record for record in make_purchases(index, 60) if record["host"] == host]
            shop.write_log(f"{get_day(index):%d.%m.%Y}/{host}-{get_day(index):%Y%m%d}.jsonl", *records)
    assert shop.events.ingest().anomalies[0].group == "logs/{day}/web-1-{day}.jsonl"


@pytest.mark.parametrize("level", ["warn", "fail"])
@pytest.mark.extended_with("warn")
def test_backfill_in_any_order_gives_the_same_anomalies_and_published_verdicts(tmp_path, shop, level):
    changes = {8: NULL_DISCOUNT, 9: {"status": "paid"}}
    backfilled = Shop(tmp_path / "backfilled")
    for each in (shop, backfilled):
        each.write_settings(anomalies=level, publish="out")
        for index in range(10):
            each.write_day(index, changes.get(index))
        each.append_log(str(get_day(7)), *make_purchases(4, 120)[:30])
    shop.events.ingest(start=get_day(7), end=get_day(9))
    for index in [9, 8, *random.Random(1).sample(range(8), 8)]:
        backfilled.ingest(get_day(index))
    assert backfilled.read_published_verdicts() == shop.read_published_verdicts()
    assert backfilled.read_published_verdicts()[get_day(8)] == level
    assert backfilled.list_anomalies(9) == shop.list_anomalies(9)
    assert [anomaly.path for anomaly in shop.list_anomalies(9)] == ["discount", "status"]


def test_lasting_shift_fails_and_is_withheld_until_it_is_acknowledged(shop):
    shop.write_settings(anomalies={"level": "fail"}, publish="out")
    for index in range(7, 13):
        shop.write_day(index, NULL_DISCOUNT)
    report = shop.events.ingest(start=get_day(7), end=get_day(12))
    assert [day.verdict for day in report.days] == ["fail"] * 6
    assert len(list(shop.directory.glob("out/*/*.parquet"))) == 7

    shop.events.acknowledge(day=get_day(7), why="the promotion has ended", new_baseline=True)
    assert set(shop.read_published_verdicts().values()) == {"pass"}
    assert len(list(shop.directory.glob("out/*/*.parquet"))) == 13
    assert get_results(shop.report_day(12)) == ["not_assessed"] * 3
    assert shop.report_day(12, commit=report.commit).verdict == "fail"


def test_lasting_shift_stops_warning_once_it_is_usual(shop):
    for index in range(7, 11):
        shop.write_day(index, NULL_DISCOUNT)
    report = shop.events.ingest(start=get_day(7), end=get_day(10))
    assert [day.verdict for day in report.days] == ["warn", "warn", "pass", "pass"]


def test_tolerating_a_check_makes_it_warn(shop):
    shop.write_settings(anomalies="fail", tolerate={"drift": "100%"})
    assert shop.add_day(7, NULL_DISCOUNT).verdict == "warn"


def test_acknowledgement_is_audited_and_accepts_only_what_it_saw(shop):
    shop.add_day(7, NULL_DISCOUNT)
    time_before = shop.get_time()
    shop.advance_clock(minutes=1)
    result = shop.events.acknowledge(day=str(get_day(7)), why="no promotion")
    report = shop.report_day(7)
    assert (report.verdict, report.anomalies) == ("pass", result.anomalies)
    assert shop.report_day(7, as_of=time_before).verdict == "warn"
    entry = list(shop.project.audit())[-1]
    assert (entry["action"], entry["why"], entry["days"]) == ("acknowledge", "no promotion", [str(get_day(7))])
    with pytest.raises(UsageError, match="no anomaly to acknowledge"):
        shop.events.acknowledge(day=get_day(7), why="again")

    report = shop.add_day(7, NULL_DISCOUNT | {"user": ""}, replace=True, why="corrected")
    assert [(anomaly.path, anomaly.acknowledged) for anomaly in report.anomalies] == [
        ("user", False),
        ("discount", True),
    ]


def test_acknowledgement_does_not_cover_another_value_or_share(shop, tmp_path):
    def ingest_statuses(shop, status, count, **options):
        records = make_purchases(7, 120)
        shop.write_log(str(get_day(7)), *(record | {"status": status} for record in records[:count]), *records[count:])
        return shop.ingest(get_day(7), **options)

    ingest_statuses(shop, "refunded", 15)
    shop.events.acknowledge(day=get_day(7), why="a new status")
    assert shop.report_day(7).verdict == "pass"
    for status, count in [("undefined", 15), ("refunded", 50)]:
        report = ingest_statuses(shop.copy_to(tmp_path / status), status, count, replace=True, why="corrected")
        assert report.verdict == "warn", status


def test_erasing_a_third_of_every_day_neither_clears_nor_causes_an_anomaly(shop):
    shop.add_day(7)
    shop.add_day(8, NULL_DISCOUNT)
    shop.events.erase("host = 'web-1'", why="request")
    assert [(anomaly.day, anomaly.path) for anomaly in shop.list_anomalies(8)] == [(get_day(8), "discount")]


def test_acknowledge_command_prints_what_it_accepted(shop):
    shop.add_day(7, NULL_DISCOUNT)
    arguments = ["acknowledge", "--project", str(shop.directory), "--day", str(get_day(7)), "--why", "known", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["anomalies"][0]["path"] == "discount"


def test_day_without_a_read_cannot_be_acknowledged(shop):
    with pytest.raises(UsageError, match="no read on 2026-08-30"):
        shop.events.acknowledge(day="2026-08-30", why="mistyped", new_baseline=True)


def test_superseded_versions_count_as_they_did_and_are_not_read_again(tmp_path, scanned_parts):
    shop = Shop(tmp_path / "project")
    shop.write_contract(shop_feed.SCHEMA, **shop_feed.CONTRACT_KEYS, duplicates={"latest_by": {"arrival": True}})
    shop.add_first_week()
    shop.add_day(7)
    shop.write_log(str(get_day(8)), *(record | {"batch": "update"} for record in make_purchases(7, 120)))
    shop.ingest(get_day(8))
    report = shop.report_day(7)
    assert (report.counts.kept, get_results(report), scanned_parts) == (0, ["pass"] * 3, [])


@pytest.mark.parametrize(("late_id", "expected_part_count"), [("new", 0), ("conflicting", 2)])
def test_late_record_leaves_unchanged_parts_unread(shop, scanned_parts, late_id, expected_part_count):
    shop.set_tuning(min_cached_part_rows=2, read_size_bytes=4000, task_line_count=20)
    shop.add_day(7, NULL_DISCOUNT)
    late_record = make_purchases(7, 120)[0] | {"user": "late"} | ({"id": "late"} if late_id == "new" else {})
    shop.append_log(str(get_day(7)), late_record)
    assert "discount" in [anomaly.path for anomaly in shop.ingest(get_day(7)).anomalies]
    assert len(set(scanned_parts)) == expected_part_count  # Those with a copy of the conflicting id.

    statistics_path = next(shop.directory.rglob(f"cache/days/statistics.{get_day(7)}.*"))
    incremental_content = statistics_path.read_bytes()
    for path in [statistics_path.with_name("anomalies.all.0"), *statistics_path.parent.glob(f"*.{get_day(7)}.*")]:
        path.unlink()
    scanned_parts.clear()
    shop.report_day(7)
    assert len(scanned_parts) >= 4
    assert statistics_path.read_bytes() == incremental_content


@pytest.mark.parametrize(
    ("new_database", "storage"), [("sqlite", "local"), ("postgresql", "s3")], indirect=["new_database"]
)
def test_erase_leaves_no_value_in_the_statistics(tmp_path, request, storage, new_database, scanned_parts):
    settings, _, bucket = request.getfixturevalue("s3") if storage == "s3" else (None, None, None)
    shop = Shop(tmp_path / "project", database=new_database(), s3=settings, storage=bucket and f"s3://{bucket}/ledger")
    shop.add_first_week()
    shop.set_tuning(min_cached_part_rows=1)
    records = make_purchases(7, 120)
    shop.write_log(str(get_day(7)), *(record | {"status": "secret"} for record in records[:8]), *records[8:])
    assert shop.ingest(get_day(7)).anomalies[0].group == "secret"

    def read_statistics():
        store = shop.events.context.repository.ledger.object_store
        return b"".join(store.open_file(path).read() for path in store.list_paths("data/events/cache/days"))

    assert b"secret" in read_statistics()
    commit = shop.events.erase("status = 'secret'", why="request").commit
    shutil.rmtree(shop.directory / "logs")
    assert b"secret" not in read_statistics() + read_all_stored_bytes(tmp_path / "cache", shop.directory / "ledger")
    scanned_parts.clear()
    assert shop.report_day(7).anomalies == shop.report_day(7, commit=commit - 1).anomalies == []
    assert len(scanned_parts) == 1
    assert b"secret" not in read_statistics()


def test_expired_days_count_for_volume_alone_and_their_statistics_are_deleted(shop):
    shop.add_day(7)
    shop.write_settings(retain="30.5d")
    shop.events.expire(yes=True)
    shop.advance_clock(minutes=61)
    shop.events.writer.run_periodic_tasks()
    assert not list(shop.directory.rglob("cache/days/*"))
    assert get_results(shop.report_day(7)) == ["pass", "not_assessed", "not_assessed"]


def test_lost_statistics_are_computed_again(shop, tmp_path):
    expected = shop.add_day(7, NULL_DISCOUNT).anomalies
    for pattern, damage in itertools.product(["statistics.*", "anomalies.*", "*"], ["delete", "overwrite"]):
        case = f"{damage}-{pattern.replace('*', 'all')}"
        damaged_shop = shop.copy_to(tmp_path / case)
        for path in damaged_shop.directory.rglob(f"cache/days/{pattern}"):
            if damage == "delete":
                path.unlink()
            else:
                path.write_bytes(b"damaged")
        assert damaged_shop.report_day(7).anomalies == expected, case
        assert [anomaly.path for anomaly in damaged_shop.add_day(8, {"user": ""}).anomalies] == ["user"], case


def test_damaged_earlier_day_does_not_stop_the_report(shop):
    shutil.rmtree(next(shop.directory.rglob("cache/days")))
    next(shop.directory.rglob(f"{get_day(2)}/index-*")).write_bytes(b"damaged")
    assert get_results(shop.report_day(6)) == ["not_assessed"] * 3


@pytest.mark.parametrize(
    ("path", "message"), [("hots", "did you mean `host`"), ("items[].price", "must be one text, number or boolean")]
)
def test_by_must_name_a_scalar_field(shop, path, message):
    shop.write_settings(anomalies={"by": [path]})
    for run_command in (shop.events.ingest, shop.events.report):
        with pytest.raises(SettingsError, match=message):
            run_command()
