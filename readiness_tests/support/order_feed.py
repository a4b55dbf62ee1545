"""A workspace whose records are order events, with several fields that can be the `id`."""

from readiness_tests.support.workspace import DAY, NEXT_DAY, THIRD_DAY

DAYS = (DAY, NEXT_DAY, THIRD_DAY)
ORDER_SCHEMA = {
    "type": "object",
    "required": ["id", "n"],
    "properties": {
        "id": {"type": "string"},
        "n": {"type": "integer"},
        "order": {"type": "string"},
        "version": {"type": "integer"},
        "at": {"type": "string", "format": "date-time"},
        "receivedAt": {"type": "string"},
        "note": {"type": "string"},
    },
}


def write_order_contract(workspace, major_version, schema=ORDER_SCHEMA, **contract_keys):
    workspace.write_contract(schema, version=f"{major_version}.0.0", assembled_at=None, **contract_keys)


def ingest_days(workspace, records_by_day):
    """Write and commit each day, and skip the report, which takes longer."""
    for day, records in zip(DAYS, records_by_day, strict=False):
        workspace.write_log(day, *records)
        workspace.ingest_without_report(day)


def commit_contract(workspace):
    """Apply the contract's `id` and `duplicates`, and read no source."""
    workspace.advance_clock(minutes=1)
    workspace.events.writer.require_ready()


def list_rekey_counts(workspace):
    """Return the audited counts of each `rekey` commit."""
    with workspace.events.context.repository.read_catalog() as catalog:
        entries = catalog.read_audit_entries(range(1, catalog.head_commit + 1))
    return [entry["decisions"] for entry in entries if entry["action"] == "rekey"]


def read_kept_values(workspace, **selection):
    return sorted((row["id"], row["n"]) for row in workspace.read_rows(**selection))
