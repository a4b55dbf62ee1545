-- Purpose: Give each copy the rank of its version. The valid version with the highest rank is the current one.
-- Terms:   A copy is one occurrence of a record, and `content_hash` identifies its content. `keep_rule` is `version` or
--          `arrival` under the contract's `latest_by`, and otherwise `first`, under which all copies have one rank.
--          `day_position` and `arrival_position` sort by day, read and line. A withheld day is one that `publish`
--          leaves out, and its copies supersede nothing.
-- Inputs:  version_copies  one row for each live copy at each as_of_time, with record_identity, content_hash,
--                          keep_rule, version, valid, is_deleted, is_withheld, day_position, arrival_position,
--                          availability_rank, available_at and has_timestamp
-- Output:  the `version_copies`, with `version_rank`
with run_starts as (
    select *, if(content_hash = lag(content_hash) over by_arrival, null, arrival_position) as run_position
    from version_copies
    where keep_rule = 'arrival' and valid and not is_withheld
    window by_arrival as (partition by as_of_time, record_identity order by arrival_position)
)
-- In order of arrival, each run of identical valid copies is one version, so a content can return as a new one.
select
    * exclude (run_position),
    (
        max(run_position) over (partition by as_of_time, record_identity order by arrival_position)
    )::decimal(38, 9) as version_rank
from run_starts
union all
select *, coalesce(version, -99999999999999999999999999999.999999999)
from version_copies
where not (keep_rule = 'arrival' and valid and not is_withheld)
