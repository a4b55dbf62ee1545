"""`tolerate` with the name of a rule: that share of a day's records may violate it."""

import pytest

from readiness.common.errors import SettingsError
from readiness_tests.support.workspace import DAY, NEXT_DAY, get_check_result, make_record

RULES = [
    {"name": "positive", "check": "n > 0"},
    {"name": "no-draft", "check": "note <> 'draft'"},
    {"name": "small", "check": "n < 100", "code": "TEST-LARGE"},
    {"name": "availability", "check": "n <> 13"},
]
NEGATIVE, DRAFT, WRONG_TYPE, LARGE = {"n": -1}, {"note": "draft"}, {"n": "text"}, {"n": 100}


def ingest_day(workspace, tolerances, violations, day=DAY):
    """Ingest ten records, of which the first have the fields in `violations`."""
    workspace.write_contract(rules=RULES, codes={"TEST-LARGE": {"level": "incomplete"}})
    workspace.write_settings(tolerate=tolerances)
    all_fields = [*violations, *[{}] * (10 - len(violations))]
    workspace.write_log(day, *(make_record(f"{day}-{index}", **fields) for index, fields in enumerate(all_fields)))
    return workspace.ingest(day)


@pytest.mark.parametrize(
    ("tolerances", "violations", "expected_verdict"),
    [
        ({"positive": 0.2}, [NEGATIVE] * 2, "warn"),
        ({"positive": 0.2}, [NEGATIVE] * 3, "fail"),
        ({"positive": 0.2}, [NEGATIVE, WRONG_TYPE], "fail"),
        ({"positive": 0.2}, [NEGATIVE | DRAFT], "fail"),
        ({"positive": 0.2, "no-draft": 0.1}, [NEGATIVE | DRAFT, NEGATIVE], "warn"),
        ({"positive": 0.2, "records_valid": 0.1}, [NEGATIVE, NEGATIVE, WRONG_TYPE], "warn"),
        ({"positive": 0, "records_valid": 0.5}, [NEGATIVE], "fail"),
        ({"small": 0.1}, [LARGE], "warn"),
        ({"small": 0.1}, [LARGE] * 2, "fail"),
        ({"availability": 0.5}, [{"n": 13}], "fail"),  # The name is also that of a check.
    ],
)
def test_verdict_under_tolerances(workspace, tolerances, violations, expected_verdict):
    assert ingest_day(workspace, tolerances, violations).verdict == expected_verdict
    assert workspace.events.report(day=DAY).verdict == expected_verdict  # From the cache.


def test_range_does_not_dilute_failed_day_and_old_commit_keeps_its_verdict(workspace):
    old_commit = ingest_day(workspace, {}, [NEGATIVE]).commit
    report = ingest_day(workspace, {"positive": 0.2}, [NEGATIVE] * 3, NEXT_DAY)
    assert report.checks[3].seen == "3 of 10 records rejected; positive: 3, over its tolerated share of 0.2"
    report = workspace.events.report(end=NEXT_DAY)
    assert [get_check_result(item, "records_valid") for item in (report, *report.days)] == ["fail", "warn", "fail"]
    assert workspace.events.report(day=DAY, commit=old_commit).verdict == "fail"


def test_unknown_name_is_settings_error(workspace):
    with pytest.raises(SettingsError, match="no check or rule `positiv`; did you mean `positive`"):
        ingest_day(workspace, {"positiv": 0.1}, [])
