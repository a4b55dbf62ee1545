-- Purpose: Select few index rows of one record that resolve to the same status and kept intervals as all of its rows,
--          and that give each row of the requested page the same status and availability.
-- Terms:   An index row describes one line that a read (one attempt to read a source) validated, and `content_hash`
--          identifies its content. A source generation is a sequence of reads between which the source only grew.
--          A row is *permanent* if it counts from its commit on, for ever, as a copy of its own: its source was never
--          corrected or rewritten, and its read gives it the commit's time as availability.
-- Inputs:  record_rows  the record's index rows, with `row_position`, the columns of their reads, and
--                       outcome       a hash of the row's validation result, and of what else can affect its status
--                       is_permanent
--          page_rows    those of the page
-- Output:  row_position
with
-- Two contents that are in effect at the same times already make a conflict, so more of that kind change nothing.
-- A permanent row stays in effect, so the two earliest contents with only such rows stand for all later ones.
content_kinds as (
    select
        content_hash,
        min(row_position) as first_position,
        if(
            bool_and(is_permanent),
            hash(min(deleted), max(deleted), count(deleted) = count(*))::hugeint,
            sum(hash(token, outcome))
        ) as kind
    from record_rows
    group by content_hash
),
sampled_contents as (
    select unnest(arg_min(content_hash, first_position, 2)) as content_hash from content_kinds group by kind
    union select content_hash from page_rows
),
content_rows as (select * from record_rows semi join sampled_contents using (content_hash)),
-- Of consecutive permanent rows with one content and outcome, the first counts, unless another has an earlier day.
-- Each read's rows have one day, so they are grouped first.
read_outcomes as (
    select
        content_hash, read, day, outcome, is_permanent,
        min(row_position) as first_position, max(row_position) as last_position,
        count(*) over (partition by content_hash, read) > 1 as has_other_outcome
    from content_rows
    group by content_hash, read, day, outcome, is_permanent
),
permanent_positions as (
    select unnest([first_position, last_position]) as row_position
    from read_outcomes
    window same_content as (partition by content_hash order by first_position)
    qualify is_permanent and (
        has_other_outcome
        or not coalesce(lag(is_permanent and not has_other_outcome) over same_content, false)
        or outcome <> lag(outcome) over same_content
        or day < lag(day) over same_content
    )
),
-- The nth line with a content is the same copy in every generation of a source, so it is taken from all or from none.
occurrences as (
    select
        row_position, source_id, content_hash,
        dense_rank() over (partition by source_generation_id, content_hash order by line) as occurrence
    from content_rows
    where not is_permanent
),
sampled_occurrences as (
    select source_id, content_hash, occurrence
    from occurrences
    where row_position in (
        select unnest([first_position, last_position]) from read_outcomes union all select row_position from page_rows
    )
)
select row_position from page_rows
union select row_position from permanent_positions
union select row_position from occurrences semi join sampled_occurrences using (source_id, content_hash, occurrence)
