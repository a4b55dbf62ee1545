"""Tasks whose records have earlier copies: superseded versions, and rejected or withdrawn ones.

In `TaskProject`, days are numbers in September 2026, and each is ingested at 01:00 on the next. In `ScoreProject`,
times are seconds.
"""

import pytest
import yaml

from readiness_tests.prediction import score_project
from readiness_tests.prediction.score_project import ScoreProject, get_nonzero_counts, make_prediction
from readiness_tests.support.task_project import DURATION, TaskProject, get_time, make_request


@pytest.fixture
def project(tmp_path):
    project = TaskProject(tmp_path)
    project.write_contract(duplicates={"latest_by": "due"})
    return project


def make_version(record_id, day, hour, **fields):
    """Return a version, written at that time, of a request of noon on day 1."""
    return make_request(record_id, 1, due=get_time(day, hour).isoformat(), **fields)


def test_range_selects_examples_by_decision_and_not_by_latest_version(project):
    project.define_task(duration=DURATION | {"ended": "done"})
    project.ingest(1, make_version("short", 1, 13, ms=5, done=True), make_version("long", 1, 13, ms=9, done=False))
    project.ingest(
        2, make_version("long", 2, 9, ms=9000, done=True), make_request("next", 2, ms=5, due=get_time(2).isoformat())
    )
    assert list(project.export_rows(end="2026-09-01")[3]) == ["long", "short"]
    assert list(project.export_rows(start="2026-09-02")[3]) == ["next"]


def test_own_feature_is_from_the_last_version_before_the_decision(project):
    project.define_task(label={"value": "done", "time": "due"}, decision_time={"offset": "2h"})
    steps = [{"at_ms": 5}, {"at_ms": 9e6}]
    project.ingest(
        1,
        make_version("escalated", 1, 20, user="after", done=True, steps=steps),
        make_version("escalated", 1, 13, user="before"),
        make_version("escalated", 1, 12, user="first"),
        make_version("late", 1, 16, user="second", done=True),
        make_version("late", 1, 15),
        make_version("corrected", 1, 12, user="first"),
        make_version("corrected", 1, 13, user="before", done=True),
    )
    holdout = project.export_rows()[2]
    assert {key: row["user"] for key, row in holdout.items()} == {
        "escalated": "before",
        "late": None,
        "corrected": "before",
    }
    assert holdout["escalated"]["steps"] == [{"at_ms": 5}]


@pytest.mark.parametrize(
    ("first_fields", "expected_status", "expected_proof"),
    [
        ({"ended": True}, "predicted_late", None),
        ({}, "scored", "witnessed"),
        ({"seconds": "text"}, "scored", "declared"),
    ],
    ids=["same outcome", "no outcome", "rejected"],
)
def test_later_version_does_not_make_an_outcome_later(tmp_path, first_fields, expected_status, expected_proof):
    project = ScoreProject(tmp_path)
    spec = yaml.safe_load((tmp_path / "requests.yaml").read_text()) | {"duplicates": {"latest_by": "ended_at"}}
    (tmp_path / "requests.yaml").write_text(yaml.safe_dump(spec))
    project.define_task({"label": {"value": "ended", "time": "ended_at"}})

    def ingest_version(time, fields):
        project.set_time(time)
        project.ingest(
            "requests", [score_project.make_request(1, 1, ended_at=score_project.format_time(time)) | fields]
        )

    ingest_version(100, first_fields)
    project.ingest("forecasts", [make_prediction(1, 1.0, at=101)])
    ingest_version(200, {"ended": True, "region": "changed"})
    result, (row,) = project.score_rows(allow_failed=True)
    assert (get_nonzero_counts(result.counts), row["proof"]) == ({expected_status: 1}, expected_proof)
