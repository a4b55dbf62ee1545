"""A file that is dated after the dataset's `end`, 2026-09-03, makes the verdict warn."""

import pytest
import yaml

from readiness_tests.support.workspace import THIRD_DAY, make_record

LATER_DAY = "2026-09-07"


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("logs/{day}.jsonl", [THIRD_DAY, LATER_DAY]),
        ("logs/{day:%Y/%m}/*-{day:%d}.jsonl", ["2026/09/a-03.jsonl", "2026/09/b-07.jsonl"]),
    ],
)
def test_file_past_end_warns_until_end_is_moved(workspace, pattern, names):
    workspace.write_settings(files=pattern, start=THIRD_DAY)
    workspace.write_log(names[0], make_record("a"))
    assert workspace.events.ingest().verdict == "pass"
    workspace.write_log(names[1], make_record("b"))
    for report in (workspace.events.ingest(), workspace.events.ingest(), workspace.events.report()):
        (source,) = report.stores
        assert (report.verdict, report.counts.kept, source.state) == ("warn", 1, "skipped")
        assert names[1] in source.store
        assert "`end`" in source.hint
    workspace.write_settings(files=pattern, start=THIRD_DAY, end=LATER_DAY, missing="ok")
    report = workspace.events.ingest()
    assert (report.verdict, report.counts.kept, report.stores) == ("pass", 2, [])


@pytest.mark.parametrize("reason", ["ignored", "ingested", "other_dataset"])
def test_file_past_end_that_is_accounted_for_does_not_warn(workspace, reason):
    workspace.write_settings(start=THIRD_DAY, ignore_files=["logs/*-07.jsonl"] if reason == "ignored" else None)
    workspace.write_log(THIRD_DAY, make_record("a"))
    workspace.write_log(LATER_DAY, make_record("b"))
    if reason == "ingested":
        workspace.ingest(LATER_DAY)
    if reason == "other_dataset":
        settings_path = workspace.directory / "readiness.yaml"
        settings = yaml.safe_load(settings_path.read_text())
        settings["datasets"]["later"] = settings["datasets"]["events"] | {"start": LATER_DAY, "end": None}
        settings_path.write_text(yaml.safe_dump(settings))
        workspace.reopen()
    assert workspace.events.ingest().verdict == "pass"


def test_range_that_includes_file_past_end_does_not_warn(workspace):
    workspace.write_settings(start=THIRD_DAY, missing="ok")
    workspace.write_log(LATER_DAY, make_record("b"))
    assert workspace.events.ingest(end=LATER_DAY).verdict == "pass"
