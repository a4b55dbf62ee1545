"""The detectors report each kind of incident once, with its field, and nothing on ordinary days."""

import random
from collections import Counter
from datetime import timedelta
from functools import cache

import pytest
from msgspec.structs import replace

from readiness.checks.anomalies.detection import assess_day, matches_path
from readiness.common import timestamps
from readiness.model.batch import RawBatch
from readiness.model.check_settings import AnomalyPolicy
from readiness.model.day_statistics import DayStatistics, StatisticsOptions, merge_row_statistics
from readiness.validation.batch_validator import BatchValidator, ValidationOptions
from readiness_tests.support import shop_feed
from readiness_tests.support.shop_feed import get_day, make_purchases
from readiness_tests.support.workspace import Workspace, encode_lines

INCIDENT_INDEX = 30


class Feed:
    def __init__(self, contract):
        self.contract = contract
        self._validator = BatchValidator(contract, ValidationOptions(statistics=StatisticsOptions("", ())))
        self.get_ordinary_day = cache(lambda index: self.summarize(index, make_purchases(index)))

    def summarize(self, index, records):
        result = self._validator.validate_batches([RawBatch(1, 1, len(records), encode_lines(*records))])
        start_time = timestamps.parse_timestamp(f"{get_day(index)}T00:00:00Z")
        ages = Counter((time - start_time) // 3_600_000_000 for time in result.index["event_time"].to_pylist())
        return DayStatistics(
            get_day(index),
            "",
            merge_row_statistics([result.row_statistics], ()),
            0,
            0,
            dict(sorted(ages.items())),
            {hour: ages[hour] for hour in range(24)},
            {"not-slow": len(result.index["findings"].drop_null())},
            [f"{host}/{{day}}.jsonl" for host in shop_feed.HOSTS],
        )

    def assess(self, current, baseline=None, day_count=28, **policy):
        index = (current.day - shop_feed.FIRST_DAY).days
        baseline = baseline or list(map(self.get_ordinary_day, range(max(index - day_count, 0), index)))
        return assess_day(current, baseline, self.contract, AnomalyPolicy(**policy))

    def find_anomalies(self, change_record, **options):
        records = [change_record(record, index) for index, record in enumerate(make_purchases(INCIDENT_INDEX))]
        return self.assess(self.summarize(INCIDENT_INDEX, list(filter(None, records))), **options).anomalies


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("anomalies"))
    workspace.write_contract(shop_feed.SCHEMA, **shop_feed.CONTRACT_KEYS)
    return Feed(workspace.events.contract)


def scale_timing(record, factor, *names):
    return record | {"timing": record["timing"] | {name: record["timing"][name] * factor for name in names}}


def move_event(record, **duration):
    time = timestamps.to_datetime(timestamps.parse_timestamp(record["at"])) + timedelta(**duration)
    return record | {"at": time.isoformat()}


INCIDENTS = {
    "volume down": (lambda record, index: index % 10 == 0 and record, [("record_count", None)]),
    "all null": (lambda record, _: record | {"discount": None}, [("null_share", "discount")]),
    "nested object gone": (
        lambda record, _: {key: record[key] for key in record.keys() - {"timing"}},
        [("null_share", "timing")],
    ),
    "empty lists": (lambda record, _: record | {"items": []}, [("null_share", "items")]),
    "seconds": (lambda record, _: scale_timing(record, 1e-3, "total_ms"), [("median", "timing.total_ms")]),
    "seconds in two fields": (
        lambda record, _: scale_timing(record, 1e-3, "total_ms", "db_ms"),
        [("median", "timing.total_ms")],
    ),
    "seconds from one host": (
        lambda record, _: scale_timing(record, 1e-3 if record["host"] == "web-1" else 1, "total_ms"),
        [("p5", "timing.total_ms")],
    ),
    "cents in a list": (
        lambda record, _: record | {"items": [{"price": item["price"] * 100} for item in record["items"]]},
        [("median", "items[].price")],
    ),
    "negated": (lambda record, _: scale_timing(record, -1, "total_ms"), [("negative_share", "timing.total_ms")]),
    "microseconds in a tenth": (
        lambda record, index: scale_timing(record, 1 if index % 10 else 1000, "total_ms"),
        [("p95", "timing.total_ms")],
    ),
    "a tenth from earlier days": (
        lambda record, index: move_event(record, hours=0 if index % 10 else -64),
        [("p5_hours", "at")],
    ),
    "placeholder": (lambda record, index: record | ({} if index % 4 else {"user": ""}), [("category_share", "user")]),
    "key that is data": (lambda record, _: record | {"a@example.com": 1}, [("unlisted_share", "*")]),
    "new category": (
        lambda record, index: record | ({"status": "refunded"} if index % 20 == 0 else {}),
        [("new_category", "status")],
    ),
    "silent host": (lambda record, _: record["host"] != "web-2" and record, [("vanished_category", "host")]),
    "dominant category": (
        lambda record, index: record | ({"status": "failed"} if index % 3 else {}),
        [("category_share", "status")],
    ),
    "dominant user": (
        lambda record, index: record | ({"user": "anonymous"} if index % 5 else {}),
        [("category_share", "user")],
    ),
    "constant": (lambda record, _: record | {"user": ""}, [("constant", "user")]),
    "only id and time": (lambda record, _: {"id": record["id"], "at": record["at"]}, [("null_share", "host")]),
    "unlisted field": (lambda record, _: record | {"coupon": "a"}, [("unlisted_share", "coupon")]),
    "rule rate": (
        lambda record, index: record | ({"timing": record["timing"] | {"db_ms": 151}} if index % 6 == 0 else {}),
        [("rule_share", None)],
    ),
    "yesterday's times": (lambda record, _: move_event(record, days=-1), [("median_hours", "at")]),
    "wrong time zone": (lambda record, _: move_event(record, hours=8), [("p95_hours", "at")]),
    "outage": (lambda record, _: not "03" <= record["at"][11:13] < "06" and record, [("empty_hours", "at")]),
}


@pytest.mark.parametrize("day_count", [7, 28])
@pytest.mark.parametrize("name", INCIDENTS)
def test_incident_is_reported_once_with_its_field(feed, name, day_count):
    change_record, expected = INCIDENTS[name]
    anomalies = feed.find_anomalies(change_record, day_count=day_count)
    assert [(anomaly.metric, anomaly.path) for anomaly in anomalies] == expected
    assert not any(anomaly.expected_low <= anomaly.observed <= anomaly.expected_high for anomaly in anomalies)


def test_weekends_growth_counters_batch_ids_and_a_new_month_raise_nothing(feed):
    assessments = [feed.assess(feed.get_ordinary_day(index)) for index in range(7, 70)]
    assert [anomaly.message for day in assessments for anomaly in day.anomalies] == []
    assert not any(day.skip_reasons for day in assessments)


def test_counter_that_is_reset_raises_nothing(feed):
    assert feed.find_anomalies(lambda record, index: record | {"sequence": 1000 + index}) == []


def test_scale_that_crosses_zero_raises_nothing_on_a_cold_day_and_does_in_another_unit(feed):
    def summarize_day(index, mean, factor=1):
        generator = random.Random(index)
        records = [record | {"discount": generator.gauss(mean, 4) * factor} for record in make_purchases(index)]
        return feed.summarize(index, records)

    baseline = [summarize_day(index, 9 + index % 3) for index in range(16, 30)]
    assert feed.assess(summarize_day(30, 4), baseline).anomalies == []
    assert [anomaly.metric for anomaly in feed.assess(summarize_day(30, 0, 60), baseline).anomalies] == ["median"]


def test_small_groups_raise_nothing_on_ordinary_days(feed):
    days = map(feed.get_ordinary_day, range(7, 70))
    assert [anomaly.message for day in days for anomaly in feed.assess(day, group_paths=("status",)).anomalies] == []


def test_lasting_drop_to_the_weekend_level_is_reported_for_several_days(feed):
    days = list(map(feed.get_ordinary_day, range(28)))
    for index in range(28, 32):
        days.append(feed.summarize(index, make_purchases(index, 130)))
        assert [anomaly.metric for anomaly in feed.assess(days[-1], days[-29:-1]).anomalies] == ["record_count"]


def test_fewer_than_seven_days_are_no_baseline(feed):
    assessment = feed.assess(feed.summarize(6, make_purchases(6)[:12]))
    assert (assessment.anomalies, list(assessment.skip_reasons)) == ([], ["volume", "drift", "freshness"])


def test_message_has_the_observed_and_the_usual_share(feed):
    (anomaly,) = feed.find_anomalies(INCIDENTS["all null"][0])
    usual = f"{anomaly.expected_low:.0%} to {anomaly.expected_high:.0%}"
    assert (
        anomaly.message == f"discount: null in 100% of {len(make_purchases(INCIDENT_INDEX))} records; usually {usual}"
    )
    assert 0.6 < anomaly.expected_low < 0.7 < anomaly.expected_high < 0.8


def test_fields_that_vanish_together_share_one_anomaly(feed):
    (anomaly,) = feed.find_anomalies(INCIDENTS["only id and time"][0])
    assert {anomaly.path, *anomaly.related_paths} == shop_feed.SCHEMA["properties"].keys() - {"id", "at"}


def test_value_is_in_the_group_and_not_in_the_message(feed):
    (anomaly,) = feed.find_anomalies(INCIDENTS["new category"][0])
    assert anomaly.group == "refunded"
    assert "refunded" not in anomaly.message


def test_weekend_volume_on_a_weekday_is_low_and_the_reverse_is_high(feed):
    (low,) = feed.assess(feed.summarize(30, make_purchases(30, 120))).anomalies
    (high,) = feed.assess(feed.summarize(33, make_purchases(33, 750))).anomalies
    assert (low.observed < low.expected_low, high.observed > high.expected_high) == (True, True)


def test_earlier_incident_neither_hides_the_next_nor_makes_an_ordinary_day_unusual(feed):
    baseline = list(map(feed.get_ordinary_day, range(2, 30)))
    baseline[-7] = feed.summarize(23, [record | {"discount": None} for record in make_purchases(23)[::10]])
    assert feed.assess(feed.get_ordinary_day(30), baseline).anomalies == []
    for name in ("volume down", "all null"):
        assert len(feed.find_anomalies(INCIDENTS[name][0], baseline=baseline)) == 1


def test_group_is_reported_by_volume_alone_and_not_if_it_follows_the_total(feed):
    (anomaly,) = feed.find_anomalies(INCIDENTS["silent host"][0], group_paths=("host",))
    assert (anomaly.check, anomaly.path, anomaly.group, anomaly.observed) == ("volume", "host", "web-2", 0)
    (anomaly,) = feed.find_anomalies(INCIDENTS["volume down"][0], group_paths=("host",))
    assert anomaly.path is None


def test_absent_file_is_named_unless_every_file_was_renamed(feed):
    day = feed.get_ordinary_day(30)
    (anomaly,) = feed.assess(replace(day, file_names=day.file_names[1:])).anomalies
    assert anomaly.message == "1 file that came every day is absent: web-1/{day}.jsonl"
    assert feed.assess(replace(day, file_names=["all/{day}.jsonl"])).anomalies == []


def test_ignored_field_raises_nothing(feed):
    assert feed.find_anomalies(INCIDENTS["seconds"][0], ignored_paths=("timing.*",)) == []


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("debug", "debug.a", True),
        ("debug", "debugger", False),
        ("debug.*", "debug", True),
        ("items", "items[].price", True),
        ("items[].price", "items[].price", True),
        ("*_ms", "timing.db_ms", True),
        ("*_ms", "db_msg", False),
    ],
)
def test_pattern_matches_a_path_and_its_children(pattern, path, expected):
    assert matches_path(pattern, path) == expected
