-- Purpose: Find the keys whose past is not simply the copies that had been ingested by then. They need grouping at each
--          point in time.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. `key` is a 64-bit hash
--          of the record's id. A backdated row took effect at a caller's timestamp, before its `committed_at`, and may
--          be hidden until then by a row that was committed earlier. Identical rows share the availability of the
--          lowest `ingestion_rank`, which for a backdated one may not be the earliest.
-- Inputs:  index_rows, plain_version_keys
-- Output:  key
select distinct key
from index_rows semi join plain_version_keys using (key)
qualify ingested_at <> effective_at
    or ingestion_rank < lag(ingestion_rank) over (partition by key, digest order by ingested_at, ingestion_rank)
    or (
        effective_at < committed_at
        and min(committed_at) filter (keep_rule = 'first' or effective_at >= committed_at) over (partition by key)
            < committed_at
    )
