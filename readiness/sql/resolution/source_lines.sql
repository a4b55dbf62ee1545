-- Purpose: Merge the index rows of each line of a source generation. Revalidating a line supersedes its validation
--          result, and nothing else about it.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. It is in effect if
--          that read's `effective_at` is not after `as_of_time`. A source generation is a sequence of reads between
--          which the source was only appended to. Availability is a record's first valid ingestion time. A read is
--          withdrawn if the user revoked it, and replaced if a rewrite of its source superseded it.
-- Inputs:  bucket_rows  the index rows being resolved
--          as_of_times  the times at which to resolve each key
--          later_reads  the reads that can give a row a delayed availability
--          withdrawals  the periods, from `withdrawn_at` until `restored_at`, in which the read `read_id` is withdrawn
--          replacements those, from `replaced_at` until `reverted_at`, in which it is replaced
-- Output:  one row for each as_of_time, source_id, source_generation_id, line and idempotency_key, with
--          first_position      the `row_position` of the line's first index row
--          validated_position  that of its latest index row in effect, or null if none is in effect yet
--          availability_rank   the lowest `ingestion_rank` of a read that gives it availability, or null
--          has_timestamp       some read that contained it has a timestamp
--          committed_at        the time of the first commit of a read that validated it
--          generation_commit   the commit at which its source generation began
--          last_covered_commit null unless a read that validated it is withdrawn. That withdrawal then applies to the
--                              generations that began by this commit.
--          is_replaced         every read that validated it is replaced
with delayed_availability as (
    select as_of_time, row_position, min(ingestion_rank) filter (gives_availability) as ingestion_rank
    from later_reads join as_of_times using (key)
    anti join withdrawals
        on withdrawals.read_id = later_reads.read and withdrawn_at <= as_of_time and as_of_time < restored_at
    group by all
)
select
    as_of_time, bucket_rows.source_id, source_generation_id, generation_commit, line, idempotency_key,
    min(row_position) as first_position,
    max(row_position) filter (effective_at <= as_of_time) as validated_position,
    min(if(gives_availability, bucket_rows.ingestion_rank, delayed_availability.ingestion_rank)) as availability_rank,
    bool_or(ingested_at is not null or delayed_availability.row_position is not null) as has_timestamp,
    min(committed_at) as committed_at,
    max(last_covered_commit) as last_covered_commit,
    bool_and(replacements.read_id is not null) as is_replaced
from bucket_rows
join as_of_times using (key)
left join delayed_availability using (as_of_time, row_position)
left join withdrawals
    on withdrawals.read_id = bucket_rows.read and withdrawn_at <= as_of_time and as_of_time < restored_at
left join replacements
    on replacements.read_id = bucket_rows.read and replaced_at <= as_of_time and as_of_time < reverted_at
group by all
