"""Steps that the scripted scenarios share."""

from readiness_tests.support.workspace import DAY, make_record


def write_migration(workspace, version, factor, unit="ms"):
    migration = {"forward": {"n": f"n * {factor}"}, "rollback": {"n": f"n // {factor}"}}
    workspace.write_contract(version=version, fields={"n": {"unit": unit}}, migration=migration)


def ingest_record_in_seconds(workspace):
    workspace.write_contract(fields={"n": {"unit": "s"}})
    workspace.write_log(DAY, make_record("a", 1))
    workspace.ingest()


def get_values(workspace, **selection):
    return {row["id"]: row["n"] for row in workspace.read_rows(**selection)}
