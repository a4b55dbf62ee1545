-- Purpose: Compare the copies of each record, to find conflicts and repeats.
-- Terms:   A read is one attempt to read a source, such as a file. A copy is one occurrence of a record in a source. A
--          live copy is neither revoked nor superseded at `as_of_time`. An index row is one validation of one line, and
--          its position is (read id << 32) + line. `content_hash` is that of the record. A copy-scoped finding is a
--          validation result that applies to one copy only.
-- Inputs:  live_copies  one row for each live copy at each as_of_time
--          reads        one row for each usable read. `is_withheld` if `publish` leaves out its day.
-- Output:  the `live_copies`, with
--          day, read, line, provenance  of the copy's first index row
--          is_conflict                  the record has more than one content
--          copy_rank                    1 for the copy that counts, and higher for its repeats
--          latest_validated_position    the `row_position` of the latest validation of any identical copy
select
    live_copies.*, reads.day, reads.read, first_position & 4294967295 as line, reads.provenance,
    min(content_hash) over same_record <> max(content_hash) over same_record as is_conflict,
    -- A copy-scoped finding says nothing about identical copies elsewhere: they rank first, and do not inherit it.
    row_number() over (
        partition by as_of_time, record_identity
        order by has_copy_scoped_finding, reads.is_withheld, reads.day, first_position
    ) as copy_rank,
    max(validated_position) over (
        partition by as_of_time, record_identity, content_hash, has_copy_scoped_finding
    ) as latest_validated_position
from live_copies
join reads on reads.read = first_position >> 32  -- A row position is (read << 32) + line.
window same_record as (partition by as_of_time, record_identity)
