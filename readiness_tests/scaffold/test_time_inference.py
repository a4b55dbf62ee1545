"""`infer_contract` finds the form of the event time, and only proposes one that the samples leave uncertain."""

from datetime import UTC, datetime, timedelta

import pytest

from readiness.scaffold.inference import infer_contract

TIMES = [datetime(2026, 9, 1, 10, tzinfo=UTC) + timedelta(hours=7 * index) for index in range(60)]


def infer_time_keys(name, values):
    """Return the keys of the chosen and of the proposed `event_time`, without `path`."""
    contract = infer_contract({name: value} for value in values)
    return tuple(
        spec.event_time and spec.event_time.model_dump(exclude_defaults=True, exclude={"path"})
        for spec in (contract.spec, contract.proposed_spec)
    )


@pytest.mark.parametrize(
    "time_format",
    [
        "%d/%b/%Y:%H:%M:%S %z",
        "%a, %d %b %Y %H:%M:%S %z",
        "%a %b %d %H:%M:%S %z %Y",
        "%Y-%m-%dT%H:%M%z",
        "%Y/%m/%d %H:%M:%S.%f %z",
        "%Y%m%dT%H%M%S%z",
    ],
)
@pytest.mark.parametrize("offset", ["+0200", "-0700", "-07:00"])
def test_format_with_offset_is_chosen(time_format, offset):
    values = [f"{time:{time_format.replace('%z', offset)}}" for time in TIMES]
    assert infer_time_keys("ts", values) == ({"format": time_format}, None)


@pytest.mark.parametrize(
    "time_format", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M:%S", "%Y-%m-%d %H:%M"]
)
def test_format_without_offset_is_proposed(time_format):
    values = [f"{time:{time_format}}" for time in TIMES]
    assert infer_time_keys("ts", values) == (None, {"zone": "UTC", "format": time_format})


@pytest.mark.parametrize(
    ("name", "format_time", "expected_keys"),
    [
        ("ts", "{:%F %T} UTC".format, ({}, None)),
        ("asctime", "{:%F %T},123".format, (None, {"zone": "UTC"})),
        ("ts", lambda time: str(int(time.timestamp() * 1000)), ({"unit": "ms"}, None)),
        ("phone", lambda time: str(int(time.timestamp())), (None, None)),
        ("date", "{:%F}".format, ({"zone": "UTC"}, None)),
        ("day", "{:%m/%d/%Y}".format, ({"zone": "UTC", "format": "%m/%d/%Y"}, None)),
        ("release", "{:%F}".format, (None, None)),
    ],
)
def test_dates_and_epoch_text_need_the_name_of_a_time(name, format_time, expected_keys):
    assert infer_time_keys(name, map(format_time, TIMES)) == expected_keys


def test_ambiguous_day_and_month_are_not_guessed():
    contract = infer_contract({"date": f"{day:02}/09/2026"} for day in range(1, 13))
    assert contract.spec.event_time is None
    assert any("`%d/%m/%Y` and `%m/%d/%Y`" in note for note in contract.notes)


def test_one_sample_settles_day_and_month():
    assert infer_time_keys("date", ["09/01/2026"] * 500 + ["09/13/2026"])[0] == {"zone": "UTC", "format": "%m/%d/%Y"}


def test_timestamp_is_preferred_to_date():
    contract = infer_contract({"date": f"{time:%F}", "pickup": time.isoformat()} for time in TIMES)
    assert contract.spec.event_time.path == "pickup"
