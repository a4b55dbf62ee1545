"""Trace one record through a ledger, for `explain`: one page of its copies, and the intervals in which it was kept.

A read is one attempt to read a source, such as a file. A copy is one occurrence of a record in a source. An index row
is one validation of one line, and a digest is a content hash. A record is kept while it is valid and no other content
has its id. A copy is `withdrawn` if the user revoked its read, `replaced` if a rewrite of its source dropped it, and
`seen_again` if it only repeats the validation of another.
"""

import math
import re
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness.common.paging import DEFAULT_PAGE_SIZE
from readiness.contract import Contract
from readiness.contract.inbound_spec import SourceSpec
from readiness.model.index import hash_ids
from readiness.model.read import Read
from readiness.model.record_history import CopyFinding, RecordCopy, RecordHistory, ValidityInterval
from readiness.model.statistics import RowPosition
from readiness.query.record_rows import IndexRow, RecordIdentity, ResolvedPage, resolve_page
from readiness.query.resolution import ResolutionInput
from readiness.query.resolution_input import load_resolution_input
from readiness.sources.extension import get_manifest_extension
from readiness.storage.audit_log import AuditEntry
from readiness.storage.catalog import CatalogReader
from readiness.storage.duckdb_session import open_session
from readiness.storage.erasures import compute_keyed_hash
from readiness.storage.key_index import find_key_days
from readiness.storage.repository import DatasetRepository
from readiness.storage.temporary_directories import open_temporary_directory

# A record has the first of these statuses that any of its copies has.
_STATUS_PRECEDENCE = (
    "kept",
    "conflict",
    "excluded",
    "erased",
    "expired",
    "withdrawn",
    "replaced",
    "superseded",
    "repeat",
    "seen_again",
)


class _RowStatus(NamedTuple):
    status: str
    available_at: int | None = None


def load_record_history(
    repository: DatasetRepository, record_id: str, *, limit: int = DEFAULT_PAGE_SIZE, offset: int = 0
) -> RecordHistory | None:
    """Return the history with at most `limit` copies, after the first `offset`. Return None for an unknown id.

    `record_id` may also be a digest, which identifies a record without an id.
    """
    for name, value in (("limit", limit), ("offset", offset)):
        if value < 0:
            raise UsageError(f"`{name}` must be 0 or more, and is {value}", parameters=[name])
    identity = _compute_identity(record_id, repository.ledger.secret)
    with repository.read_catalog() as catalog, open_temporary_directory() as directory:
        with open_session() as session:
            session.create_table("lookup_keys", pa.table({"key": identity.lookup_keys}))
            days = find_key_days(repository, catalog, session, "lookup_keys", directory).all_days
        if not days:
            return None
        resolution_input = load_resolution_input(repository, catalog, directory, days)
        page = resolve_page(resolution_input, identity, offset, limit, directory)
        return _build_history(catalog, resolution_input, record_id, page, offset) if page else None


def _compute_identity(record_id: str, secret: bytes) -> RecordIdentity:
    """Include the keyed hashes, which replace the plain ones in the index rows of an erased record."""
    id_hashes = hash_ids([record_id]).to_pylist()
    digests = [bytes.fromhex(record_id)] if re.fullmatch("[0-9a-f]{64}", record_id) else []
    return RecordIdentity(
        id_hashes + [compute_keyed_hash(secret, id_hash) for id_hash in id_hashes],
        digests + [compute_keyed_hash(secret, digest) for digest in digests],
    )


def _build_history(
    catalog: CatalogReader, resolution_input: ResolutionInput, record_id: str, page: ResolvedPage, offset: int
) -> RecordHistory:
    row_statuses = _get_row_statuses(resolution_input, page)
    status, available_at = min(row_statuses.values(), key=lambda row: _STATUS_PRECEDENCE.index(row.status))
    return RecordHistory(
        id=record_id,
        dataset=catalog.dataset_name,
        status="retracted" if status == "conflict" and page.kept_intervals else status,
        available_at=_format_time(available_at) if status == "kept" else None,
        kept=_describe_intervals(catalog, resolution_input, page),
        total_copies=page.total_row_count,
        offset=offset,
        copies=_describe_copies(catalog, resolution_input, page, row_statuses),
    )


def _describe_intervals(
    catalog: CatalogReader, resolution_input: ResolutionInput, page: ResolvedPage
) -> list[ValidityInterval]:
    has_versions = bool(catalog.contract and catalog.contract.has_versions)
    source_names = {read.id: read.source_name for read in resolution_input.reads}
    return [
        ValidityInterval(
            since=_format_time(start),
            until=_format_time(end),
            ended_by=_describe_end(catalog, resolution_input, end),
            store=source_names[position.read_id] if has_versions else None,
            line=position.line if has_versions else None,
        )
        for start, end, position in page.kept_intervals
        if not has_versions or position in page.page_positions
    ]


def _get_row_statuses(resolution_input: ResolutionInput, page: ResolvedPage) -> dict[RowPosition, _RowStatus]:
    """Return the status of each of `page.index_rows`, in their order."""
    source_ids = {read.id: read.source_id for read in resolution_input.reads}
    withdrawn_ids = {withdrawal.read_id for withdrawal in resolution_input.withdrawals if withdrawal.is_active()}
    own_statuses = {
        **{copy.validated_position: _RowStatus("seen_again") for copy in page.statuses},
        **{copy.position: _RowStatus(copy.status, copy.available_at) for copy in page.statuses},
    }

    def get_content_key(row: IndexRow) -> tuple[int, bytes]:
        return source_ids[row.position.read_id], row.content_hash

    # A row without a status of its own takes one from what happened to the same content in its source.
    fallback_statuses = {
        **{get_content_key(row): "seen_again" for row in page.index_rows if row.position in own_statuses},
        **{get_content_key(row): "withdrawn" for row in page.index_rows if row.position.read_id in withdrawn_ids},
    }
    deletion_reasons = {row.content_hash: row.deletion_reason for row in page.index_rows if row.deletion_reason}
    row_statuses = {}
    for row in page.index_rows:
        fallback_status = _RowStatus(fallback_statuses.get(get_content_key(row), "replaced"))
        status, available_at = own_statuses.get(row.position, fallback_status)
        if status == "deleted":  # The row itself may be intact, and superseded by a deleted one.
            status = deletion_reasons.get(row.content_hash, "expired")
        elif row.deletion_reason and status not in ("kept", "repeat", "superseded", "conflict", "excluded"):
            status = row.deletion_reason  # An expired copy that was read again has its tombstone, and is stored.
        row_statuses[row.position] = _RowStatus(status, available_at)
    return row_statuses


def _describe_copies(
    catalog: CatalogReader,
    resolution_input: ResolutionInput,
    page: ResolvedPage,
    row_statuses: dict[RowPosition, _RowStatus],
) -> list[RecordCopy]:
    reads = {read.id: read for read in resolution_input.reads}
    commits = {reads[position.read_id].commit for position in page.page_positions}
    audit_entries = {entry["commit"]: entry for entry in catalog.read_audit_entries(commits)}
    # A manifest can arrive after its file, so it comes from the generation's latest read.
    latest_reads = {
        read.source_generation_id: read for read in reads.values() if read.is_usable and read.change != "replayed"
    }
    copies = []
    for row in page.index_rows:
        if row.position in page.page_positions:
            read = reads[row.position.read_id]
            latest_read, audit_entry = latest_reads[read.source_generation_id], audit_entries.get(read.commit, {})
            copy = _describe_copy(row, row_statuses[row.position], read, latest_read, audit_entry)
            copies.append(copy.model_copy(update={"version": _format_version(catalog.contract, row.version)}))
    return copies


def _describe_copy(
    row: IndexRow, row_status: _RowStatus, read: Read, latest_read: Read, audit_entry: AuditEntry
) -> RecordCopy:
    return RecordCopy(
        status=row_status.status,
        store=read.source_name,
        line=row.position.line,
        day=read.day,
        read=read.id,
        supplied=read.is_supplied,
        provenance=read.provenance,
        ingested_at=_format_time(read.ingested_at),
        available_at=_format_time(row_status.available_at),
        store_sha256=read.sha256,
        digest=row.digest.hex(),
        contract=read.contract_sha256,
        valid=row.is_valid,
        findings=[CopyFinding(**finding._asdict()) for finding in row.findings],
        commit=read.commit,
        audit_sha256=audit_entry.get("sha256"),
        run_id=audit_entry.get("run_id"),
        source=SourceSpec.model_validate(audit_entry["source"]) if "source" in audit_entry else None,
        manifest=get_manifest_extension().parse_manifest(latest_read.manifest) if latest_read.manifest else None,
    )


def _format_version(contract: Contract | None, version: Decimal | None) -> str | None:
    if not contract or version is None:
        return None
    if contract.has_time_versions:
        return timestamps.format_timestamp(math.floor(version))
    return f"{version:f}".rstrip("0").removesuffix(".")


def _format_time(timestamp: int | None) -> str | None:
    return None if timestamp is None else timestamps.format_timestamp(timestamp)


def _describe_end(catalog: CatalogReader, resolution_input: ResolutionInput, end_time: int | None) -> str | None:
    """Return the commit, and the decision if there was one, that ended an interval at `end_time`."""
    if end_time is None:
        return None
    for decision in catalog.list_decisions():
        if decision.decided_at == end_time and decision.kind != "add":
            (entry,) = catalog.read_audit_entries([decision.commit])
            reason = f" ({entry['why']})" if entry["why"] else ""
            return f"commit {decision.commit}: {decision.kind} read {decision.read_id}{reason}"
    return next(
        (
            f"commit {read.commit}"
            for read in resolution_input.reads
            if end_time in (read.effective_at, resolution_input.backdated_commit_times.get(read.commit))
        ),
        None,
    )
