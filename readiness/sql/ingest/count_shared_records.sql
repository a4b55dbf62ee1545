-- Purpose: Count the records that each arriving read shares with each stored source, as multisets of digests.
-- Terms:   A read is one attempt to read a source, and `token` identifies it. A source generation is a sequence of reads
--          between which the source was only appended to. An index row describes one line that a read validated.
-- Inputs:  arriving_rows  the index rows of the commit's reads
--          stored_rows    the stored index rows of the same day
--          stored_reads   token, source_id and source_generation_id of the stored reads to compare with
-- Output:  one row for each pair that shares a record, largest first, with
--          token, source_id  of the arriving read, and of the stored source
--          shared_count
--          stored_count      the source's records that are not deleted
--          deleted_count     its erased and expired records
with
generation_counts as (
    select source_id, source_generation_id, digest, deleted is not null as is_deleted, count(distinct line) as line_count
    from stored_rows join stored_reads using (token)
    group by all
),
stored_counts as (select source_id, digest, is_deleted, max(line_count) as line_count from generation_counts group by all),
source_totals as (
    select
        source_id,
        sum(if(is_deleted, 0, line_count)) as stored_count,
        sum(if(is_deleted, line_count, 0)) as deleted_count
    from stored_counts
    group by all
),
arriving_counts as (select token, digest, count(*) as line_count from arriving_rows group by all)
select
    token, source_id, sum(least(arriving_counts.line_count, stored_counts.line_count)) as shared_count,
    stored_count, deleted_count
from arriving_counts
join stored_counts using (digest)
join source_totals using (source_id)
where not is_deleted
group by all
order by shared_count desc, source_id
