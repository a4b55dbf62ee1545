-- Purpose: Merge lines into copies (occurrences of a record). Content that a rewritten source still contains is the
--          same copy. A record with an id is a separate copy under each idempotency key.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated. A row is in effect if
--          its read had taken effect at `as_of_time`. A line is withdrawn if the user revoked its read, and replaced if
--          a rewrite of its source superseded it. `content_hash` is that of the record. A copy-scoped finding is a
--          validation result that applies to one copy only. The lowest `availability_rank` identifies the read that
--          first made the record available.
-- Inputs:  retained_lines  one row for each line that is not withdrawn, at each as_of_time
-- Output:  one row for each copy at each as_of_time, with content_hash, availability_rank, has_timestamp,
--          committed_at and
--          record_identity          the id hash; without an id, a value that is unique to the copy
--          first_position           the `row_position` of its first index row, among its lines in effect
--          last_line_position       that of the first index row of its latest line in effect
--          validated_position       that of its latest index row in effect
--          has_copy_scoped_finding  according to that row
--          is_live                  one of its lines is in effect and not replaced
select
    as_of_time, content_hash,
    coalesce(arg_max_null(id_hash, lines.first_position), encode(min(lines.first_position)::text)) as record_identity,
    min(lines.first_position) filter (lines.validated_position is not null) as first_position,
    max(lines.first_position) filter (lines.validated_position is not null) as last_line_position,
    max(lines.validated_position) as validated_position,
    arg_max(lines.has_copy_scoped_finding, lines.validated_position) as has_copy_scoped_finding,
    min(lines.availability_rank) as availability_rank,
    min(lines.committed_at) as committed_at,
    bool_or(lines.has_timestamp) as has_timestamp,
    bool_or(lines.validated_position is not null and not is_replaced) as is_live
from retained_lines as lines
group by as_of_time, source_id, content_hash, occurrence, if(id_hash is null, null, idempotency_key)
