-- Compares the copies (occurrences of records) that a pending commit can affect, without it and with it.
-- Inputs:  copies_before, copies_after  day, read, line, digest and exact_digest (the content hashes), status, and
--                                       `state_hash`, which covers all that a report or an export shows of the copy
--          $first_new_read              the id of the commit's first read
-- Output:  retracted     the kept records that the commit excludes
--          superseded    those that it replaces with a later version
--          restored      the records of earlier reads that it makes kept
--          changed_days  the days in which any copy changes
with
-- Storage format 1 has no `exact_digest`, so `digest` alone compares the contents that it stored.
all_copies as (select *, false as is_after from copies_before union all select *, true from copies_after),
format_1_digests as (select digest from all_copies where exact_digest is null),
kept_copies as (
    select if(digest in (from format_1_digests), digest, digest || exact_digest) as content, read, line, is_after
    from all_copies
    where status = 'kept'
),
kept_before as (from kept_copies where not is_after),
superseded_copies as (select read, line from copies_after where status = 'superseded'),
superseded_before as (select content from kept_before semi join superseded_copies using (read, line)),
other_before as (select content from kept_before anti join superseded_copies using (read, line)),
kept_after as (from kept_copies where is_after),
stored_kept_after as (select content from kept_after where read < $first_new_read),
state_sums as (
    select day, sum(state_hash) as state_sum from copies_before group by day
    union all
    select day, -sum(state_hash) from copies_after group by day
)
-- The semi joins change no result. They spare `except all` the many rows of a feed of updates.
select
    (
        select count(*)
        from (from other_before except all select content from kept_after semi join other_before using (content))
    ) as retracted,
    (select count(*) from superseded_before anti join stored_kept_after using (content)) as superseded,
    (
        select count(*)
        from (
            from stored_kept_after
            except all select content from kept_before semi join stored_kept_after using (content)
        )
    ) as restored,
    (select list(day) from (select day from state_sums group by day having sum(state_sum) <> 0)) as changed_days
