"""The text, JSON, Parquet and HTML outputs of `score`, and the HTML page of `assess`."""

import json

import pytest
from typer.testing import CliRunner

import readiness
from readiness.cli.app import app
from readiness.model.assessment import HOLDOUT_NOTE
from readiness_tests.prediction.score_project import (
    DAY_SECONDS,
    DURATION_TASK,
    ScoreProject,
    make_prediction,
    make_request,
)
from readiness_tests.reporting.test_html import parse_html

MODEL_NAME = "<b>\x1b[31m{{ 7*7 }}"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Requests on the first, second and fourth day, the last of them long, and one that hung."""
    project = ScoreProject(tmp_path_factory.mktemp("output"))
    project.define_task(DURATION_TASK, by="region")
    return project.load(
        [make_request(day, 40 * day + 1, day * DAY_SECONDS) for day in (0, 1, 3)],
        [
            make_prediction(day, p, day * DAY_SECONDS, model, region="eu")
            for day in range(4)
            for model, p in ((MODEL_NAME, 0.25), ("even", 0.5))
        ],
    )


def run_command(project, *arguments):
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--project", str(project.directory)], catch_exceptions=False
    )
    assert result.exit_code == 0
    return result.stdout


def test_text_has_counts_tables_and_notes_without_control_characters(project):
    text = " ".join(run_command(project, "score", "--allow-failed").split())
    assert "6 scored" in text and "2 outcome_missing" in text and "75% coverage" in text
    assert "even, region=eu 3 0.2500 0.6931 0.5000 -0.1250 0.3333" in text
    assert "Best and worst case" in text and "\\x1b[31m{{ 7*7 }} vs even" in text and HOLDOUT_NOTE in text


def test_json_has_null_for_the_metrics_that_do_not_apply(project):
    score = json.loads(run_command(project, "score", "slow", "--allow-failed", "--json"))["scores"][1]
    assert (score["model"], score["group"], score["row_count"], score["brier"]) == ("even", {"region": "eu"}, 3, 0.25)
    assert score["intervals"]["brier"] == [0.25, 0.25]
    assert (score["mae"], score["wis"], score["interval_coverage"]) == (None, None, None)


def test_page_plots_calibration_and_scores_over_time_and_escapes_names(project, tmp_path):
    run_command(project, "score", "--allow-failed", "--html", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    page = parse_html(html)
    assert "<b>\\x1b[31m{{ 7*7 }}, region=eu" in page.get_by_id("calibration").text
    assert "\x1b" not in html and HOLDOUT_NOTE in page.text
    points = [element.attributes for element in page.descendants if element.tag == "circle" and element.text]
    assert [(point["cx"], point["cy"]) for point in points] == [("25.0%", "66.7%"), ("50.0%", "66.7%")]
    first_chart, _ = page.get_by_id("over-time").find_by_class("chart")
    assert [bar.attributes["height"] for bar in first_chart.find_by_class("score")] == ["10.8%", "10.8%", "97.0%"]
    assert "3 Sep: no scored forecast" in first_chart.text and "0.580.290" in first_chart.text


def test_assessment_page_has_counts_and_checks_and_no_scores(project, tmp_path):
    assessment = project.open().get_task().assess(html=tmp_path / "page.html")
    page = parse_html((tmp_path / "page.html").read_text())
    assert "3 examples to predict" in page.get_by_id("verdict").text
    assert all(check.seen in page.get_by_id("checks").text for check in assessment.checks)
    assert "Calibration" not in page.text


def test_outputs_do_not_replace_other_files(project, tmp_path):
    (path := tmp_path / "mine.parquet").write_text("mine")
    for options in ({"out": path}, {"html": path}, {"out": tmp_path / "rows.csv"}):
        with pytest.raises(readiness.UsageError, match="cannot write"):
            project.score(**options)
    assert path.read_text() == "mine"
