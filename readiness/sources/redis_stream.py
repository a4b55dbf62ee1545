"""The source for a dataset's Redis `stream`. Each batch is committed together with the checkpoint after it.

A *gap* is a range of entries that were removed before they were read. It is committed as a read in state `missing`.

A *read* (`Read`) is the stored result of one attempt to read a source. Here it covers one batch, and holds the
checkpoint. A *status read* has no records, and stores whether the stream existed on a day.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from readiness.contract import Contract
from readiness.formats.byte_stream import HEAD_BYTES
from readiness.formats.registry import get_format
from readiness.model.read import Read, derive_token
from readiness.sources.base import (
    BatchGenerator,
    IngestRequest,
    ReadContext,
    ReadHistory,
    SourceEnvironment,
    SourceOutput,
)
from readiness.sources.pushed import PushedBatch, PushedReader
from readiness.sources.redis_checkpoint import FIRST_ENTRY_ID, UNKNOWN, EntrySample, StreamCheckpoint, parse_entry_id
from readiness.sources.redis_client import RedisStreamClient, StreamBatch

_HISTORY_PAGE_SIZE = 1000
_RECORDS_READ_NAME_PATTERN = re.compile(r" (\d+-\d+) to \d+-\d+$")


@dataclass(frozen=True)
class StreamBatchReader:
    """Implements `SourceReader` for one batch that has been fetched already."""

    checkpoint_prefix: str
    base_read: Read | None  # The read whose checkpoint the batch follows.
    batches: list[PushedBatch]

    def load_checkpoint(self, history: ReadHistory) -> Read | None:
        return history.get_checkpoint_read(self.checkpoint_prefix)

    def read(self, checkpoint: Read | None, context: ReadContext) -> BatchGenerator:
        if checkpoint != self.base_read:  # Another process has committed from the same checkpoint.
            return SourceOutput()
        return (yield from PushedReader(self.batches).read([], context))


class RedisStreamSource:
    """Implements `Source`."""

    rereads_content = False

    def __init__(self, environment: SourceEnvironment) -> None:
        self.is_configured = bool(environment.settings.stream)
        self._environment = environment
        key = environment.settings.stream.key if environment.settings.stream else ""
        self._source_name = f"stream {key}"
        self._checkpoint_prefix = f"{derive_token(key):016x} "  # A checkpoint is for one key, on whichever server.

    @cached_property
    def _client(self) -> RedisStreamClient:
        assert self._environment.settings.stream
        return RedisStreamClient(self._environment.settings.stream, self._environment.tuning)

    def plan_ingest(self, request: IngestRequest) -> Iterator[StreamBatchReader]:
        if self.is_configured and self._environment.get_today() in request.days:
            yield from self._read_to_current_end(self._client)

    def poll(
        self, get_contract: Callable[[], Contract], first_day: date | None, last_day: date | None
    ) -> Iterator[StreamBatchReader]:
        client = self._client  # Invalid settings fail the first poll, even if the range starts later.
        if (first_day or date.min) <= self._environment.get_today() <= (last_day or date.max):
            yield from self._read_to_current_end(client)

    def acknowledge(self, committed_reads: Sequence[Read]) -> list[str]:
        return [
            read.source_name
            if read.parsed_line_count or read.damaged_line_count
            else f"{read.source_name}: {read.display_hint or read.state.replace('_', ' ')}"
            for read in committed_reads
        ]

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _read_to_current_end(self, client: RedisStreamClient) -> Iterator[StreamBatchReader]:
        """Yield readers up to the stream's last id at the first fetch, so that a busy producer cannot prolong it."""
        end_id = None
        while True:
            # Load the checkpoint first: entries fetched before it could be older, as if the stream were recreated.
            with self._environment.open_history() as history:
                base_read = history.get_checkpoint_read(self._checkpoint_prefix)
            checkpoint = self._decode_checkpoint(base_read)
            batch = client.read_batch(checkpoint, self._iterate_samples(base_read))
            start_id = checkpoint.entry_id if checkpoint else FIRST_ENTRY_ID
            if end_id and not batch.gap_description and parse_entry_id(start_id) >= end_id:
                return
            if not (batches := self._make_batches(batch, base_read, checkpoint)):
                return
            end_id = None if batch.gap_description else end_id or parse_entry_id(batch.last_generated_id)
            yield StreamBatchReader(self._checkpoint_prefix, base_read, batches)

    def _decode_checkpoint(self, read: Read | None) -> StreamCheckpoint | None:
        if not read or not read.checkpoint:
            return None
        return StreamCheckpoint.decode(read.checkpoint.removeprefix(self._checkpoint_prefix))

    def _iterate_samples(self, base_read: Read | None) -> Iterator[EntrySample]:
        """Yield the entry samples of `base_read` and of the reads before it, newest first."""
        reads = [base_read] if base_read else []
        while reads:
            for read in reads:
                checkpoint = self._decode_checkpoint(read)
                assert checkpoint
                yield EntrySample(checkpoint.entry_id, checkpoint.entry_digest)
                yield from checkpoint.samples
                # A batch of storage format 1 has no samples, and the id of its first entry is only in its name.
                if not checkpoint.samples and (match := _RECORDS_READ_NAME_PATTERN.search(read.source_name)):
                    yield EntrySample(match[1], UNKNOWN)
            with self._environment.open_history() as history:
                reads = history.list_checkpoint_reads(self._checkpoint_prefix, reads[-1].id, _HISTORY_PAGE_SIZE)

    def _make_batches(
        self, batch: StreamBatch, base_read: Read | None, base_checkpoint: StreamCheckpoint | None
    ) -> list[PushedBatch]:
        start_id = base_checkpoint.entry_id if base_checkpoint else FIRST_ENTRY_ID
        today, batches = self._environment.get_today(), []
        if _needs_status_read(batch, base_read, today) or _has_only_new_run_id(batch, base_checkpoint):
            # A day's status reads share a source id, so that a stream which appears stops being missing.
            source_id = derive_token(f"{today} {self._checkpoint_prefix}")
            status_read = Read(
                self._source_name, "no_records" if batch.stream_exists else "missing", source_id=source_id
            )
            batches.append(self._make_batch(status_read, batch.checkpoint))
        if batch.gap_description:
            gap_read = Read(f"{self._source_name} after {start_id}", "missing", hint=batch.gap_description)
            batches.append(self._make_batch(gap_read, batch.checkpoint))
        if batch.records:
            name = f"{self._source_name} {batch.first_entry_id} to {batch.checkpoint.entry_id}"
            batches.append(self._make_batch(_make_records_read(name, batch.records), batch.checkpoint, batch.records))
        return batches

    def _make_batch(self, read: Read, checkpoint: StreamCheckpoint, records: Sequence[bytes] = ()) -> PushedBatch:
        # The key is random: the checkpoint prevents a second commit, and equal entries are separate records.
        encoded_checkpoint = self._checkpoint_prefix + checkpoint.encode()
        read = replace(read, idempotency_key=secrets.token_hex(), checkpoint=encoded_checkpoint)
        return PushedBatch.from_records(read, records)


def _needs_status_read(batch: StreamBatch, base_read: Read | None, today: date) -> bool:
    """Return True if today has no read and `batch` is empty, or if the stream has appeared or disappeared today.

    The status read distinguishes a day without entries from a day that was never ingested.
    """
    if not base_read or base_read.day != today:
        return not (batch.records or batch.gap_description)
    was_missing = base_read.state == "missing" and not base_read.is_stream_gap
    return was_missing == batch.stream_exists


def _has_only_new_run_id(batch: StreamBatch, base_checkpoint: StreamCheckpoint | None) -> bool:
    """Return True if Redis has restarted without a loss. Committing that keeps a later trim from looking like a gap."""
    is_empty = not (batch.records or batch.gap_description)
    known_run_ids = (UNKNOWN, base_checkpoint and base_checkpoint.run_id)
    return is_empty and batch.checkpoint.run_id not in known_run_ids


def _make_records_read(source_name: str, records: list[bytes]) -> Read:
    """Return a read whose size, hash and hint are those of the records as JSON Lines."""
    content = b"\n".join([*(record.replace(b"\n", b"\t") for record in records), b""])
    hint = get_format().diagnose_content(content[:HEAD_BYTES])
    return Read(source_name, hint=hint, end_byte=len(content), sha256=hashlib.sha256(content).hexdigest())
