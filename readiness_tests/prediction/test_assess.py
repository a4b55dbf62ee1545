"""`assess`: the three kinds of outcome, the counts, the six checks and the files.

`project` has the task `slow` over the dataset `requests`, and a second dataset, `clicks`. Days are numbers in September
2026. By default a record's event time is noon, and its day is ingested at 01:00 on the next.
"""

import hashlib
import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from readiness import UsageError
from readiness.cli.app import app
from readiness.model.assessment import CHECK_DESCRIPTIONS, SYNTHETIC_NOTE
from readiness_tests.support.task_project import CLICK, DURATION, SCHEMA, TaskProject, get_check, get_time, make_request

HOLDOUT_FROM = "2026-09-02T06:00:00Z"


@pytest.fixture
def project(tmp_path):
    return TaskProject(tmp_path / "project")


def get_labels(rows):
    return {record_id: row["_rd_label"] for record_id, row in rows.items()}


def test_duration_gives_each_record_one_state_or_count(project):
    project.datasets["requests"]["provenance"] = "synthetic"
    project.define_task(duration=DURATION | {"ended": "done"}, decision_time={"offset": "300ms"})
    durations = {"ended": 300, "short": 301, "limit": 2000, "long": 2001, "negative": -1}
    project.ingest(
        1,
        *(make_request(name, 1, ms=ms, done=True) for name, ms in durations.items()),
        make_request("censored", 1, ms=400, done=False),
        make_request("censored-before-decision", 1, ms=300, done=False),
        make_request("running-at-limit", 1, ms=2000, done=False),
        make_request("no-duration", 1),
        make_request("rejected", 1, ms="text"),
        {"id": "no-time", "ms": 5},
    )
    assessment, _, _, labels = project.export_rows()
    assert assessment.holdout.model_dump() == {
        "examples": 9, "running": 8, "positives": 2, "negatives": 2, "pending": 4,
        "settled": 4, "censored": 1, "invalid": 1,
    }  # fmt: skip
    assert assessment.left_out.model_dump() == {"late": 0, "no_decision_time": 1, "excluded": 1, "deleted": 0}
    assert [(check.id, check.result) for check in assessment.checks] == list(
        zip(CHECK_DESCRIPTIONS, ["fail", "not_assessed", "not_assessed", "pass", "fail", "pass"], strict=True)
    )
    assert "2026-09-01 (records_valid)" in get_check(assessment, "days_usable").seen
    assert (assessment.status, SYNTHETIC_NOTE in assessment.notes) == ("not_ready", True)
    assert get_labels(labels) == {
        "short": False, "limit": False, "long": True, "running-at-limit": True,
        "censored": None, "censored-before-decision": None, "negative": None, "no-duration": None,
    }  # fmt: skip
    assert labels["long"]["_rd_outcome_time"] == get_time(1) + timedelta(seconds=2)
    assert labels["censored"]["_rd_duration"] == timedelta(milliseconds=400)


def test_censored_examples_do_not_fail_outcomes_settled(project):
    project.define_task(duration=DURATION | {"ended": "done"})
    project.ingest(1, make_request("a", 1, ms=100, done=False), make_request("b", 1, ms=100, done=True))
    assessment = project.assess()
    assert (assessment.status, assessment.holdout.pending) == ("ready", 1)


def test_numeric_label_counts_nulls_and_errors_as_pending(project):
    project.define_task(label={"value": "ms / user::int"})
    project.ingest(
        1, *(make_request(user, 1, ms=6, user=user) for user in ("4", "0", "text")), make_request("null", 1, user="1")
    )
    assessment, _, _, labels = project.export_rows()
    holdout = assessment.holdout
    assert (holdout.positives, holdout.settled, holdout.pending, holdout.invalid) == (None, 1, 3, 2)
    assert get_labels(labels) == {"4": 1.5, "0": None, "text": None, "null": None}


def test_train_has_only_outcomes_that_were_available_when_the_holdout_began(project):
    project.define_task(label={"value": "done", "time": "due"}, holdout_from=HOLDOUT_FROM)
    project.ingest(
        1,
        make_request("known", 1, done=True, due=get_time(1, 13).isoformat()),
        make_request("no-time", 1, done=False),
        make_request("happens-later", 1, done=True, due=get_time(2, 7).isoformat()),
    )
    project.ingest(2, make_request("late", 2, 5, done=True), make_request("holdout", 2, 6, done=True))
    assessment, train, holdout, _ = project.export_rows()
    assert (assessment.train.examples, assessment.train.pending, assessment.left_out.late) == (3, 1, 1)
    assert "2 examples left out" in get_check(assessment, "holdout_is_later").seen
    assert (get_labels(train), list(holdout)) == ({"known": True, "no-time": False}, ["holdout"])


def test_backfill_points_to_available_after_which_then_gives_training_data(tmp_path):
    for name, options in {"fail": {}, "pass": {"available_after": "1h", "why": "history"}}.items():
        project = TaskProject(tmp_path / name)
        project.define_task(duration=DURATION, holdout_from=HOLDOUT_FROM)
        project.set_time(3, 1)
        for day in (1, 2):
            project.ingest(day, make_request(str(day), day, ms=day), **options)
        check = get_check(project.assess(), "holdout_is_later")
        assert (check.result, "--available-after" in check.seen) == (name, name == "fail")


def test_label_event_is_negative_only_after_its_whole_window_was_read(project):
    project.define_task(label_event=CLICK)
    users = ("inside", "at-end", "at-decision", "after-end", "none")
    project.ingest(1, *(make_request(user, 1, user=user) for user in users), make_request("null", 1))
    clicks = [make_request("1", 1, 13, user="inside"), make_request("2", 1, user="at-decision")]
    project.ingest(1, *clicks, dataset="clicks")
    pending = dict.fromkeys([*users, "null"]) | {"inside": True}
    first_assessment, _, _, labels = project.export_rows()
    assert get_labels(labels) == pending

    project.ingest(3, dataset="clicks")
    assessment = project.assess(day="2026-09-01")
    assert (assessment.holdout.negatives, get_check(assessment, "outcomes_settled").result) == (0, "fail")
    assert get_check(assessment, "days_usable").seen.startswith("clicks: 2026-09-02 (not read)")

    project.ingest(2, make_request("3", 2, user="at-end"), make_request("4", 2, 13, user="after-end"), dataset="clicks")
    settled = pending | {"at-end": True, "at-decision": False, "after-end": False, "none": False}
    assert get_labels(project.export_rows()[-1]) == settled
    assert get_labels(project.export_rows(commit=first_assessment.commit)[-1]) == pending
    assert get_labels(project.export_rows(as_of=get_time(3))[-1]) == pending

    project.ingest(2, b"{damaged\n", dataset="clicks")
    assert get_labels(project.export_rows()[-1]) == pending | {"at-end": True}


def test_undated_event_file_covers_the_time_up_to_its_last_read(project):
    project.datasets["clicks"] = {"contract": "contract", "files": "clicks.jsonl"}
    project.define_task(label_event=CLICK | {"on": {"id": "user"}})
    project.ingest(4, *(make_request(f"day-{day}", day) for day in (1, 2, 3, 4)))
    project.append_records("clicks.jsonl", make_request("1", 2, 13, user="day-2"))
    project.open()["clicks"].ingest()
    project.set_time(5, 23)
    # The file's events begin on the 2nd, and it was read at 01:00 on the 5th.
    assert get_labels(project.export_rows()[-1]) == {"day-1": None, "day-2": True, "day-3": False, "day-4": None}


@pytest.mark.parametrize(
    ("holdout_fields", "result", "description"),
    [
        ([{"user": "other", "ms": 99}], "pass", "no id, `user` or content is on both sides"),
        ([{"id": "train-0", "user": "user-0"}], "fail", "1 id; 1 `user` value"),
        ([{"ms": 20}], "warn", "1 content"),
        ([{"ms": ms} for ms in range(20, 30)], "fail", "10 contents"),
    ],
)
def test_no_overlap(project, holdout_fields, result, description):
    project.write_contract(duplicates={"latest_by": "at"})
    project.define_task(duration=DURATION, holdout_from=HOLDOUT_FROM, group="user")
    others = [make_request(f"train-{ms}", 1, ms=ms) for ms in range(20, 30)]
    project.ingest(1, make_request("train-0", 1, user="user-0", ms=1), *others)
    project.ingest(2, *(make_request(f"holdout-{index}", 2) | fields for index, fields in enumerate(holdout_fields)))
    check = get_check(project.assess(), "no_overlap")
    assert check.result == result and description in check.seen


def test_features_are_those_known_at_each_decision(project):
    features = [{"dataset": "clicks", "on": "user", "columns": ["ms"], "max_age": "2d"}]
    project.define_task(label={"value": "done"}, decision_time={"path": "due"}, features=features)
    project.ingest(1, make_request("known", 1, user="u", ms=1), dataset="clicks")
    project.ingest(2, make_request("not-yet-read", 2, 11, user="u", ms=2), dataset="clicks")
    requests = [
        make_request(name, 2, user="u", done=True, steps=[{"at_ms": 100}, {"at_ms": 500}])
        | {"due": (get_time(2) + timedelta(milliseconds=ms)).isoformat()}
        for name, ms in {"second": 500, "first": 100, "early": -1}.items()
    ]
    project.ingest(2, *requests)
    assessment, _, holdout, labels = project.export_rows()
    assert [(name, row["user"], row["steps"], row["clicks__ms"]) for name, row in holdout.items()] == [
        ("early", None, None, 1),
        ("first", "u", [{"at_ms": 100}], 1),
        ("second", "u", [{"at_ms": 100}, {"at_ms": 500}], 1),
    ]
    assert list(labels) == list(holdout)
    assert not holdout["first"].keys() & {"done", "ms", "due", "_rd_label", "_rd_outcome_time"}
    assert get_check(assessment, "features_known").result == "warn"


def test_features_known_fails_if_the_label_is_a_feature(project):
    project.define_task(label={"value": "user = 'a'"})
    assert get_check(project.assess(), "features_known").result == "fail"


def test_contract_without_registry_exports_no_own_feature(project):
    project.write_contract(fields=None)
    project.ingest(1, make_request("a", 1, ms=1, user="u"))
    assessment, _, holdout, _ = project.export_rows()
    assert list(holdout["a"]) == ["_rd_id", "_rd_decision_time"]
    assert get_check(assessment, "features_known").result == "not_assessed"


def test_enough_examples_estimates_the_days_and_explains_an_empty_holdout(project):
    project.define_task(duration=DURATION, minimum=None)
    assert "requests has no kept records" in get_check(project.assess(), "enough_examples").seen
    for day in (1, 2):
        project.ingest(day, *(make_request(f"{day}-{index}", day, ms=index * 100 + 1) for index in range(25)))
    # Each day has 5 positives and 20 negatives.
    assert get_check(project.assess(), "enough_examples").seen == (
        "positives 10 (minimum 100), negatives 40 (minimum 100); that takes about 18 more days"
    )
    assert project.assess(day="2026-09-02").holdout.examples == 25
    project.define_task(duration=DURATION, holdout_from="2026-10-01")
    assessment = project.assess()
    assert "at 2026-09-02T12:00:00Z, is before `holdout_from`" in get_check(assessment, "enough_examples").seen
    assert (assessment.status, assessment.train.examples) == ("not_ready", 50)


def test_holdout_day_starts_in_the_dataset_time_zone(project):
    project.datasets["requests"]["timezone"] = "Asia/Tokyo"
    project.define_task(duration=DURATION, holdout_from="2026-09-02")
    assert project.assess().holdout_from == "2026-09-01T15:00:00Z"


def test_command_writes_a_manifest_and_replaces_only_its_own_files(project, tmp_path):
    project.datasets["requests"]["end"] = "2026-09-01"
    project.define_task(duration=DURATION)
    project.ingest(1, make_request("a", 1, ms=1))
    arguments = ["assess", "slow", "--project", str(project.directory), "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(app, [*arguments, "--json"])
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (result.exit_code, json.loads(result.stdout)["status"], manifest["commit"]) == (0, "ready", 2)
    assert {name: entry["rows"] for name, entry in manifest["files"].items()} == {
        "train.parquet": 0, "holdout.parquet": 1, "holdout_labels.parquet": 1,
    }  # fmt: skip
    for name, entry in manifest["files"].items():
        assert hashlib.sha256((tmp_path / "out" / name).read_bytes()).hexdigest() == entry["sha256"]

    project.define_task(duration=DURATION, minimum={"positives": 1})
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, result.stdout.split(",")[0]) == (1, "NOT READY  slow")
    assert "changed after its holdout began: `minimum`" in result.stdout

    (tmp_path / "out/manifest.json").write_text("{}")
    with pytest.raises(UsageError, match="is not from an earlier `assess`"):
        project.assess(out=tmp_path / "out")
    with pytest.raises(UsageError, match="overlaps"):
        project.assess(out=project.directory / ".readiness/data")


def test_label_time_is_read_like_the_event_time_and_is_otherwise_invalid(project):
    properties = SCHEMA["properties"] | {"at": {"type": "string"}, "due": {"type": "string"}}
    (project.directory / "contract/schema.json").write_text(json.dumps(SCHEMA | {"properties": properties}))
    project.write_contract(event_time={"path": "at", "zone": "Europe/Berlin", "format": "%d.%m.%Y %H:%M"})
    project.define_task(label={"value": "done", "time": "due"})
    times = {"local": "01.09.2026 17:00", "utc": "2026-09-01T15:00:00Z", "text": "soon"}
    project.ingest(1, *({"id": key, "at": "01.09.2026 14:00", "due": due, "done": True} for key, due in times.items()))
    assessment, _, _, labels = project.export_rows()
    outcome_times = {key: row["_rd_outcome_time"] for key, row in labels.items()}
    assert outcome_times == {"local": get_time(1, 15), "utc": get_time(1, 15), "text": None}
    assert get_check(assessment, "outcomes_settled").seen.endswith("or a `due` that is no time")


def test_outcome_before_the_decision_fails_if_a_join_adds_it(project):
    project.ingest(1, make_request("a", 1, user="u", done=True))
    for columns, expected_result in [(["user"], "warn"), (["done"], "fail"), (None, "fail")]:
        features = [{"dataset": "requests", "on": "user", "columns": columns}]
        project.define_task(label={"value": "done"}, decision_time={"offset": "1d"}, features=features)
        assert get_check(project.assess(), "features_known").result == expected_result, columns


def test_supplied_day_covers_no_event_after_its_last_read(project):
    project.datasets["clicks"] = {"contract": "contract", "start": "2026-09-01"}
    project.define_task(label_event=CLICK | {"within": "1h"})
    project.ingest(1, make_request("morning", 1, 8, user="u"), make_request("evening", 1, 18, user="u"))
    read = {
        "store": "clicks",
        "day": "2026-09-01",
        "state": "no_records",
        "ingested_at": get_time(1).isoformat(),
        "records": [],
    }
    project.open()["clicks"].ingest(reads=[read])
    assert get_labels(project.export_rows()[3]) == {"morning": False, "evening": None}


def test_excluded_events_warn_that_negatives_may_be_wrong(project):
    project.datasets["clicks"]["tolerate"] = {"records_valid": 0.5}
    project.define_task(label_event=CLICK | {"within": "1h"})
    project.ingest(1, make_request("a", 1, user="u"))
    project.ingest(1, make_request("1", 1, 13, user="u", ms="text"), make_request("2", 1), dataset="clicks")
    check = get_check(project.assess(), "outcomes_settled")
    assert (check.result, "1 excluded event" in check.seen) == ("warn", True)


@pytest.mark.parametrize(("within", "expected_result"), [("2h", "pass"), ("2d", "warn")])
def test_training_positives_with_an_open_window_warn(project, within, expected_result):
    project.define_task(label_event=CLICK | {"within": within}, holdout_from=HOLDOUT_FROM)
    project.ingest(1, make_request("a", 1, user="u"))
    project.ingest(1, make_request("1", 1, 13, user="u"), dataset="clicks")
    project.set_time(2, 7)
    assert get_check(project.assess(), "holdout_is_later").result == expected_result
