"""Decide from a day's new commits alone whether it may have started to fail, which is far cheaper than its report.

A *read* is one attempt to read a source. Each commit has an audit entry that describes its reads and counts its
records, and an *index file* with one row for each of its validated lines.
"""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from readiness.model.index import conform_index_table
from readiness.storage.audit_log import AuditEntry
from readiness.storage.catalog import CatalogReader
from readiness.storage.cursor_queries import list_invalidating_commits
from readiness.storage.repository import DatasetRepository


def may_have_started_failing(
    repository: DatasetRepository, catalog: CatalogReader, day: date, after_commit: int
) -> bool:
    """Return False if the commits after `after_commit` only appended valid records to `day`, without a conflict."""
    if not (commits := list_invalidating_commits(catalog, day, after_commit)):
        return False
    has_gates = catalog.contract and catalog.contract.spec.quality_gates  # A gate can fail on valid records.
    is_pending = repository.settings.is_pending(day, repository.ledger.clock())
    has_aggregates = catalog.contract and catalog.contract.spec.aggregates and not is_pending
    if has_gates or has_aggregates or not all(map(_is_plain_append, catalog.read_audit_entries(commits))):
        return True
    index_files = catalog.list_files("index", days=[day], after_commit=after_commit)
    commit_times = catalog.get_commit_times(commits)
    return any(
        _has_failing_rows(repository.read_table(file), commit_times[file.commit])
        for file in index_files
        if file.commit in commit_times  # Otherwise it is a rewrite of earlier rows.
    )


def _is_plain_append(entry: AuditEntry) -> bool:
    return (
        entry["action"] == "ingest"
        and "settings" not in entry
        and not any(value for name, value in entry["decisions"].items() if name not in ("valid", "superseded"))
        and all(
            read["state"] in ("ok", "no_records")
            and read["change"] in ("new", "grown", "unchanged")
            and not read["supplied"]
            and "manifest" not in read
            for read in entry["inputs"]
        )
    )


def _has_failing_rows(index_rows: pa.Table, committed_at: int) -> bool:
    """Return True if a record is incomplete, was assembled in the future, or conflicts with another of these rows."""
    can_conflict = pc.field("id_hash").is_valid() & ~pc.field("keep_rule").isin(["arrival"])
    rows = conform_index_table(index_rows).filter(can_conflict)
    contents = rows.group_by(["digest", "exact_digest"]).aggregate([])
    return bool(
        not pc.all(index_rows["complete"]).as_py()
        or (pc.max(index_rows["assembled_at"]).as_py() or 0) > committed_at
        or len(rows.group_by(["id_hash", "version"]).aggregate([])) < len(contents)
    )
