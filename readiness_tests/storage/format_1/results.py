"""Collect everything that the public API returns for the fixture's ledger, as JSON values."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

# Messages may be reworded between releases. `seen` is also a count in `coverage`, so only strings are dropped.
MESSAGE_KEYS = {"seen", "hint", "needs", "notes", "expected", "got", "ended_by"}
EXPLAINED_IDS = ["a", "b", "c", "d", "e", "f", "g", "expired", "withdrawn", "supplied"]


def drop_messages(value):
    if isinstance(value, dict):
        return {
            key: drop_messages(item)
            for key, item in value.items()
            if key not in MESSAGE_KEYS or not isinstance(item, str | list)
        }
    return [drop_messages(item) for item in value] if isinstance(value, list) else value


def export_records(dataset, **options):
    with TemporaryDirectory() as directory:
        dataset.export(path := Path(directory, "export.jsonl"), allow_failed=True, **options)
        return [json.loads(line) for line in path.read_text().splitlines()]


def collect_results(project):
    """Return, by a descriptive name, the audit log and each report, export and record history."""
    audit_log = project.audit()
    results = {"audit head": project.verify().head, "audit log": audit_log}
    for entry in audit_log:
        dataset, commit = project[entry["dataset"]], entry["commit"]
        results[f"report at commit {commit}"] = drop_messages(dataset.report(commit=commit).model_dump(mode="json"))
        results[f"export at commit {commit}"] = export_records(dataset, commit=commit)
        results[f"export as of commit {commit}"] = export_records(dataset, as_of=entry["time"])
    events = project["events"]
    results["history"] = export_records(events, history=True)
    for record_id in EXPLAINED_IDS:
        results[f"explain {record_id}"] = drop_messages(events.explain(record_id).model_dump(mode="json"))
    return results
