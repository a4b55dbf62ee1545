"""Find where to resume a Redis stream that no longer continues from its checkpoint.

A stream that was *restored* from a snapshot still has entries that were read, with their ids, and they must not be read
again. One that was *recreated* has only new entries, even if its producer uses the same ids again. Samples of the
entries that were read, each with its digest, tell the two apart.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from readiness.sources.redis_checkpoint import FIRST_ENTRY_ID, UNKNOWN, EntrySample, StreamCheckpoint, parse_entry_id
from readiness.sources.redis_connection import RedisConnection, StreamPage

_MIN_TIMESTAMP_ID = (10**12, 0)  # Redis derives an id from the time in milliseconds, and so never uses it again.


def find_resume_checkpoint(
    connection: RedisConnection, page: StreamPage, samples: Iterable[EntrySample]
) -> StreamCheckpoint | None:
    """Return the checkpoint after the stream's entries that were read before, or None if it has no such entry.

    Args:
        connection: To the stream.
        page: Any recent page of the stream, for its counters.
        samples: Of every committed batch, newest first. Only as many as necessary are consumed.
    """
    last_read_id = _find_last_read_id(connection, page, _drop_superseded_samples(samples))
    return _count_to_checkpoint(connection, last_read_id) if last_read_id else None


def _drop_superseded_samples(samples: Iterable[EntrySample]) -> Iterator[EntrySample]:
    """Yield the samples with strictly decreasing ids. An earlier restore or recreation has removed the others."""
    lowest_id = None
    for sample in samples:
        if sample.entry_id != FIRST_ENTRY_ID and (not lowest_id or parse_entry_id(sample.entry_id) < lowest_id):
            lowest_id = parse_entry_id(sample.entry_id)
            yield sample


def _find_last_read_id(connection: RedisConnection, page: StreamPage, samples: Iterator[EntrySample]) -> str | None:
    """Return the id up to which the stream's entries were read, or None if none of them was."""
    if not page.oldest_id or not (latest_sample := next(samples, None)):
        return None
    oldest_id, latest_id = parse_entry_id(page.oldest_id), parse_entry_id(latest_sample.entry_id)
    has_other_entries = False  # Among the ids that were read, the stream has entries that were not.
    for sample in chain([latest_sample], samples):
        sample_id = parse_entry_id(sample.entry_id)
        if sample_id > parse_entry_id(page.last_generated_id):
            continue
        if sample_id < oldest_id or (sample_id == oldest_id and sample.entry_digest == UNKNOWN):
            # No sample is left in the stream, so only the kind of id shows whether its entries are the old ones.
            return latest_sample.entry_id if oldest_id >= _MIN_TIMESTAMP_ID and not has_other_entries else None
        next_page = connection.fetch_page(sample.entry_id, page_size=1)
        if not next_page or not next_page.entries:
            continue
        (entry,) = next_page.entries
        if entry.id != sample.entry_id:
            # A restore removes only the newest entries, and XDEL any of them.
            is_deleted = sample_id <= parse_entry_id(page.max_deleted_id)
            has_other_entries |= parse_entry_id(entry.id) <= latest_id and not is_deleted
        elif entry.digest == sample.entry_digest:
            return sample.entry_id if has_other_entries else latest_sample.entry_id
        elif sample.entry_digest != UNKNOWN:
            has_other_entries = True
    return None


def _count_to_checkpoint(connection: RedisConnection, last_read_id: str) -> StreamCheckpoint | None:
    """Return the checkpoint at the last entry up to `last_read_id`, by a scan that counts the entries after it."""
    start_id, last_read_entry, unread_count = "-", None, 0
    while page := connection.fetch_page(start_id):
        read_entries = [entry for entry in page.entries if parse_entry_id(entry.id) <= parse_entry_id(last_read_id)]
        last_read_entry = read_entries[-1] if read_entries else last_read_entry
        unread_count += len(page.entries) - len(read_entries)
        if not last_read_entry:
            break
        if page.is_last:
            accounted_count = page.added_count - unread_count
            return StreamCheckpoint(last_read_entry.id, accounted_count, last_read_entry.digest, page.run_id)
        start_id = f"({page.entries[-1].id}"
    return None
