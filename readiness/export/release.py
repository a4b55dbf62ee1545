"""Write a snapshot as a release: a directory with a signed manifest, which appears complete or not at all.

The *kept* records are the valid ones, without repeats and without ids that have conflicting contents. `ResolvedRecords`
has that status for each record. A *stop* is a check failure that blocks a release. A *read* is one attempt to read a
source file, which may have come with its own manifest; a *source generation* is a sequence of reads between which the
file only grew.
"""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from readiness.checks.builtin import BUILTIN_CHECKS
from readiness.common import signing, timestamps
from readiness.common.documents import dump_yaml
from readiness.common.errors import Refused, StorageError, UsageError
from readiness.common.output_files import (
    get_temporary_path,
    write_atomically,
    write_json_lines,
    write_parquet,
    write_text,
)
from readiness.contract import Contract
from readiness.contract.loading import NO_BASE
from readiness.contract.schemas import combine_schemas
from readiness.export import release_layout
from readiness.export.extension import get_release_extensions
from readiness.export.row_stream import stream_kept_rows
from readiness.model.aggregates import AGGREGATES_CHECK
from readiness.model.anomalies import ANOMALY_CHECKS
from readiness.model.report import Report
from readiness.query.resolved_records import ResolvedRecords
from readiness.query.snapshot import Snapshot
from readiness.query.snapshot_report import SnapshotHistory, build_snapshot_report
from readiness.reporting import formatting
from readiness.storage.audit_log import AuditEntry
from readiness.storage.verification import find_chain_problems

_OPTIONAL_CHECK_IDS = {*BUILTIN_CHECKS, *ANOMALY_CHECKS}  # Unlike those of a contract, they need not pass.


@dataclass(frozen=True)
class ReleaseResult:
    path: str
    rows: int
    commit: int
    verdict: str
    fingerprint: str  # A hash of the kept records.
    signed_by: str  # The key's fingerprint.


def write_release(snapshot: Snapshot, resolved: ResolvedRecords, target: Path, key_name: str) -> ReleaseResult:
    report = build_snapshot_report(snapshot, resolved)
    commit = _require_releasable(report, _list_tolerated_failures(snapshot, resolved, report))
    if problems := find_chain_problems(snapshot.catalog):  # A report verifies only the commits of its own days.
        raise Refused(f"the audit log is damaged: {problems[0]}. Run `readiness verify`")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} exists, and a release is never overwritten; choose a new or empty directory")
    key = signing.get_key(key_name, secret=True)
    directory = get_temporary_path(target.resolve())
    try:
        rows = stream_kept_rows(snapshot, resolved)
        with write_atomically(directory / release_layout.DATA_FILE) as file:
            row_count = write_parquet(file, rows.schema, rows.tables)
        _write_contract(directory, snapshot.contract)
        _write_json(directory / release_layout.REPORT_FILE, report.model_dump(mode="json"))
        write_json_lines(directory / release_layout.AUDIT_FILE, _list_audit_entries(snapshot, commit))
        for extension in get_release_extensions():
            for path, content in extension.get_reports(snapshot.contract).items():
                _write_json(directory / path, content)
        manifest = dump_yaml(
            _build_manifest(snapshot, report, commit, key, release_layout.hash_release_files(directory))
        )
        write_text(directory / release_layout.MANIFEST_FILE, manifest)
        write_text(directory / release_layout.SIGNATURE_FILE, signing.create_signature(manifest.encode(), key).decode())
        directory.rename(target.resolve())
    except OSError as error:
        raise StorageError(f"cannot write {target}: {error.strerror}") from None
    finally:
        shutil.rmtree(directory, ignore_errors=True)
    return ReleaseResult(str(target), row_count, commit, report.verdict, report.fingerprint, key.fingerprint)


def _list_tolerated_failures(snapshot: Snapshot, resolved: ResolvedRecords, report: Report) -> set[str]:
    """Return the checks that the contract adds, and that would fail without the `tolerate` setting."""
    policy = snapshot.settings.policy
    warning_ids = {check.id for check in report.checks if check.result == "warn"} - _OPTIONAL_CHECK_IDS
    if not warning_ids or not policy.tolerated_shares:
        return set()
    strict_settings = replace(snapshot.settings, policy=replace(policy, tolerated_shares={}))
    strict_report = build_snapshot_report(replace(snapshot, settings=strict_settings), resolved)
    return warning_ids & {check.id for check in strict_report.checks if check.result == "fail"}


def _require_releasable(report: Report, tolerated_ids: set[str]) -> int:
    """Return the report's commit. No check may fail, and none that the contract adds may be unassessed or tolerated."""
    reasons = [
        f"{formatting.format_check_name(check.id)}: {formatting.format_identifier(check.result)}: "
        f"{formatting.escape_control_characters(check.seen)}"
        for check in report.checks
        if check.result == "fail"
        or check.id in tolerated_ids
        or (check.id not in _OPTIONAL_CHECK_IDS and check.result == "not_assessed")
    ]
    reasons += [  # The range's result covers only the days that were assessed.
        f"{formatting.format_check_name(check.id)}: {day.day} has kept records, and is not assessed: {check.seen}"
        for day in report.days
        for check in day.checks
        if check.id == AGGREGATES_CHECK and check.result == "not_assessed" and day.counts.kept
    ]
    reasons += [f"stop {formatting.format_stop(stop)}" for stop in report.stops]
    if report.commit and not reasons:
        return report.commit
    subject = f"{report.dataset} {formatting.format_day_range(report.days)} cannot be released:"
    raise Refused("\n  ".join([subject, *(reasons if report.commit else ["nothing has been ingested"])]))


def _write_contract(directory: Path, contract: Contract) -> None:
    """Write the contract with everything that it inherits, so that it validates alike anywhere."""
    spec = contract.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"draft"})
    spec |= {"name": contract.name, "extends": NO_BASE, "schema": Path(release_layout.SCHEMA_FILE).name}
    write_text(directory / release_layout.CONTRACT_FILE, dump_yaml(spec))
    _write_json(directory / release_layout.SCHEMA_FILE, combine_schemas(contract.schemas))


def _list_audit_entries(snapshot: Snapshot, commit: int) -> Iterator[AuditEntry]:
    """Yield the audit entries up to `commit`. Those of other datasets keep only the keys that link the hash chain."""
    for entry in snapshot.catalog.read_audit_entries(range(1, commit + 1)):
        is_own_entry = entry["dataset"] == snapshot.repository.name
        yield entry if is_own_entry else {key: entry[key] for key in ("commit", "previous", "sha256")}


def _build_manifest(
    snapshot: Snapshot, report: Report, commit: int, key: signing.SigningKey, file_hashes: dict[str, str | None]
) -> dict[str, Any]:
    latest_reads = SnapshotHistory(snapshot).latest_reads
    reads = (latest_reads.get(read.source_generation_id) for day in snapshot.get_day_states() for read in day.reads)
    source_manifests = [read.manifest for read in reads if read and read.manifest]
    extension_entries: dict[str, Any] = {}
    for extension in get_release_extensions():
        extension_entries |= extension.get_manifest_entries(source_manifests)
    return {
        "dataset_id": snapshot.repository.name,
        "version": snapshot.contract.spec.version,
        "created_at": timestamps.format_timestamp(snapshot.repository.ledger.clock()),
        "producer": key.name,
        **extension_entries,
        "checksum": {"algo": "sha256", "value": file_hashes[release_layout.DATA_FILE]},
        "files": file_hashes,
        "fingerprint": report.fingerprint,
        "commit": commit,
        "audit_head": snapshot.catalog.get_audit_hash(commit),
        "days": {"from": str(snapshot.days[0]), "to": str(snapshot.days[-1])},
        "as_of": report.as_of,
        "signed_by": key.fingerprint,
    }


def _write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
