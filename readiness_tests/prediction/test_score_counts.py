"""How `score` partitions predictions, proves that they were frozen, and reports bad input."""

from collections import Counter

import pytest

import readiness
from readiness.model.assessment import HOLDOUT_NOTE, SYNTHETIC_NOTE
from readiness_tests.prediction.score_project import (
    DAY_SECONDS,
    DURATION_TASK,
    NUMBER_TASK,
    ScoreProject,
    format_time,
    get_check,
    get_nonzero_counts,
    make_prediction,
    make_request,
)

DECISION_TASK = DURATION_TASK | {"decision_time": {"offset": "10s", "tolerance": "5s"}}


def test_each_holdout_prediction_is_in_exactly_one_count(tmp_path):
    project = ScoreProject(tmp_path)
    project.define_task(DECISION_TASK | {"holdout_from": format_time(0)})
    requests = [
        *(
            make_request(name, seconds)
            for name, seconds in (("long", 150), ("brief", 12), ("ended", 10), ("other", 50))
        ),
        make_request("censored", 50, ended=False),
        make_request("negative", -1),
        make_request("invalid", "text"),
        *(make_request("conflict", seconds) for seconds in (50, 150)),
        make_request("train", 50, at=-11),
        make_request("unpredicted", 50),
    ]
    expected_statuses = [
        (make_prediction("long", 0.5, at=-60), "scored"),
        (make_prediction("long", 1, at=15), "scored"),
        (make_prediction("long", 1, at=15), "repeated_forecast"),
        (make_prediction("long", 0.5, at=15.000001), "predicted_late"),
        (make_prediction("brief", 0.5, at=12), "predicted_late"),
        (make_prediction("ended", 0.5, at=10), "ended_before_decision"),
        (make_prediction("censored", 0.5), "pending"),
        (make_prediction("unread", 0.5, at=30 * DAY_SECONDS), "pending"),
        (make_prediction("hung", 0.5), "outcome_missing"),
        *((make_prediction(name, 0.5), "outcome_excluded") for name in ("negative", "invalid", "conflict")),
        *((make_prediction("other", p), "probability_outside_0_to_1") for p in (-0.1, 70)),
        *((make_prediction("other", p, at=1), "conflicting_forecast") for p in (0.1, 0.2)),
        (make_prediction("other", "text"), "invalid_or_in_conflict"),
        (make_prediction("other", 0.1, at=2, id="changed"), "invalid_or_in_conflict"),
        ({"request": "other", "at": format_time(0)}, "no_value"),
        ({"p": 0.5, "at": format_time(0)}, "no_record_id"),
        ({"p": 0.5, "request": "other"}, "no_event_time"),
    ]
    other_predictions = [
        make_prediction("other", 0.9, at=2, id="changed"),
        make_prediction("train", 0.5, at=1),
        make_prediction("hung earlier", 0.5, at=-1),
    ]
    project.load(requests, [*(prediction for prediction, _ in expected_statuses), *other_predictions])
    result, rows = project.score_rows(allow_failed=True)
    assert [row["cause"] or row["status"] for row in rows] == [status for _, status in expected_statuses]
    assert get_nonzero_counts(result.counts) == Counter(row["status"] for row in rows) | Counter(no_prediction=1)
    assert result.exclusion_causes == Counter(row["cause"] for row in rows if row["cause"])
    assert (result.status, result.outside_holdout, result.coverage.seen, result.coverage.total) == (
        "not_ready",
        2,
        8,
        9,
    )
    assert [row["brier"] for row in rows if row["brier"] is not None] == [0.25, 0]
    assert [check.result for check in result.checks] == ["pass", "warn", "warn", "warn"]
    assert "2 probability_outside_0_to_1" in get_check(result, "forecasts_usable").seen


def test_frozen_proof_depends_on_the_time_of_the_ledgers_read(tmp_path):
    project = ScoreProject(tmp_path)
    project.set_time(20)
    project.ingest("forecasts", [make_prediction("running", 0.5), make_prediction("finished", 0.5)])
    witnessed_commit = project.ingest("requests", [make_request("running", 21.5)]).commit
    project.set_time(200)
    project.ingest("requests", [make_request(name, 15) for name in ("finished", "backdated", "supplied")])
    project.ingest("forecasts", [make_prediction("backdated", 0.5)])
    records = [make_prediction("supplied", 0.5, id="s")]
    project.open()["forecasts"].ingest(
        reads=[{"store": "s", "state": "ok", "ingested_at": format_time(1), "records": records}]
    )
    result, rows = project.score_rows()
    assert {row["record_id"]: row["proof"] for row in rows} == {
        "running": "witnessed",
        "finished": "before_ingest",
        "backdated": "declared",
        "supplied": "declared",
    }
    assert dict(result.frozen) == {"witnessed": 1, "before_ingest": 1, "declared": 2}
    assert get_check(result, "forecasts_frozen").result == "warn"
    for selection, pending_count in (({"commit": witnessed_commit}, 1), ({"as_of": format_time(100)}, 2)):
        earlier = project.score(**selection)
        assert get_nonzero_counts(earlier.counts) == {"scored": 1, "pending": pending_count}
        assert get_check(earlier, "forecasts_frozen").result == "pass"


def test_outcome_on_a_day_outside_the_range_is_not_missing(tmp_path):
    project = ScoreProject(tmp_path)
    for day in (0, 1):
        at = day * DAY_SECONDS
        project.set_time(at + 1000)
        project.load([make_request(day, 50, at)], [make_prediction(name, 0.5) for name in (day, f"hung {day}")])
    result = project.score(day="2026-09-01")
    assert (get_nonzero_counts(result.counts), result.outside_holdout) == ({"scored": 1, "outcome_missing": 2}, 1)


def test_composite_id_matches_by_its_parts_in_any_spelling_or_by_its_text(tmp_path):
    project = ScoreProject(tmp_path, request_id=["region", "attempt", "ended_at"])
    project.define_task(DURATION_TASK, record_id=["region", "attempt", "ended_at"], model=None)
    key = {"region": 'é"\\\n', "attempt": 7}
    project.load(
        [make_request("x", 50, **key, ended_at="2026-09-01T02:00:00+02:00")],
        [make_prediction("x", 0.5, **key, ended_at="2026-09-01T00:00:00Z")],
    )
    result = project.score()
    assert (get_nonzero_counts(result.counts), result.scores[0].model) == ({"scored": 1}, None)

    (id_text,) = project.open()["requests"].kept().read_all()["_rd_id"].to_pylist()
    project.ingest("forecasts", [make_prediction(id_text, 0.5)])
    project.define_task(DURATION_TASK, record_id="request")
    result = project.score()
    assert (result.counts.scored, result.exclusion_causes) == (1, {"no_record_id": 1})


def test_label_event_is_scored_once_its_outcome_is_settled(tmp_path):
    project = ScoreProject(tmp_path)
    project.define_task({"label_event": {"dataset": "requests", "on": "region", "within": "1h"}})
    project.set_time(100)
    project.load(
        [make_request("first", 1, region="eu"), make_request("second", 1, at=60, region="eu")],
        [make_prediction("first", 0.75), make_prediction("second", 0.5)],
    )
    result = project.score(allow_failed=True)
    assert (get_nonzero_counts(result.counts), result.scores[0].brier) == ({"scored": 1, "pending": 1}, 0.0625)
    assert (result.scores[0].auc, result.scores[0].skill) == (None, None)


def test_quantile_forecasts_report_invalid_levels_mixed_levels_and_no_worst_case(tmp_path):
    project = ScoreProject(tmp_path)
    project.define_task(NUMBER_TASK, probability=None, value="p", quantile="level")
    levels = [("x", 0.5), ("x", 95), ("y", 0.25), ("y", 0.75), ("hung", 0.5)]
    project.load(
        [make_request(name, 10, ended_at=format_time(10)) for name in "xy"],
        [make_prediction(name, 4, level=level) for name, level in levels],
    )
    result = project.score()
    assert result.exclusion_causes == {"quantile_outside_0_to_1": 1}
    assert (result.scores[0].best_case, result.scores[0].worst_case) == ({"wis": 4}, {"wis": None})
    assert ["same quantile levels" in note for note in result.notes if "quantile level" in note] == [True]
    project.ingest("forecasts", [make_prediction("y", 3, level=0.9)])
    assert any("higher value at a lower quantile level" in note for note in project.score().notes)


@pytest.fixture(scope="module")
def small_project(tmp_path_factory):
    project = ScoreProject(tmp_path_factory.mktemp("small"))
    project.datasets["forecasts"]["provenance"] = "synthetic"
    project.define_task(DURATION_TASK)
    return project.load([make_request("x", 50)], [make_prediction("x", 0.5)])


def test_synthetic_predictions_and_the_limit_of_a_gate_are_stated(small_project):
    small_project.define_task(DURATION_TASK)
    result = small_project.score()
    assert (result.status, result.synthetic) == ("scored", True)
    assert {SYNTHETIC_NOTE, HOLDOUT_NOTE} <= set(result.notes)
    assert small_project.open()["requests"].report().predictive_readiness.status == "scored"


def test_empty_holdout_is_refused_and_otherwise_named(small_project):
    small_project.define_task(DURATION_TASK | {"holdout_from": "2026-09-20"})
    with pytest.raises(readiness.Refused, match=r"(?s)enough_examples: .*allow_failed"):
        small_project.score()
    result, rows = small_project.score_rows(allow_failed=True, html=small_project.directory / "empty.html")
    assert (result.status, result.scores, rows) == ("not_ready", [], [])
    assert "the holdout has no examples; 1 prediction outside" in get_check(result, "holdout_scored").seen


@pytest.mark.parametrize(
    ("task_keys", "prediction_keys", "message"),
    [
        ({"predictions": None}, {}, "no `predictions` to score"),
        ({}, {"probability": "model"}, "predictions.probability`: `model` must be a number"),
        ({}, {"probability": None, "value": "p"}, "need `probability`"),
        ({}, {"record_id": ["request", "model"]}, "one path for each part of the examples' id: id"),
        ({}, {"by": "regoin"}, "predictions.by`.*regoin"),
    ],
)
def test_predictions_that_do_not_fit_the_task_are_a_settings_error(small_project, task_keys, prediction_keys, message):
    small_project.define_task(DURATION_TASK | task_keys, **prediction_keys)
    with pytest.raises(readiness.SettingsError, match=message):
        small_project.score()
