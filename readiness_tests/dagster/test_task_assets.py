"""The asset, the checks and the sensor of a prediction task.

`project` has the task `slow` over the dataset `requests`, and a second dataset, `clicks`. Days are numbers in September
2026.
"""

import dagster as dg
import pytest

from readiness_tests.dagster.deployment import Deployment, get_check_evaluations, get_metadata_value
from readiness_tests.support.task_project import DURATION, TaskProject, make_request

PREDICTIONS = {"dataset": "clicks", "record_id": "user", "probability": "ms"}


@pytest.fixture
def project(tmp_path):
    project = TaskProject(tmp_path)
    for settings in project.datasets.values():
        settings["end"] = "2026-09-01"
    project.define_task(duration=DURATION)
    project.ingest(1, make_request("a", 1, ms=3000))
    return project


@pytest.fixture
def deployment(project):
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        yield Deployment(project.directory, instance)


def test_task_asset_has_the_checks_and_scores_only_a_ready_task(project, deployment):
    project.ingest(1, make_request("prediction", 1, user="a", ms=0.5), dataset="clicks")
    project.define_task(duration=DURATION, predictions=PREDICTIONS, minimum={"negatives": 1})
    spec = next(spec for spec in deployment.definitions.resolve_all_asset_specs() if spec.key.path == ["tasks", "slow"])
    assert {dep.asset_key.to_user_string() for dep in spec.deps} == {"requests/kept_set", "clicks/kept_set"}
    run = deployment.run_job("task_slow_assess")
    assert {check_id: evaluation.passed for check_id, evaluation in get_check_evaluations(run).items()} == {
        "days_usable": True, "features_known": True, "outcomes_settled": True, "enough_examples": False,
        "holdout_is_later": True, "no_overlap": True,
    }  # fmt: skip
    assert "holdout_from" in get_metadata_value(run, "slow", "holdout_is_later not assessed")
    with pytest.raises(KeyError):
        get_metadata_value(run, "slow", "scores")

    project.define_task(duration=DURATION, predictions=PREDICTIONS)
    run = deployment.run_job("task_slow_assess")
    assert get_metadata_value(run, "slow", "brier of the model") == 0.25
    assert get_metadata_value(run, "slow", "status") == "scored"
    assert project.open()["requests"].report().predictive_readiness.status == "scored"


def test_scores_have_no_value_of_a_group(project, deployment):
    project.ingest(1, make_request("group-value", 1, user="a", ms=0.5), dataset="clicks")
    project.define_task(duration=DURATION, predictions=PREDICTIONS | {"by": ["id"]})
    run = deployment.run_job("task_slow_assess")
    assert project.open().get_task("slow").score().scores[0].group == {"id": "group-value"}
    assert get_metadata_value(run, "slow", "status") == "scored"
    assert "group-value" not in repr(deployment.instance.all_logs(run.run_id))


def test_sensor_run_key_changes_with_the_data_and_the_definition_only(project, deployment):
    def get_run_key():
        context = dg.build_sensor_context(deployment.instance, definitions=deployment.definitions)
        (request,) = deployment.definitions.resolve_sensor_def("task_slow_changes").evaluate_tick(context).run_requests
        return request.run_key.rpartition(".")[0]  # Without the date.

    run_keys = [get_run_key()]
    project.assess()
    assert get_run_key() == run_keys[0]
    project.ingest(1, make_request("b", 1, ms=1))
    run_keys.append(get_run_key())
    project.define_task(duration=DURATION, group="user")
    assert len({*run_keys, get_run_key()}) == 3
    assert get_metadata_value(deployment.run_job("task_slow_assess"), "slow", "status") == "ready"
