"""Supplied reads: reads that a caller made with its own reader, and passes as a list with their records.

A *read* (`Read`) is the stored result of one attempt to read a source. Each list entry describes one: `store` is the
source's name, `day` its partition, `state` the outcome (such as `ok` or `missing`), and `damaged_lines` the number of
unparsable lines.
"""

import hashlib
import json
import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from readiness.common import timestamps
from readiness.common.errors import UsageError
from readiness.common.output_files import PathLike
from readiness.common.user_paths import expand_user
from readiness.config.settings import DatasetSettings
from readiness.contract.spec import MAX_DEPTH, RecordLimits
from readiness.model.read import Read, derive_token
from readiness.model.read_state import SUPPLIED_STATES
from readiness.sources.pushed import PushedBatch
from readiness.sources.supplied_document import RawRecord, parse_supplied_document

SuppliedReads = list[Any] | bytes | PathLike  # A list, its JSON text, or a file with that text.

_ENTRY_KEYS = ("store", "day", "state", "ingested_at", "damaged_lines", "records")


class _MalformedEntryError(Exception):
    """The message describes the problem without quoting the caller's data."""


def load_supplied_reads(reads: SuppliedReads, limits: RecordLimits) -> list[PushedBatch]:
    """Parse `reads`, where the path `-` is standard input. An invalid entry becomes a read in state `malformed`."""
    name = "reads"
    if isinstance(reads, str | os.PathLike):
        name = str(reads)
        try:
            reads = sys.stdin.buffer.read() if name == "-" else Path(expand_user(reads)).read_bytes()
        except OSError as error:
            raise UsageError(f"{name}: {error.strerror}") from None
    entries = parse_supplied_document(reads, name) if isinstance(reads, bytes) else reads
    if not isinstance(entries, list):
        raise UsageError(f"{name}: supplied reads are a JSON list, with one object for each read")
    record_lists = [entry.get("records") for entry in entries if isinstance(entry, dict)]
    record_count = sum(len(records) for records in record_lists if isinstance(records, list))
    for key, count, limit in (
        ("batch_reads", len(entries), limits.batch_reads),
        ("batch_records", record_count, limits.batch_records),
    ):
        if count > limit:
            raise UsageError(f"{name}: {count:,} is past the contract's `{key}` of {limit:,}; split it")
    return [_parse_entry(entry, number) for number, entry in enumerate(entries, 1)]


def group_by_day(
    batches: list[PushedBatch],
    settings: DatasetSettings,
    current_time: int,
    first_day: date | None = None,
    last_day: date | None = None,
) -> dict[date, list[PushedBatch]]:
    """Return the supplied reads by day, in commit order. If `first_day == last_day`, that is the default day."""
    if not batches:
        raise UsageError("the list of supplied reads is empty")
    batches_by_day = defaultdict(list)
    for number, batch in enumerate(batches, 1):
        read, subject = batch.read, f"supplied read {number}"
        if read.ingested_at is not None and not 0 < read.ingested_at <= current_time:
            problem = "in the future" if read.ingested_at > current_time else "before 1970"
            raise UsageError(f"{subject} has an `ingested_at` {problem}; nothing was ingested")
        default_day = first_day if first_day == last_day else None
        day = read.day or (settings.get_day(read.ingested_at) if read.ingested_at else default_day)
        if not day:
            detail = f" (it is malformed: {read.hint})" if read.state == "malformed" else ""
            raise UsageError(f"{subject} needs a `day` or `ingested_at`{detail}; nothing was ingested")
        if not (first_day or date(1900, 1, 1)) <= day <= (last_day or date(2999, 12, 31)):
            raise UsageError(f"{subject} belongs to {day}, outside the range; nothing was ingested")
        batches_by_day[day].append(batch)
    # A record counts as available from the `ingested_at` of the first read that has it, so the earliest goes first.
    return {
        day: sorted(batches_by_day[day], key=lambda batch: batch.read.ingested_at or timestamps.MAX_TIMESTAMP)
        for day in sorted(batches_by_day)
    }


def _parse_entry(entry: Any, number: int) -> PushedBatch:
    # Even a malformed entry belongs to its source and day, where those are valid.
    source_name, day, ingested_at = _parse_identity(entry if isinstance(entry, dict) else {})
    read = Read(source_name or f"supplied read {number}", day=day, ingested_at=ingested_at, is_supplied=True)
    try:
        damaged_line_count = _validate_entry(entry, read)
        records = [_encode_record(record) for record in entry.get("records", [])]
        read = replace(read, state=entry["state"], damaged_line_count=damaged_line_count)
    except _MalformedEntryError as error:
        records, read = [], replace(read, state="malformed", hint=str(error))
    sha256 = hashlib.sha256(b"\n".join(records)).hexdigest()
    identity = [source_name or False, str(day), ingested_at, read.state, read.damaged_line_count, sha256]
    read = replace(
        read,
        end_byte=sum(map(len, records)),
        sha256=sha256,
        idempotency_key=hashlib.sha256(json.dumps(identity).encode()).hexdigest(),
        source_id=derive_token(f"{day} {source_name}") if source_name else read.source_id,
    )
    return PushedBatch.from_records(read, records)


def _parse_identity(entry: dict[Any, Any]) -> tuple[str | None, date | None, int | None]:
    """Return the entry's `store`, `day` and `ingested_at`, with None for each that is absent or invalid."""
    source_name, day, ingested_at = entry.get("store"), None, None
    with suppress(ValueError, TypeError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", entry.get("day", "")):
            day = date.fromisoformat(entry["day"])
    with suppress(ValueError, TypeError):
        ingested_at = timestamps.parse_timestamp(entry.get("ingested_at", ""))
    is_valid_name = isinstance(source_name, str) and source_name.isprintable() and source_name != ""
    return source_name if is_valid_name else None, day, ingested_at


def _validate_entry(entry: Any, read: Read) -> int:
    """Return the entry's number of damaged lines, or raise _MalformedEntryError."""
    if not isinstance(entry, dict):
        raise _MalformedEntryError("a read is an object, with each key once")
    if not set(entry) <= set(_ENTRY_KEYS):
        raise _MalformedEntryError(f"it has a key other than {', '.join(_ENTRY_KEYS)}")
    state, records = entry.get("state"), entry.get("records", [])
    has_damage = state in ("partial", "corrupt")
    damaged_line_count: int = entry.get("damaged_lines", int(has_damage))
    for is_invalid, message in (
        (state not in SUPPLIED_STATES, f"`state` must be one of {', '.join(SUPPLIED_STATES)}"),
        ("store" in entry and entry["store"] != read.source_name, "`store` must be one line of text"),
        ("day" in entry and not read.day, "`day` must be a date like 2026-09-01"),
        (
            entry.get("ingested_at") is not None and read.ingested_at is None,
            "`ingested_at` must be a time with an offset, like 2026-09-02T00:05:00Z",
        ),
        (
            type(damaged_line_count) is not int or not 0 <= damaged_line_count < 2**31,
            "`damaged_lines` must be a whole number",
        ),
        (not isinstance(records, list), "`records` must be a list"),
        (bool(records) != (state in ("ok", "partial")), "its state and its records contradict each other"),
        (bool(damaged_line_count) != has_damage, "its state and its `damaged_lines` contradict each other"),
    ):
        if is_invalid:
            raise _MalformedEntryError(message)
    return damaged_line_count


def _encode_record(record: Any) -> bytes:
    if isinstance(record, RawRecord):
        return record.text
    try:
        return json.dumps(record, separators=(",", ":")).encode()
    except RecursionError:
        return b"[" * (MAX_DEPTH + 1)  # It exceeds every depth limit, as the record does.
    except TypeError, ValueError:
        raise _MalformedEntryError("a record holds something that is not JSON") from None
