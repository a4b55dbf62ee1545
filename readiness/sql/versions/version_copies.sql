-- Purpose: List the live copies of the records under a contract's `duplicates`, each with its own validation result.
--          Used in place of `live_copies` and `ranked_copies`.
-- Terms:   A copy is one occurrence of a record in a source, and an index row is one validation of one line. A copy is
--          live if it had been ingested, and not replaced by a rewrite of its source, at `as_of_time`. Availability is
--          the time of its first ingestion, and `availability_rank` orders the ingestions.
--          A backdated copy took effect at a caller's timestamp, before its `committed_at`. Until then it is dropped if
--          its record has a committed copy, unless that is a backdated version too, as in an imported history.
-- Inputs:  all_copies           one row for each copy at each as_of_time, from `copies`
--          keep_rules           the `keep_rule` of each `record_identity` under `duplicates`
--          migration_overrides  the index rows to ignore because of a migration, and those to use instead
--          bucket_rows          the index rows being resolved
--          reads, day_commits   what can give an availability
-- Output:  the columns of `resolved_records` but `status`, `migration_epoch`, and those that `ranked_versions` needs
with
located_copies as (
    select
        all_copies.*, keep_rule, day, read, provenance, day_rank, is_withheld,
        is_live and (
            all_copies.committed_at <= as_of_time
            or not bool_or(
                is_live and all_copies.committed_at <= as_of_time
                and (keep_rule = 'first' or effective_at >= all_copies.committed_at)
            ) over (partition by as_of_time, record_identity)
        ) as is_counted
    from all_copies
    join keep_rules using (record_identity)
    left join reads on read = first_position >> 32  -- A row position is (read << 32) + line.
),
-- A replacement does not move availability. `least` ignores a null.
counted_copies as (
    select * replace (
        least(availability_rank, min(availability_rank) filter (not is_counted) over identical) as availability_rank,
        has_timestamp or bool_or(has_timestamp and not is_counted) over identical as has_timestamp
    )
    from located_copies
    window identical as (partition by as_of_time, record_identity, content_hash)
    qualify is_counted
)
select
    copies.as_of_time, copies.day, copies.read, first_position & 4294967295 as line, copies.provenance,
    validated_position >> 32 as validated_read, validated_position & 4294967295 as validated_line,
    key, id_hash, id, digest, exact_digest, event_time, valid, complete, findings, part, ordinal,
    result.row_position as result_position,
    result.migration_epoch,
    availability_read.ingested_at as available_at,
    has_timestamp,
    record_identity, copies.content_hash, copies.keep_rule, version, deleted is not null as is_deleted,
    copies.is_withheld, availability_rank,
    (copies.day_rank << 32) + (first_position & 4294967295) as day_position,
    -- A rewritten source orders its copies by their lines in its latest generation.
    (last_read.day_rank << 32) + (last_line_position & 4294967295) as arrival_position
from counted_copies as copies
left join migration_overrides
    on migration_overrides.as_of_time = copies.as_of_time and ignored_position = validated_position
join bucket_rows as result on result.row_position = coalesce(override_position, validated_position)
join (select read, day_rank from reads) as last_read on last_read.read = last_line_position >> 32
left join (
    select ingestion_rank, ingested_at from reads union select ingestion_rank, ingested_at from day_commits
) as availability_read on availability_read.ingestion_rank = availability_rank
