"""A contract's `migration`, which converts stored rows between MAJOR versions when they are read.

`forward` and `rollback` map each changed field to the SQL that converts it. `new_form=True` declares that a day's files
already have the current contract's form, so they are not converted. `workspace` is a temporary project with a clock
that the test moves and one dataset, `events`, whose records have a string `id` and an integer `n`. `workspace.ingest()`
advances the clock by a minute and ingests `DAY`.
"""

import json
import math

import pytest

from readiness import ContractError
from readiness_tests.support.workspace import DAY, NEXT_DAY, SCHEMA, make_record


def make_legs_schema(unit):
    leg_schema = {"type": "object", "properties": {f"angle_{unit}": {"type": "number"}}, "additionalProperties": False}
    return SCHEMA | {"properties": SCHEMA["properties"] | {"legs": {"type": "array", "items": leg_schema}}}


def read_angles(workspace, unit):
    """Return the angle of every leg, and assert that the JSON Lines export and the Arrow rows agree."""
    output_path = workspace.directory / "out.jsonl"
    workspace.events.export(output_path, allow_failed=True)
    exported_legs = [json.loads(line)["legs"] for line in output_path.read_text().splitlines()]
    assert exported_legs == read_column(workspace, "legs")
    return [leg[f"angle_{unit}"] for legs in exported_legs for leg in legs]


def read_column(workspace, name, **selection):
    return [row[name] for row in workspace.read_rows(**selection)]


def test_migration_converts_older_days_forward_and_newer_days_back(workspace):
    workspace.write_contract(make_legs_schema("deg"))
    workspace.write_log(DAY, make_record("a", legs=[{"angle_deg": 180}, {"angle_deg": 90}]))
    workspace.ingest_without_report()
    migration = {
        "forward": {"legs[].angle_rad": "angle_deg * pi() / 180"},
        "rollback": {"legs[].angle_deg": "angle_rad * 180 / pi()"},
    }
    workspace.write_contract(make_legs_schema("rad"), version="2.0.0", migration=migration)
    workspace.write_log(NEXT_DAY, make_record("b", legs=[{"angle_rad": math.pi / 4}]))
    workspace.ingest_without_report(NEXT_DAY)
    expected_radians = pytest.approx([math.pi, math.pi / 2, math.pi / 4])
    assert read_angles(workspace, "rad") == expected_radians

    # A backfill must not reject the earlier day's records for being in the old form.
    workspace.ingest(DAY)
    assert read_angles(workspace, "rad") == expected_radians

    workspace.write_contract(make_legs_schema("deg"))
    workspace.events.ingest()
    assert read_angles(workspace, "deg") == pytest.approx([180, 90, 45])


def test_backfill_migrates_old_unit_unless_new_form_is_set(workspace):
    workspace.write_settings(end=NEXT_DAY)
    workspace.write_contract(fields={"n": {"unit": "s"}})
    workspace.write_log(DAY, make_record("a", 2))
    workspace.write_log(NEXT_DAY, make_record("b", 3000))  # The producer changed its unit before the contract did.
    workspace.ingest_without_report(day=None)
    migration = {"forward": {"n": "n * 1000"}, "rollback": {"n": "n // 1000"}}
    new_contract_keys = {"version": "2.0.0", "fields": {"n": {"unit": "ms"}}, "migration": migration}
    workspace.write_contract(**new_contract_keys)
    workspace.ingest_without_report(day=None)
    assert read_column(workspace, "n") == [2000, 3_000_000]
    workspace.events.ingest(replace=True, why="another day was sent again")
    assert read_column(workspace, "n") == [2000, 3_000_000]
    workspace.ingest(NEXT_DAY, new_form=True, why="this day was already in ms")
    assert read_column(workspace, "n") == [2000, 3000]

    # `new_form` under the old contract reverts the decision.
    workspace.write_contract(fields={"n": {"unit": "s"}})
    workspace.ingest(NEXT_DAY, new_form=True, why="this day was in seconds")
    workspace.write_contract(**new_contract_keys)
    workspace.ingest_without_report(NEXT_DAY)
    assert read_column(workspace, "n") == [2000, 3_000_000]


def test_rename_does_not_overwrite_field_that_record_already_has(workspace):
    def write_amount_contract(field_name, **contract_keys):
        schema = {"type": "object", "properties": {"id": {"type": "string"}, field_name: {"type": "number"}}}
        workspace.write_contract(schema, event_time=None, assembled_at=None, **contract_keys)

    write_amount_contract("cents")
    workspace.write_log(DAY, {"id": "old", "cents": 150}, {"id": "early", "euros": 2.5})
    workspace.ingest_without_report()
    migration = {"forward": {"euros": "cents / 100"}, "rollback": {"cents": "euros * 100"}}
    write_amount_contract("euros", version="2.0.0", migration=migration)
    workspace.write_log(NEXT_DAY, {"id": "late", "cents": 700})
    workspace.events.ingest(end=NEXT_DAY)
    assert read_column(workspace, "euros", day=DAY) == [1.5, 2.5]
    write_amount_contract("cents")
    workspace.ingest()
    assert read_column(workspace, "cents", day=NEXT_DAY) == [700]


def write_scaling_contract(workspace, version, **forward):
    migration = {"forward": forward, "rollback": {path: path for path in forward}} if forward else None
    workspace.write_contract(version=version, migration=migration)


@pytest.mark.parametrize(("old_version", "new_version"), [("1.0.0", "1.0.1"), ("1.0.0", "1.1.0"), ("2.0.0", "2.0.1")])
def test_added_migration_requires_major_version(workspace, old_version, new_version):
    write_scaling_contract(workspace, old_version)
    workspace.write_log(DAY, make_record("a", 2))
    workspace.ingest_without_report()
    write_scaling_contract(workspace, new_version, n="n * 1000")
    with pytest.raises(ContractError, match=r"(?s)these changes are MAJOR.*migration: converts `n`"):
        workspace.ingest()
    write_scaling_contract(workspace, "3.0.0", n="n * 1000")
    workspace.ingest_without_report()
    assert read_column(workspace, "n") == [2000]


def test_patch_version_may_only_correct_existing_steps_with_valid_sql(workspace):
    workspace.write_log(DAY, make_record("a", 2))
    workspace.ingest_without_report()
    write_scaling_contract(workspace, "2.0.0", n="n * 100")
    workspace.ingest_without_report()
    for version, forward, expected_message in [
        ("2.0.1", {"n": "n * 100", "note": "upper(note)"}, "needs version 3.0.0"),
        ("3.0.0", {"n": "n * 100", "note": "upper(note)"}, "`n` is unchanged from version 2.0.0"),
        ("2.0.1", {"n": "m * 1000"}, "cannot convert version 1.0.0"),
    ]:
        write_scaling_contract(workspace, version, **forward)
        with pytest.raises(ContractError, match=expected_message):
            workspace.ingest()
    write_scaling_contract(workspace, "2.0.1", n="n * 1000")
    workspace.ingest()
    assert read_column(workspace, "n") == [2000]


@pytest.mark.parametrize(
    ("version", "forward", "expected_message"),
    [(None, {"n": "n * 2"}, "needs `version`"), ("2.0.0", {}, "`migration.rollback` is never applied")],
)
def test_migration_that_would_never_apply_is_refused(workspace, version, forward, expected_message):
    workspace.write_log(DAY, make_record("a", 2))
    workspace.ingest_without_report()
    workspace.write_contract(version=version, migration={"forward": forward, "rollback": {"n": "n // 2"}})
    with pytest.raises(ContractError, match=expected_message):
        workspace.ingest()


def test_ingest_names_file_whose_corrected_line_is_not_migrated_and_old_contract_converts_it(workspace, caplog):
    workspace.write_log(DAY, make_record("a", 5), make_record("b", 5, note=1))
    workspace.ingest_without_report()
    write_scaling_contract(workspace, "2.0.0", n="n * 1000")
    workspace.append_log(DAY, make_record("c", 5000))
    workspace.ingest_without_report()
    assert "two forms" not in caplog.text  # A line that is appended after the migration has the new form.

    workspace.write_log(DAY, make_record("a", 5), make_record("b", 5))
    workspace.ingest_without_report(decision="replace")
    assert read_column(workspace, "n") == [5000, 5]
    assert f"logs/{DAY}.jsonl' may have two forms" in caplog.text and "the first on line 2" in caplog.text

    workspace.write_contract()
    workspace.ingest(new_form=True, why="the file is in the old form")
    write_scaling_contract(workspace, "2.0.0", n="n * 1000")
    workspace.ingest_without_report()
    assert (read_column(workspace, "n"), caplog.text.count("two forms")) == ([5000, 5000], 1)
