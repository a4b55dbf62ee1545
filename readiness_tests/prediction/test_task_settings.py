"""An invalid task gives an error with its line in readiness.yaml and its cause."""

import pytest

from readiness import SettingsError, UsageError
from readiness_tests.support.task_project import CLICK, DURATION, TaskProject

LABEL = {"label": {"value": "done"}}
PREDICTIONS = {"dataset": "clicks", "record_id": "id"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "give exactly one of `duration`, `label` and `label_event`"),
        (LABEL | {"dataset": "request"}, "there is no dataset `request`; did you mean `requests`?"),
        ({"label_event": CLICK | {"dataset": "views"}}, "there is no dataset `views`"),
        ({"label_event": CLICK | {"on": "user=usr"}}, "label_event.on`: `usr` is not in the schema; did you mean"),
        ({"label_event": CLICK | {"within": 7}}, "expected a duration with its unit"),
        ({"duration": DURATION | {"path": "user"}}, "`user` must be a number"),
        ({"duration": DURATION | {"path": "steps[].at_ms"}}, "must be a single value"),
        ({"duration": DURATION | {"ended": "ms"}}, "duration.ended`: must be true or false"),
        ({"duration": DURATION, "decision_time": {"offset": "2000ms"}}, "must exceed `decision_time.offset`"),
        (LABEL | {"decision_time": {"offset": "1s", "path": "due"}}, "give either `offset` or `path`"),
        (LABEL | {"decision_time": {"path": "ms"}}, "`ms` must be a time"),
        (LABEL | {"holdout_from": "2026-09-15 12:00:00"}, "or a time with its offset"),
        (LABEL | {"group": "users"}, "`users` is not in the schema"),
        (LABEL | {"features": [{"dataset": "clicks", "on": "user", "columns": "x"}]}, "`x` is not in the schema"),
        (LABEL | {"predictions": PREDICTIONS}, "give exactly one of `probability` and `value`"),
        (LABEL | {"predictions": PREDICTIONS | {"probability": "p"}}, "probability`: `p` is not in the schema"),
        ({"label": {"value": "user"}}, "must be a boolean or a number, and is varchar"),
        ({"label": {"value": "ms"}, "minimum": {"positives": 1}}, "the label is a number"),
        ({"label": {"value": "dne"}}, "`dne` is not in the schema"),
        ({"label": {"value": "random() < 0.5"}}, "not deterministic"),
        ({"label": {"value": "(select count(*) from 'readiness.yaml')"}}, "a subquery is not allowed"),
    ],
)
def test_invalid_task_names_its_line_and_cause(tmp_path, keys, message):
    project = TaskProject(tmp_path)
    project.define_task(**keys)
    with pytest.raises(SettingsError, match=r"readiness\.yaml:\d\d: ") as error:
        project.assess()
    assert message in str(error.value)


def test_task_needs_an_event_time_or_a_decision_path(tmp_path):
    project = TaskProject(tmp_path)
    project.write_contract(event_time=None)
    project.define_task(**LABEL)
    with pytest.raises(SettingsError, match="has no `event_time`"):
        project.assess()
    project.define_task(**LABEL, decision_time={"path": "due"})
    project.ingest(1, {"id": "a", "due": "2026-09-01T12:00:00Z", "done": True, "user": "u"})
    assert project.export_rows()[2]["a"]["user"] == "u"


def test_unknown_task_gets_a_suggestion(tmp_path):
    with pytest.raises(UsageError, match="there is no task `slo`; did you mean `slow`"):
        TaskProject(tmp_path).open().get_task("slo")
