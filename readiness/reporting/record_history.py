"""The text renderer for `readiness explain`: the status of one record, then each copy (occurrence) of it.

A *read* is one recorded attempt to read a source (a file, stream or request). `copy.store` is that source's name. A
*supplied* read was made and timestamped by the caller. A record's *availability* is the time at which it was first
ingested. A record is *kept* while it is valid and no copy of its id has different content.
"""

from collections.abc import Iterator

from readiness.contract.inbound_spec import SourceSpec
from readiness.model.record_history import CopyFinding, RecordCopy, RecordHistory, ValidityInterval
from readiness.reporting.extension import get_reporting_extensions
from readiness.reporting.formatting import escape_control_characters, format_identifier


def render_record_history(history: RecordHistory) -> str:
    """Render `history` as plain text for a terminal or a log."""
    heading = f"{history.id} in {history.dataset}: {history.status}"
    if history.available_at:
        heading += f", available at {history.available_at}"
    lines = [heading, *(f"  {_format_interval(interval)}" for interval in history.kept)]
    for copy in history.copies:
        lines += ["", f"{copy.store}:{copy.line}  {format_identifier(copy.status)}"]
        lines += [f"  {label:<10}{value}" for label, value in _get_copy_properties(copy)]
    if len(history.copies) < history.total_copies:
        lines += ["", _describe_page(history)]
    return "\n".join(map(escape_control_characters, lines))


def _describe_page(history: RecordHistory) -> str:
    end_offset = history.offset + len(history.copies)
    if not history.copies:
        return f"No copy is at offset {history.offset:,}; the total is {history.total_copies:,}."
    description = f"Copies {history.offset + 1:,} to {end_offset:,} of {history.total_copies:,}."
    return (
        f"{description} The next page is at offset {end_offset}." if end_offset < history.total_copies else description
    )


def _format_interval(interval: ValidityInterval) -> str:
    subject = f"{interval.store}:{interval.line} kept" if interval.store else "kept"
    if not interval.since:
        return f"{subject}, without an availability"
    if not interval.until:
        return f"{subject} from {interval.since}"
    return f"{subject} from {interval.since} until {interval.until}, ended by {interval.ended_by}"


def _get_copy_properties(copy: RecordCopy) -> Iterator[tuple[str, str]]:
    """Yield the label and the value of each line that describes `copy`."""
    yield "read", _format_read(copy)
    if copy.version:
        yield "version", copy.version
    # `valid` is the result of the original read, and `status` is the current result.
    if copy.valid and copy.status == "excluded":
        yield "verdict", "accepted by this read's contract, and later revalidated"
    elif not copy.valid and copy.status == "kept":
        yield "verdict", "rejected by this read's contract, and later revalidated"
    for finding in copy.findings:
        yield "finding", _format_finding(finding)
    yield "digest", copy.digest
    yield "file hash", str(copy.store_sha256)
    if isinstance(copy.source, SourceSpec):
        yield "source", ", ".join(filter(None, (copy.source.id, copy.source.mode)))
    if copy.manifest:
        for extension in get_reporting_extensions():
            if description := extension.describe_manifest(copy.manifest):
                yield "manifest", description
    yield "contract", copy.contract
    yield "audit", f"{copy.audit_sha256} (commit {copy.commit})"
    if copy.run_id:
        yield "run", copy.run_id


def _format_read(copy: RecordCopy) -> str:
    parts = [str(copy.read), f"day {copy.day}", f"ingested at {copy.ingested_at or 'an unknown time'}"]
    if copy.supplied:
        parts.append("supplied")
    if copy.provenance:
        parts.append(copy.provenance)
    return ", ".join(parts)


def _format_finding(finding: CopyFinding) -> str:
    details = [
        finding.path,
        finding.rule and f"rule {finding.rule}",
        finding.expected and f"expected {finding.expected}",
        finding.got and f"got {finding.got}",
    ]
    return f"{finding.code}  {', '.join(filter(None, details))}"
