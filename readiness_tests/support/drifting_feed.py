"""Eight daily files for a `Workspace`. The first seven are alike, and the last has a new category in `note`."""

from readiness_tests.support.workspace import make_record

BASELINE_DAYS = [f"2026-09-0{number}" for number in range(1, 8)]
DRIFT_DAY = "2026-09-08"
NEW_CATEGORY = "private-category"


def write_drifting_feed(workspace):
    for day in [*BASELINE_DAYS, DRIFT_DAY]:
        notes = ["a", "b", NEW_CATEGORY] if day == DRIFT_DAY else ["a", "b"]
        records = [make_record(f"{day}-{index}", index % 5, note=notes[index % len(notes)]) for index in range(60)]
        workspace.write_log(day, *records)
