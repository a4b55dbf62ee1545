"""Sizes and timeouts that affect speed and memory, and never a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """The defaults suit production. Tests pass small values, to reach batch boundaries with little data."""

    read_size_bytes: int = 2 << 20
    # The maximum input of one validation task, which writes one Parquet file. The first limit reached applies.
    task_bytes: int = 16 << 20
    task_line_count: int = 50_000
    resolution_bucket_size: int = 100_000  # Records that a query classifies (kept, duplicate, ...) at a time.
    # Index files have one row for each ingested record. Opening this many small ones costs about as much as scanning
    # a million id hashes.
    max_unmerged_index_files: int = 32
    max_unmerged_index_bytes: int = 2 << 20  # About 25,000 records.
    key_sort_size: int = 1_200_000  # Keys that a merge of key files sorts at a time.
    compaction_min_files: int = 16  # The fewest index files of one day that a compaction merges.
    compaction_max_file_bytes: int = 2 << 20  # A larger file is never merged.
    max_cached_ranges: int = 1000  # The statistics of more ranges of days than this evict the oldest from the cache.
    min_cached_part_rows: int = 2000  # The field statistics of a rows file with fewer records are not stored.
    stream_batch_bytes: int = 8 << 20
    stream_page_size: int = 200  # Entries for each XRANGE.
    removal_grace_seconds: int = 3600  # How long a replaced file stays, for readers that have already listed it.
    publish_pause_ratio: float = 30.0  # A follower or a server waits this many times a day's last publishing time.
    alert_timeout_seconds: float = 5.0


DEFAULT_TUNING = Tuning()
