"""Tests that settings do not load if a location that the project writes overlaps another of its locations."""

import pytest
import yaml

import readiness
from readiness_tests.support.workspace import DAY


@pytest.mark.parametrize(
    ("settings", "expected_keys"),
    [
        ({"storage": "lake", "events": {"files": "lake/data/events/{day}/*.jsonl"}}, ["storage", "events.files"]),
        ({"storage": "lake", "other": {"files": "lake/**/*"}}, ["storage", "other.files"]),
        ({"storage": "s3://b/x/", "other": {"files": "s3://b/x/data/events/*"}}, ["storage", "other.files"]),
        ({"database": f"sqlite:///logs/{DAY}.jsonl"}, ["database", "events.files"]),
        ({"storage": "lake", "events": {"publish": "lake"}}, ["storage", "events.publish"]),
        ({"events": {"publish": "out"}, "other": {"publish": "out"}}, ["events.publish", "other.publish"]),
        ({"events": {"publish": "out"}, "other": {"publish": "link/inner"}}, ["events.publish", "other.publish"]),
        ({"events": {"publish": "s3://b/o"}, "other": {"publish": "s3://b/o/"}}, ["events.publish", "other.publish"]),
        ({"events": {"publish": "x/../other"}}, ["events.publish", "other.files"]),
        ({"events": {"publish": "contract"}}, ["events.publish", "events.contract"]),
        ({"events": {"publish": {"path": "out", "status": "out/days"}}}, ["events.publish", "events.publish.status"]),
        ({"events": {"publish": "out"}, "other": {"files": "*.parquet"}}, ["events.publish.status", "other.files"]),
    ],
)
def test_overlapping_settings_raise_error_that_names_both_keys(workspace, closed_port, settings, expected_keys):
    (workspace.directory / "link").symlink_to("out")
    datasets = {
        name: {"contract": "contract", "start": DAY, "end": DAY, "files": files} | settings.get(name, {})
        for name, files in (("events", "logs/{day}.jsonl"), ("other", "other/{day}.jsonl"))
    }
    s3 = {"endpoint": f"http://127.0.0.1:{closed_port}", "region": "us-east-1", "access_key": "a", "secret_key": "b"}
    project_settings = {key: value for key, value in settings.items() if key not in datasets}
    content = yaml.safe_dump(project_settings | {"s3": s3, "datasets": datasets})
    (workspace.directory / "readiness.yaml").write_text(content)
    with pytest.raises(readiness.SettingsError, match="overlaps") as exception_info:
        readiness.open(workspace.directory)
    assert all(f"{key}`" in str(exception_info.value) for key in expected_keys), exception_info.value
