"""Read a Redis stream in batches, and detect entries that were removed before they were read.

Redis counts the entries ever added to a stream. A checkpoint counts those that were read or are known to be lost.
Comparing the two distinguishes a *gap* (lost entries) from the trimming of entries that were read, which entry ids
alone cannot.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from readiness.common.errors import SettingsError
from readiness.common.tuning import Tuning
from readiness.config.settings import StreamSettings
from readiness.sources.redis_checkpoint import (
    FIRST_ENTRY_ID,
    UNKNOWN,
    EntrySample,
    StreamCheckpoint,
    parse_entry_id,
    select_samples,
)
from readiness.sources.redis_connection import RedisConnection, StreamEntry, StreamPage
from readiness.sources.redis_recovery import find_resume_checkpoint

_ENTRY_OVERHEAD_BYTES = 64  # So that small entries do not make a batch of millions.
_DAMAGED_RECORD = b"-"  # Invalid JSON, so that an entry without a record is counted as an unparsable line.

type _Gap = tuple[str, StreamCheckpoint]  # What was lost, and the checkpoint from which to continue.


@dataclass
class StreamBatch:
    checkpoint: StreamCheckpoint  # After this batch.
    stream_exists: bool = True
    last_generated_id: str = FIRST_ENTRY_ID
    gap_description: str | None = None  # A batch has either a gap or records.
    first_entry_id: str | None = None
    records: list[bytes] = field(default_factory=list)  # One for each entry.


class RedisStreamClient:
    def __init__(self, settings: StreamSettings, tuning: Tuning) -> None:
        self._connection = RedisConnection(settings, tuning.stream_page_size)
        self._key, self._max_batch_bytes = settings.key, tuning.stream_batch_bytes
        self._record_field = None if settings.field is None else settings.field.encode()

    def close(self) -> None:
        self._connection.close()

    def read_batch(self, checkpoint: StreamCheckpoint | None, samples: Iterable[EntrySample] = ()) -> StreamBatch:
        """Return the entries or the gap after `checkpoint`. If it is None, entries removed earlier are not a gap.

        `samples` are those of the committed batches, newest first. They are consumed only if the stream has changed.
        """
        batch, byte_count = StreamBatch(checkpoint or StreamCheckpoint()), 0
        entries: list[EntrySample] = []  # Those of `batch.records`.
        while byte_count < self._max_batch_bytes:
            page = self._connection.fetch_page(batch.checkpoint.entry_id)
            if entries and not (page and _is_continuous(page, batch.checkpoint)):
                break  # The next batch reports the gap.
            if not page:
                if not batch.checkpoint.accounted_count:
                    return StreamBatch(batch.checkpoint, stream_exists=False)
                description = "the stream was deleted, with any entries that had not been read"
                return StreamBatch(StreamCheckpoint(), gap_description=description)
            if not checkpoint and not entries:
                batch.checkpoint = StreamCheckpoint(accounted_count=page.removed_count)
            if not entries and (gap := self._find_gap(page, batch.checkpoint, samples)):
                batch.gap_description, batch.checkpoint = gap
                break
            batch.last_generated_id = page.last_generated_id
            unread_entries = _list_unread_entries(page, batch.checkpoint)
            new_entries = self._take_unambiguous_entries(unread_entries, is_batch_empty=not entries)
            records = list(map(self._get_record, new_entries))
            entries += [EntrySample(entry.id, entry.digest) for entry in new_entries]
            batch.records += records
            batch.checkpoint = _advance_checkpoint(batch.checkpoint, new_entries, page.run_id)
            byte_count += sum(map(len, records)) + len(records) * _ENTRY_OVERHEAD_BYTES
            if page.is_last or len(new_entries) < len(unread_entries):
                break
        is_first_batch = not checkpoint or checkpoint.entry_id == FIRST_ENTRY_ID
        if self._record_field and is_first_batch and set(batch.records) == {_DAMAGED_RECORD}:
            raise SettingsError(f"no entry of the stream {self._key} has the field that `stream.field` names")
        if entries:
            batch.first_entry_id = entries[0].entry_id
            batch.checkpoint = batch.checkpoint._replace(samples=select_samples(entries))
        return batch

    def _find_gap(self, page: StreamPage, checkpoint: StreamCheckpoint, samples: Iterable[EntrySample]) -> _Gap | None:
        lost_count = _count_lost_entries(page, checkpoint)
        # After a deletion or a recreation, the checkpoint is at the start, and the earlier entries can still return.
        may_be_restored = lost_count is None or checkpoint.entry_id == FIRST_ENTRY_ID
        if may_be_restored and (resume_checkpoint := find_resume_checkpoint(self._connection, page, samples)):
            description = (
                "the stream was restored to an earlier state, losing any later entries that had not been read; "
                f"reading continues after entry {resume_checkpoint.entry_id}"
            )
            return description, resume_checkpoint
        if lost_count is None:
            description = (
                "the stream was recreated or restored, losing any entries that had not been read; "
                "it is read from its start"
            )
            return description, StreamCheckpoint(accounted_count=page.removed_count, run_id=page.run_id)
        if lost_count:
            subject = "1 entry was" if lost_count == 1 else f"{lost_count:,} entries were"
            description = f"{subject} trimmed or deleted before being read"
        elif _may_hide_gap(page, checkpoint):
            description = (
                "Redis restarted or failed over, and the last entry that was read has been trimmed; "
                "if it loaded an earlier snapshot, entries were trimmed before being read"
            )
        else:
            return None
        accounted_count = checkpoint.accounted_count + lost_count
        return description, checkpoint._replace(accounted_count=accounted_count, run_id=page.run_id, samples=())

    def _take_unambiguous_entries(self, entries: list[StreamEntry], *, is_batch_empty: bool) -> list[StreamEntry]:
        """Return the entries before the first whose record field is ambiguous, or raise if the batch starts there."""
        for index, entry in enumerate(entries):
            if not self._record_field and len(entry.fields) > 2:
                if index or not is_batch_empty:
                    return entries[:index]
                raise SettingsError(
                    f"entry {entry.id} of the stream {self._key} has several fields; "
                    "name the one that holds the record with `stream.field`. Nothing was skipped."
                )
        return entries

    def _get_record(self, entry: StreamEntry) -> bytes:
        pairs = zip(entry.fields[::2], entry.fields[1::2], strict=True)
        values = [value for name, value in pairs if self._record_field in (None, name)]
        return values[0] if len(values) == 1 and values[0].strip() else _DAMAGED_RECORD


def _list_unread_entries(page: StreamPage, checkpoint: StreamCheckpoint) -> list[StreamEntry]:
    return [entry for entry in page.entries if entry.id != checkpoint.entry_id]


def _advance_checkpoint(checkpoint: StreamCheckpoint, entries: list[StreamEntry], run_id: str) -> StreamCheckpoint:
    if not entries:
        return checkpoint._replace(run_id=run_id, samples=())
    return StreamCheckpoint(entries[-1].id, checkpoint.accounted_count + len(entries), entries[-1].digest, run_id)


def _is_trimmed_past(page: StreamPage, checkpoint: StreamCheckpoint) -> bool:
    return page.oldest_id is None or parse_entry_id(page.oldest_id) > parse_entry_id(checkpoint.entry_id)


def _count_lost_entries(page: StreamPage, checkpoint: StreamCheckpoint) -> int | None:
    """Return how many unread entries were removed, or None if the stream does not continue from `checkpoint`."""
    is_trimmed_past_checkpoint = _is_trimmed_past(page, checkpoint)
    if page.entries and page.entries[0].id == checkpoint.entry_id:
        is_same_stream = page.entries[0].digest == checkpoint.entry_digest
    else:
        highest_known_id = page.last_generated_id if is_trimmed_past_checkpoint else page.max_deleted_id
        is_same_stream = parse_entry_id(highest_known_id) >= parse_entry_id(checkpoint.entry_id)
    lost_count = 0
    if is_trimmed_past_checkpoint:
        lost_count = page.removed_count - checkpoint.accounted_count
    elif page.is_last:  # Entries that were deleted from the middle can be counted only at the end.
        lost_count = page.added_count - len(_list_unread_entries(page, checkpoint)) - checkpoint.accounted_count
    return lost_count if is_same_stream and lost_count >= 0 else None


def _is_continuous(page: StreamPage, checkpoint: StreamCheckpoint) -> bool:
    return _count_lost_entries(page, checkpoint) == 0 and not _may_hide_gap(page, checkpoint)


def _may_hide_gap(page: StreamPage, checkpoint: StreamCheckpoint) -> bool:
    """Return True if the counters may add up only because a restore lowered them by as much as was then trimmed."""
    has_restarted = UNKNOWN not in (page.run_id, checkpoint.run_id) and page.run_id != checkpoint.run_id
    has_new_entries = page.last_generated_id != checkpoint.entry_id
    return has_restarted and has_new_entries and page.removed_count > 0 and _is_trimmed_past(page, checkpoint)
