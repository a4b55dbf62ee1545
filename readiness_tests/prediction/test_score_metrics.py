"""The metrics of `score`, against scikit-learn, scoringrules and lifelines, and on published data."""

from itertools import product

import numpy as np
import pytest
import scoringrules
import yaml
from pytest import approx
from sklearn import metrics
from sklearn.calibration import calibration_curve

import readiness
from readiness_tests.prediction.score_project import (
    DAY_SECONDS,
    DURATION_TASK,
    NUMBER_TASK,
    ScoreProject,
    format_time,
    get_nonzero_counts,
    make_prediction,
    make_request,
)
from readiness_tests.support.oracles import open_lifelines
from readiness_tests.support.outside_data import get_outside_path

DAY_COUNT, EXAMPLE_COUNT = 12, 600
DAYS = np.arange(EXAMPLE_COUNT) % DAY_COUNT
TIMES = DAYS * DAY_SECONDS


def compute_oracle_metrics(labels, probabilities, weights):
    brier = metrics.brier_score_loss(labels, probabilities, sample_weight=weights)
    base_rate = np.average(labels, weights=weights)
    return {
        "brier": brier,
        "log_loss": metrics.log_loss(labels, probabilities, sample_weight=weights),
        "auc": metrics.roc_auc_score(labels, probabilities, sample_weight=weights),
        "base_rate": base_rate,
        "skill": 1 - brier / metrics.brier_score_loss(labels, np.full(len(labels), base_rate), sample_weight=weights),
    }


def make_predictions(probabilities, times=TIMES, **fields):
    return [make_prediction(index, p, times[index], **fields) for index, p in enumerate(probabilities.tolist())]


def make_numeric_requests(values):
    return [
        make_request(index, value, TIMES[index], ended_at=format_time(TIMES[index] + 60))
        for index, value in enumerate(values.tolist())
    ]


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    """Labels with an effect of the day, two models' probabilities with ties and with 0 and 1, and the project.

    Model `b` predicts only the second half of the examples.
    """
    random = np.random.default_rng(1)
    first, second = random.random(EXAMPLE_COUNT).round(2), random.random(EXAMPLE_COUNT).round(1)
    labels = (random.random(EXAMPLE_COUNT) < first + random.normal(0, 0.2, DAY_COUNT)[DAYS]).astype(int)
    requests = [make_request(index, 50 + 100 * label, TIMES[index]) for index, label in enumerate(labels.tolist())]
    predictions = make_predictions(first) + make_predictions(second, model="b")[300:]
    project = ScoreProject(tmp_path_factory.mktemp("binary")).load(requests, predictions)
    return labels, first, second, project, project.score()


def test_probability_metrics_match_scikit_learn(binary):
    labels, first, second, _, result = binary
    for score, start, probabilities in zip(result.scores, (0, 300), (first, second), strict=True):
        expected = compute_oracle_metrics(labels[start:], probabilities[start:], None)
        assert {name: getattr(score, name) for name in expected} == approx(expected)
        assert (score.row_count, score.day_count) == (EXAMPLE_COUNT - start, DAY_COUNT)
    observed_rates, mean_probabilities = calibration_curve(labels, first, n_bins=10, strategy="uniform")
    assert [rate.observed_rate for rate in result.scores[0].calibration] == approx(observed_rates)
    assert [rate.mean_probability for rate in result.scores[0].calibration] == approx(mean_probabilities)
    daily_scores = [metrics.brier_score_loss(labels[day == DAYS], first[day == DAYS]) for day in range(DAY_COUNT)]
    assert [day.value for day in result.scores[0].over_time] == approx(daily_scores)


def test_intervals_match_a_brute_force_bootstrap_over_days(binary):
    labels, first, _, _, result = binary
    weights = np.random.default_rng(2).multinomial(DAY_COUNT, [1 / DAY_COUNT] * DAY_COUNT, 4000)[:, DAYS]
    positive_weights, negative_weights = weights[:, labels == 1], weights[:, labels == 0]
    is_ranked_higher = (1 + np.sign(first[labels == 1, None] - first[labels == 0])) / 2
    pair_counts = positive_weights.sum(1) * negative_weights.sum(1)
    replicates = {
        "brier": weights @ (first - labels) ** 2 / weights.sum(1),
        "base_rate": weights @ labels / weights.sum(1),
        "auc": (positive_weights @ is_ranked_higher * negative_weights).sum(1) / pair_counts,
    }
    for name, values in replicates.items():
        lower, upper = np.quantile(values, [0.025, 0.975])
        assert result.scores[0].intervals[name] == approx((lower, upper), abs=0.07 * (upper - lower))


def test_second_run_gives_the_same_result(binary):
    *_, project, result = binary
    assert project.score() == result


def test_models_are_compared_on_shared_examples_only(binary):
    labels, first, second, _, result = binary
    (comparison,) = result.comparisons
    assert (comparison.model, comparison.other_model, comparison.example_count) == ("a", "b", 300)
    expected = [metrics.brier_score_loss(labels[300:], probabilities[300:]) for probabilities in (first, second)]
    brier = comparison.metrics["brier"]
    assert [brier.value, brier.other_value, brier.difference] == approx([*expected, expected[0] - expected[1]])
    assert brier.interval[0] < brier.difference < brier.interval[1] < 0


def test_value_metrics_match_scikit_learn_in_each_group(tmp_path):
    values, estimates = np.random.default_rng(3).normal(50, 20, (2, EXAMPLE_COUNT))
    predictions = [
        prediction | {"attempt": 2 + index % 2 * 8} for index, prediction in enumerate(make_predictions(estimates))
    ]
    project = ScoreProject(tmp_path).load(make_numeric_requests(values), predictions)
    project.define_task(NUMBER_TASK, probability=None, value="p", by="attempt")
    scores = project.score().scores
    assert [score.group for score in scores] == [{"attempt": 2}, {"attempt": 10}]
    for start, score in enumerate(scores):
        assert score.mae == approx(metrics.mean_absolute_error(values[start::2], estimates[start::2]))
        assert score.rmse == approx(metrics.root_mean_squared_error(values[start::2], estimates[start::2]))
        assert score.intervals["rmse"][0] < score.rmse < score.intervals["rmse"][1]


def test_quantile_metrics_match_scoringrules(tmp_path):
    random, levels = np.random.default_rng(4), [0.025, 0.25, 0.5, 0.75, 0.975]
    values = random.normal(0, 10, EXAMPLE_COUNT).round()
    quantiles = np.sort(random.normal(0, 10, (EXAMPLE_COUNT, 5)).round())
    predictions = [
        row for index, level in enumerate(levels) for row in make_predictions(quantiles[:, index], level=level)
    ]
    project = ScoreProject(tmp_path).load(make_numeric_requests(values), predictions)
    project.define_task(NUMBER_TASK, probability=None, value="p", quantile="level")
    result = project.score()
    (score,) = result.scores
    assert (result.counts.scored, score.row_count) == (5 * EXAMPLE_COUNT, EXAMPLE_COUNT)
    lower, upper = quantiles[:, [1, 0]], quantiles[:, [3, 4]]
    assert score.wis == approx(scoringrules.crps_quantile(values, quantiles, np.array(levels)).mean())
    # Without numba, scoringrules 0.12 adds its `median` argument where the median's absolute error belongs.
    median_errors, alphas = abs(values - quantiles[:, 2]), np.array([0.5, 0.05])
    expected = scoringrules.weighted_interval_score(values, median_errors, lower, upper, alphas)
    assert score.wis == approx(expected.mean())
    rates = ((lower <= values[:, None]) & (values[:, None] <= upper)).mean(0)
    assert {rate.level: rate.observed_rate for rate in score.interval_coverage} == approx(
        {0.5: rates[0], 0.95: rates[1]}
    )


@pytest.mark.parametrize("max_entry", [0, 40])
def test_censored_metrics_match_lifelines_weights(tmp_path, max_entry):
    """A prediction that is made `entry` seconds into a request cannot have been censored before that."""
    random = np.random.default_rng(5)
    entries = random.uniform(0, max_entry, EXAMPLE_COUNT).round(6)
    scales = random.uniform(30, 200, EXAMPLE_COUNT)
    ends, limits = entries + random.exponential(scales), entries + random.exponential(150, EXAMPLE_COUNT)
    durations, has_ended = np.minimum(ends, limits).round(6), ends < limits
    probabilities = np.exp(-100 / scales).round(2)
    requests = [
        make_request(index, duration, TIMES[index], ended=bool(has_ended[index]))
        for index, duration in enumerate(durations.tolist())
    ]
    result = ScoreProject(tmp_path).load(requests, make_predictions(probabilities, TIMES + entries)).score()
    with open_lifelines() as lifelines:
        get_survival = (
            lifelines.KaplanMeierFitter().fit(durations, ~has_ended, entry=entries).survival_function_at_times
        )
        weights = get_survival(entries).to_numpy() / get_survival(np.minimum(durations, 100)).to_numpy()
    is_known = has_ended | (durations > 100)
    expected = compute_oracle_metrics(durations[is_known] > 100, probabilities[is_known], weights[is_known])
    (score,) = result.scores
    assert {name: getattr(score, name) for name in expected} == approx(expected)
    assert get_nonzero_counts(result.counts) == {"scored": is_known.sum(), "pending": score.censored_count}
    assert score.censored_count > 100


def test_gbsg2_five_year_rate_is_49_percent_and_not_30(tmp_path):
    with open_lifelines() as lifelines:
        patients = lifelines.datasets.load_gbsg2()
        expected_rate = lifelines.KaplanMeierFitter().fit(patients["time"], patients["cens"]).predict(1825)
        rows = list(enumerate(zip(patients["time"].tolist(), patients["cens"].tolist(), strict=True)))
    at = -3000 * DAY_SECONDS
    project = ScoreProject(tmp_path).load(
        [make_request(index, days, at, ended=bool(has_event)) for index, (days, has_event) in rows],
        [make_prediction(index, 0.5, at) for index, _ in rows],
    )
    project.define_task({"duration": DURATION_TASK["duration"] | {"unit": "d", "longer_than": "1825d"}})
    result = project.score()
    holdout = result.assessment.holdout
    assert result.scores[0].base_rate == approx(expected_rate)
    assert (round(expected_rate, 2), round(holdout.positives / holdout.settled, 2)) == (0.49, 0.30)


def test_best_and_worst_case_are_the_extremes_over_all_missing_outcomes(tmp_path):
    forecasts = [("long", 0.7), ("short", 0.4), ("hung", 0.9), ("hung", 0.2), ("lost", 0.3)]
    predictions = [make_prediction(name, p, at=index) for index, (name, p) in enumerate(forecasts)]
    project = ScoreProject(tmp_path).load([make_request("long", 150), make_request("short", 50)], predictions)
    (score,) = project.score().scores
    for name, compute in (("brier", metrics.brier_score_loss), ("log_loss", metrics.log_loss)):
        values = [
            compute([1, 0, hung, hung, lost], [p for _, p in forecasts]) for hung, lost in product((0, 1), repeat=2)
        ]
        assert (score.best_case[name], score.worst_case[name]) == approx((min(values), max(values)))
    assert (score.missing_count, score.intervals) == (3, {})  # One day cannot be resampled.


def test_nfl_elo_brier_score_from_its_csv(tmp_path):
    """The file has dates only. A forecast is dated at midnight in New York, and its result at midnight in Honolulu."""
    properties = {name: {"type": "string"} for name in ("date", "team1", "team2")}
    schema = {
        "type": "object",
        "properties": properties | {name: {"type": "number"} for name in ("elo_prob1", "result1")},
    }
    (tmp_path / "schema.yaml").write_text(yaml.safe_dump(schema))
    datasets = {}
    for name, zone in (("forecasts", "America/New_York"), ("games", "Pacific/Honolulu")):
        spec = {"schema": "schema.yaml", "id": list(properties), "event_time": {"path": "date", "zone": zone}}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(spec))
        datasets[name] = {"contract": f"{name}.yaml", "files": str(get_outside_path("nfl-elo/nfl_games.csv"))}
    predictions = {"dataset": "forecasts", "record_id": list(properties), "probability": "elo_prob1"}
    task = {"dataset": "games", "label": {"value": "result1"}, "predictions": predictions}
    (tmp_path / "readiness.yaml").write_text(yaml.safe_dump({"datasets": datasets, "tasks": {"win": task}}))
    project = readiness.open(tmp_path)
    for name in ("games", "forecasts"):
        project[name].ingest()
    result = project.get_task().score()
    assert round(result.scores[0].brier, 6) == 0.211705
    assert get_nonzero_counts(result.counts) == {"scored": 16_494, "outcome_excluded": 316}  # The ties.
    assert (get_nonzero_counts(result.frozen), result.period) == ({"declared": 16_494}, "year")
